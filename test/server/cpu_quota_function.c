/*
 * Lets SQL call diskann_cpu_quota, so that a test can show it control groups of its own making.
 */
#include "server/cpu_quota.c" /* NOLINT(bugprone-suspicious-include): the library hides it */

#include "fmgr.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(cpu_quota);

Datum
cpu_quota(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(diskann_cpu_quota(PG_GETARG_CSTRING(0), PG_GETARG_CSTRING(1)));
}
