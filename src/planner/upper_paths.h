/*
 * The steps of a query that come after its scans and joins.
 */
#ifndef PGDISK_UPPER_PATHS_H
#define PGDISK_UPPER_PATHS_H

#include "planner/search.h"

/*
 * Puts them on top of `path`, from the aggregate to the row locks. If `must_stream` is set, no sort
 * among them waits for all rows. `final_rel` must still have the server's own paths.
 */
extern Path *diskann_add_upper_paths(PlannerInfo *root, const DiskannSearch *search,
									 RelOptInfo *final_rel, Path *path, bool must_stream);

#endif
