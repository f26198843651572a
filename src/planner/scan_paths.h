/*
 * The paths that stream rows in order of distance, from the tables up to the last join.
 */
#ifndef PGDISK_SCAN_PATHS_H
#define PGDISK_SCAN_PATHS_H

#include "planner/search.h"

/* Offers a search scan of the table, if one of its indexes can serve. */
extern void diskann_add_search_scan(PlannerInfo *root, DiskannSearch *search, RelOptInfo *table);

/* Offers a join in which the one row of `outer` supplies the vector or key for a search of `inner`.
 */
extern void diskann_add_search_join(PlannerInfo *root, DiskannSearch *search, RelOptInfo *join,
									RelOptInfo *outer, RelOptInfo *inner, JoinPathExtraData *extra);

/* Moves the ordered paths of all the query's tables into the search, out of the server's sight. */
extern void diskann_take_ordered_paths(PlannerInfo *root, DiskannSearch *search, RelOptInfo *rel);

/* What lies on the way from a path's search scans to its top. */
typedef struct DiskannTrace
{
	List *scans; /* IndexPaths */
	DiskannRowFlow weakest_flow;
	bool has_other_sources; /* some rows come from a table that is sorted in another way */
	int joins_above;        /* as in DiskannSearchOptions */
} DiskannTrace;

extern DiskannTrace diskann_trace_path(const DiskannSearch *search, Path *path);

/* The inputs whose order the path keeps. For a join, the outer one. */
extern List *diskann_ordered_inputs(Path *path);

#endif
