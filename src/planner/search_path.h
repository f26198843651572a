/*
 * Decides between the search and the server's own paths, once those are finished.
 */
#ifndef PGDISK_SEARCH_PATH_H
#define PGDISK_SEARCH_PATH_H

#include "planner/search.h"

/* True if the search has become the final relation's only path. */
extern bool diskann_choose_search(PlannerInfo *root, DiskannSearch *search, RelOptInfo *final_rel,
								  const FinalPathExtraData *estimates);

/* The offset and the count, or a likely number for what is not known. */
extern double diskann_likely_rows(const FinalPathExtraData *estimates);

/* The cost of one of the final relation's paths, if so many rows are read below its Limit. */
extern Cost diskann_cost_of_final_path(Path *path, double rows);

#endif
