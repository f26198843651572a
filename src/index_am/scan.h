/*
 * How a plan node steers the index scans below it. A scan that nobody steers is exact.
 */
#ifndef PGDISK_SCAN_H
#define PGDISK_SCAN_H

#include "access/genam.h"
#include "nodes/execnodes.h"

#include "api/core.h"

/* One for all the scans of a search, which read it when they start and keep it up to date. */
typedef struct DiskannDemand
{
	/* Which rows are needed, and how well ordered. Each scan fills in the other fields. */
	CoreQuery query;
	double row_budget; /* the rows that the scans may read between them; 0 if there is no limit */

	/* Kept by the node */
	int64 rows_wanted;
	int64 rows_kept;
	bool sees_each_row; /* it gets each row that passes before a scan is asked for the next */
	bool row_used;      /* if so, whether the latest one did pass */

	/* Kept by the scans */
	int64 rows_read;
	bool is_over_budget; /* a scan has ended early, so the rows so far are worthless */
	bool ran_short;      /* a strict scan has ended, having dropped rows */
} DiskannDemand;

/*
 * All three must outlast the scan, and the last two may be NULL. The index's expression is never
 * evaluated for a row that fails the conditions of `guard`, which is the scan's own plan node.
 */
extern void diskann_steer_scan(IndexScanDesc scan, DiskannDemand *demand, const CoreFilter *filter,
							   PlanState *guard);

/* False for an index of format 1, whose scans ignore a filter. */
extern bool diskann_has_row_codes(Relation index);

#endif
