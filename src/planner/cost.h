/*
 * What a search costs, and what the plans that compete with it really cost.
 */
#ifndef PGDISK_COST_H
#define PGDISK_COST_H

#include "nodes/pathnodes.h"

/* The access method's callback. It prices a scan as exact, unless the path is one of ours. */
extern void diskann_costestimate(PlannerInfo *root, IndexPath *path, double loop_count,
								 Cost *startup_cost, Cost *total_cost, Selectivity *selectivity,
								 double *correlation, double *index_pages);

static inline bool
diskann_is_our_index(const IndexOptInfo *index)
{
	return index->amcostestimate == diskann_costestimate;
}

/* Whether a policy may hide rows from an expression that a scan of the index has to evaluate. */
extern bool diskann_may_hide_rows(const PlannerInfo *root, const IndexOptInfo *index);

/* Between the planner's units and the microseconds of the core's model */
extern Cost diskann_cost_of_time(double microseconds);
extern double diskann_time_of_cost(Cost cost);

/* Of finding a scan's first row. An index path's own costs leave this out. */
extern Cost diskann_first_search_cost(const IndexOptInfo *index);

/* What a search saves by a pass in place of its graph, if it is read for this share of its rows. */
extern Cost diskann_saving_by_pass(const IndexPath *scan, double share);

/* Of the operator on so many rows that have been fetched, and of fetching them. */
extern Cost diskann_distances_cost(const IndexOptInfo *index, double rows);
extern Cost diskann_fetches_cost(const IndexOptInfo *index, double rows);

/* Of ranking so many rows by their codes. */
extern Cost diskann_ranking_cost(const IndexOptInfo *index, double rows);

/* Of a path's first rows, without what it is charged for nodes that are switched off. */
extern Cost diskann_cost_of_first_rows(const Path *path, double rows);

/* Caps what other indexes' scans pay for each row of the table at the price of a fetch. */
extern void diskann_price_rival_scans(RelOptInfo *rel, const IndexOptInfo *index);

#endif
