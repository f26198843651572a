/*
 * Proofs that a relation has at most one row.
 */
#ifndef PGDISK_ONE_ROW_H
#define PGDISK_ONE_ROW_H

#include "nodes/pathnodes.h"

/* False for NULL, which is what an outer join has for a RelOptInfo. */
extern bool diskann_has_one_row(PlannerInfo *root, RelOptInfo *rel);

#endif
