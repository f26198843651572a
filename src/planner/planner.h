/*
 * What the planner's hooks share.
 */
#ifndef PGDISK_PLANNER_H
#define PGDISK_PLANNER_H

#include "nodes/pathnodes.h"

#include "index_am/row_flow.h"

/* What a search is expected to take. Data with little structure takes several times as many. */
#define DISKANN_FIRST_ROW_HOPS 40
#define DISKANN_HOPS_PER_ROW 2.5

/* planner.c */

extern void diskann_install_planner_hooks(void);

/* The diskann scans whose rows stream to the top of the path, through flows no weaker than this. */
extern List *diskann_streamed_scans(Path *path, DiskannRowFlow weakest_flow);

/* planner_limit.c */

/* Whether this query level's LIMIT can take rows that are only nearly sorted, and sort them. */
extern bool diskann_limit_can_sort(PlannerInfo *root);
extern void diskann_replan_limits(PlannerInfo *root, RelOptInfo *input_rel, RelOptInfo *final_rel,
								  const FinalPathExtraData *estimates);

/* cost.c */

extern void diskann_costestimate(PlannerInfo *root, IndexPath *path, double loop_count,
								 Cost *startup_cost, Cost *total_cost, Selectivity *selectivity,
								 double *correlation, double *index_pages);
extern void diskann_price_rival_scans(RelOptInfo *rel, const IndexOptInfo *index);
extern void diskann_price_ordered_paths(PlannerInfo *root, RelOptInfo *ordered_rel, List *scans);

#endif
