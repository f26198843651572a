/*
 * The module's entry points: its initialisation, and the description of the access method.
 */
#include "postgres.h"

#include "commands/vacuum.h"
#include "fmgr.h"
#include "utils/rel.h"

#include "index_am/callbacks.h"
#include "index_am/inserter.h"
#include "index_am/keys.h"
#include "index_am/options.h"
#include "index_am/scan_counts.h"
#include "planner/cost.h"
#include "planner/hooks.h"
#include "server/settings.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(diskann_handler);

void
_PG_init(void)
{
	diskann_define_settings();
	diskann_define_options();
	diskann_install_planner_hooks();
	diskann_install_explain_hook();
	diskann_install_inserter_hooks();
}

Datum
diskann_handler(PG_FUNCTION_ARGS)
{
	IndexAmRoutine *routine = makeNode(IndexAmRoutine);

	routine->amstrategies = DISKANN_EQUAL_STRATEGY;
	routine->amcanorderbyop = true;
	routine->amcanmulticol = true;
	routine->amoptionalkey = true;
	routine->amsearcharray = true;
	routine->amsearchnulls = true;
	routine->amusemaintenanceworkmem = true;

	/* Parallel cleanup would make a VACUUM that has nothing to do start a worker. */
	routine->amparallelvacuumoptions = VACUUM_OPTION_PARALLEL_BULKDEL;

	routine->ambuild = diskann_build;
	routine->ambuildempty = diskann_build_empty;
	routine->ambuildphasename = diskann_build_phase_name;
	routine->aminsert = diskann_insert;
#if HAVE_INSERT_CLEANUP
	routine->aminsertcleanup = diskann_insert_cleanup;
#endif
	routine->ambulkdelete = diskann_bulk_delete;
	routine->amvacuumcleanup = diskann_vacuum_cleanup;
	routine->amcostestimate = diskann_costestimate;
	routine->amoptions = diskann_parse_options;
	routine->amvalidate = diskann_validate;
	routine->ambeginscan = diskann_begin_scan;
	routine->amrescan = diskann_rescan;
	routine->amgettuple = diskann_get_tuple;
	routine->amendscan = diskann_end_scan;

	PG_RETURN_POINTER(routine);
}
