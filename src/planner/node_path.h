/*
 * The search node's path, and the plan that it becomes.
 */
#ifndef PGDISK_NODE_PATH_H
#define PGDISK_NODE_PATH_H

#include "planner/search.h"

/* `input` is the search. `exact` may be NULL, and must otherwise have the same target. */
extern Path *diskann_create_node_path(PlannerInfo *root, DiskannSearch *search, Path *input,
									  Path *exact, double rows, Cost cost);

#endif
