/*
 * A LIMIT outside a subquery or view that is ordered by distance.
 */
#ifndef PGDISK_OUTER_LIMIT_H
#define PGDISK_OUTER_LIMIT_H

#include "nodes/pathnodes.h"

/*
 * Does nothing unless a subquery of this level has offered to stream its rows. Returns the obstacle
 * if it declines the offer, and otherwise NULL.
 */
extern const char *diskann_plan_outer_limit(PlannerInfo *root, RelOptInfo *final_rel,
											const FinalPathExtraData *estimates);

#endif
