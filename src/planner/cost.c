/*
 * What a search costs, and what the plans that compete with it really cost.
 *
 * The planner misjudges those rivals in two ways. It charges one operator call for a distance,
 * although that may mean detoasting many kilobytes; and it charges a disk's seek for each row that
 * a B-tree finds, although the table may be in memory. Either error exceeds tenfold, in opposite
 * directions, so no price for the search alone could make up for both. Queries that can use a
 * diskann index therefore have both corrected. No other query is touched.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "utils/spccache.h"

#include "index_am/column.h"
#include "planner/planner.h"
#include "server/compat.h"

/* Times in microseconds, with every page in memory. */
#define HOP_TIME 1.3
#define HOP_TIME_PER_DIMENSION 0.002
#define ROW_FETCH_TIME 1.0
#define DISTANCE_TIME_PER_DIMENSION 0.0005
#define DETOAST_TIME 1.8
#define DETOAST_TIME_PER_BYTE 0.00045

/* A sequential scan gets through one cpu_tuple_cost of its estimate in this time. */
#define CPU_TUPLE_TIME 0.03

/* Rows of this many bytes in all stay in the processor's cache, and take this share of the time. */
#define CPU_CACHE_BYTES (4.0 * 1024 * 1024)
#define CACHED_TIME_SHARE 0.3

static Cost
cost_of_time(double microseconds)
{
	return microseconds / CPU_TUPLE_TIME * cpu_tuple_cost;
}

/* For a part of some data that queries keep reading. */
static Cost
cost_of_reading(double microseconds, double all_bytes)
{
	double cached = CPU_CACHE_BYTES / Max(all_bytes, CPU_CACHE_BYTES);

	return cost_of_time(microseconds * (1 - cached + cached * CACHED_TIME_SHARE));
}

/* The expected cost of waiting for one page, if the cache cannot hold the table and the index. */
static Cost
cost_of_page_miss(const IndexOptInfo *index)
{
	double pages = (double) index->pages + index->rel->pages;
	double random_page;

	if (pages <= effective_cache_size)
		return 0;
	get_tablespace_page_costs(index->reltablespace, &random_page, NULL);
	return random_page * (1 - effective_cache_size / pages);
}

static DiskannColumn
column_of(const IndexOptInfo *index)
{
	Relation relation = index_open(index->indexoid, NoLock);
	DiskannColumn column = diskann_index_column(relation);

	index_close(relation, NoLock);
	return column;
}

static Cost
cost_of_hop(const IndexOptInfo *index)
{
	return cost_of_time(HOP_TIME + HOP_TIME_PER_DIMENSION * column_of(index).dimensions) +
		   cost_of_page_miss(index);
}

/* For one of `rows` rows of the table. */
static Cost
cost_of_row_fetch(const IndexOptInfo *index, double rows)
{
	double row_bytes = (double) index->rel->pages * BLCKSZ / Max(index->rel->tuples, 1);

	return cost_of_reading(ROW_FETCH_TIME, rows * row_bytes) + cost_of_page_miss(index);
}

/* Judged by sizes, because a table that was never analysed has no column widths. */
static bool
is_toasted(double vector_bytes, const RelOptInfo *rel)
{
	return vector_bytes > TOAST_TUPLE_THRESHOLD &&
		   vector_bytes * rel->tuples > (double) rel->pages * BLCKSZ;
}

/* The operator, on one of `rows` rows that have been fetched. */
static Cost
cost_of_distance(const IndexOptInfo *index, double rows)
{
	DiskannColumn column = column_of(index);
	double bytes = column.dimensions * (column.element == CORE_ELEMENT_FLOAT32 ? 4.0 : 2.0);
	Cost cost = cost_of_time(DISTANCE_TIME_PER_DIMENSION * column.dimensions);

	if (is_toasted(bytes, index->rel))
		cost += cost_of_reading(DETOAST_TIME + DETOAST_TIME_PER_BYTE * bytes, rows * bytes);
	return cost;
}

/* min(distance) is planned as ORDER BY distance LIMIT 1, but an aggregate has to be exact. */
static bool
stands_for_aggregate(PlannerInfo *root)
{
	const TargetEntry *target;

	if (root->parent_root == NULL || !root->parent_root->parse->hasAggs ||
		list_length(root->processed_tlist) != 1)
		return false;
	target = linitial(root->processed_tlist);
	return target->resname != NULL && strcmp(target->resname, "agg_target") == 0;
}

/*
 * The first search is left to diskann_price_ordered_paths. Charged here, it would have the scan
 * discarded against rivals that have yet to pay for their distances.
 */
void
diskann_costestimate(PlannerInfo *root, IndexPath *path, double loop_count, Cost *startup_cost,
					 Cost *total_cost, Selectivity *selectivity, double *correlation,
					 double *index_pages)
{
	const IndexOptInfo *index = path->indexinfo;
	Cost per_row;

	*selectivity = Min(index->tuples / Max(index->rel->tuples, 1), 1);
	*index_pages = index->pages;

	/* Not true, but it keeps cost_index's charge for the table small. Ours takes its place. */
	*correlation = 1;

	if (path->indexorderbys == NIL || stands_for_aggregate(root))
	{
		*startup_cost = *total_cost = compat_forbid_path(&path->path);
		return;
	}

	per_row = DISKANN_HOPS_PER_ROW * cost_of_hop(index) + cost_of_row_fetch(index, index->tuples);

	/* A strict scan measures each row itself, even those that a filter then rejects. */
	if (!diskann_limit_can_sort(root) || root->parse->hasWindowFuncs ||
		root->parse->distinctClause != NIL)
		per_row += cost_of_time(ROW_FETCH_TIME * CACHED_TIME_SHARE) +
				   cost_of_distance(index, index->tuples);

	*startup_cost = 0;
	*total_cost = per_row * index->tuples;
}

static int
compare_total_costs(const ListCell *left, const ListCell *right)
{
	return compare_path_costs(lfirst(left), lfirst(right), TOTAL_COST);
}

/* Caps what other indexes' scans pay for each row of the table at the price of a fetch. */
void
diskann_price_rival_scans(RelOptInfo *rel, const IndexOptInfo *index)
{
	ListCell *cell;

	foreach(cell, rel->pathlist)
	{
		Path *path = lfirst(cell);
		Cost index_cost;
		Selectivity fetched;
		double rows;
		Cost per_row;

		if (IsA(path, BitmapHeapPath))
			cost_bitmap_tree_node(((BitmapHeapPath *) path)->bitmapqual, &index_cost, &fetched);
		else if (IsA(path, IndexPath) && ((IndexPath *) path)->indexclauses != NIL &&
				 ((IndexPath *) path)->indexorderbys == NIL)
			cost_bitmap_tree_node(path, &index_cost, &fetched);
		else
			continue;

		rows = clamp_row_est(fetched * rel->tuples);
		per_row = cost_of_row_fetch(index, rows) + rel->baserestrictcost.per_tuple;
		path->total_cost =
			Min(path->total_cost, Max(path->startup_cost, index_cost) + per_row * rows);
	}
	list_sort(rel->pathlist, compare_total_costs);
}

static Cost
cost_of_first_searches(PlannerInfo *root, Path *path)
{
	Cost cost = 0;
	ListCell *cell;

	foreach(cell, diskann_streamed_scans(path, DISKANN_FLOW_NEEDS_ORDER))
	{
		const IndexOptInfo *index = lfirst_node(IndexPath, cell)->indexinfo;
		Index table = index->rel->relid;

		/* A subquery's scans have been charged at its own level. */
		if (table < root->simple_rel_array_size && root->simple_rel_array[table] == index->rel)
			cost += Min(DISKANN_FIRST_ROW_HOPS, index->tuples) * cost_of_hop(index);
	}
	return cost;
}

/* Only now, after every filter and join, is it known for how many rows a distance is computed. */
void
diskann_price_ordered_paths(PlannerInfo *root, RelOptInfo *ordered_rel, List *scans)
{
	const IndexOptInfo *index = linitial_node(IndexPath, scans)->indexinfo;
	ListCell *cell;

	foreach(cell, ordered_rel->pathlist)
	{
		Path *path = lfirst(cell);
		int processes =
			IsA(path, GatherMergePath) ? ((GatherMergePath *) path)->num_workers + 1 : 1;
		Cost distances = cost_of_distance(index, path->rows) * path->rows / processes;
		Cost searches = cost_of_first_searches(root, path);

		/* A path that sorts computes them all before its first row, one that streams does not. */
		bool sorts = searches == 0 && path->startup_cost > path->total_cost / 2;

		path->startup_cost += searches + (sorts ? distances : 0);
		path->total_cost += searches + distances;
	}
	list_sort(ordered_rel->pathlist, compare_total_costs);
}
