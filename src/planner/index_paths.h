/*
 * Asks the server what it could do with some of a table's indexes.
 */
#ifndef PGDISK_INDEX_PATHS_H
#define PGDISK_INDEX_PATHS_H

#include "nodes/pathnodes.h"

/* The paths compete only with one another, and the table keeps none of them. */
extern List *diskann_make_index_paths(PlannerInfo *root, RelOptInfo *table, List *indexes);

#endif
