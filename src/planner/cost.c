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
#include "planner/cost.h"
#include "planner/key_clauses.h"
#include "planner/search.h"
#include "server/compat.h"
#include "server/settings.h"

/* A sequential scan gets through one cpu_tuple_cost of its estimate in this many microseconds. */
#define CPU_TUPLE_TIME 0.03

/* Microseconds, to open a scan and prepare its query for the codes. */
#define SCAN_START_TIME 15.0
#define SCAN_START_TIME_PER_DIMENSION 0.01

/* The most that row codes take of an index. Being so small, they are also seldom out of memory. */
#define CODE_PAGE_SHARE 0.1

Cost
diskann_cost_of_time(double microseconds)
{
	return microseconds / CPU_TUPLE_TIME * cpu_tuple_cost;
}

double
diskann_time_of_cost(Cost cost)
{
	return cpu_tuple_cost > 0 ? cost / cpu_tuple_cost * CPU_TUPLE_TIME : 0;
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

/* Of one hop at the default target, and of those that another target adds to it or saves. */
static Cost
cost_of_hop(const IndexOptInfo *index)
{
	return core_effort(diskann_search_target()) *
		   (diskann_cost_of_time(core_hop_time(column_of(index).dimensions)) +
			cost_of_page_miss(index));
}

Cost
diskann_first_search_cost(const IndexOptInfo *index)
{
	return Min(CORE_FIRST_ROW_HOPS, index->tuples) * cost_of_hop(index);
}

/* As over records, which any index can make. Row codes only make it cheaper. */
static Cost
cost_of_pass(const IndexOptInfo *index, double rows)
{
	return rows * diskann_cost_of_time(core_pass_time_per_record(column_of(index).dimensions));
}

Cost
diskann_saving_by_pass(const IndexPath *scan, double share)
{
	const IndexOptInfo *index = scan->indexinfo;
	double rows = scan->indexselectivity * index->rel->tuples;
	Cost by_graph = diskann_first_search_cost(index) +
					diskann_cost_of_first_rows(&scan->path, share * scan->path.rows);
	Cost by_pass =
		cost_of_pass(index, rows) + diskann_fetches_cost(index, share * rows) +
		share * rows * (cost_of_page_miss(index) + index->rel->baserestrictcost.per_tuple);

	return Max(by_graph - by_pass, 0);
}

Cost
diskann_fetches_cost(const IndexOptInfo *index, double rows)
{
	double row_bytes = (double) index->rel->pages * BLCKSZ / Max(index->rel->tuples, 1);

	return rows * (diskann_cost_of_time(CORE_ROW_FETCH_TIME * core_cache_factor(rows * row_bytes)) +
				   cost_of_page_miss(index));
}

/* Judged by sizes, because a table that was never analysed has no column widths. */
static bool
is_toasted(double vector_bytes, const RelOptInfo *rel)
{
	return vector_bytes > TOAST_TUPLE_THRESHOLD &&
		   vector_bytes * rel->tuples > (double) rel->pages * BLCKSZ;
}

Cost
diskann_distances_cost(const IndexOptInfo *index, double rows)
{
	DiskannColumn column = column_of(index);
	double bytes = column.dimensions * (column.element == CORE_ELEMENT_FLOAT32 ? 4.0 : 2.0);
	double time = core_distance_time(column.dimensions);

	if (is_toasted(bytes, index->rel))
		time += core_detoast_time(bytes) * core_cache_factor(rows * bytes);
	return rows * diskann_cost_of_time(time);
}

Cost
diskann_ranking_cost(const IndexOptInfo *index, double rows)
{
	int dimensions = column_of(index).dimensions;
	double code_pages = index->pages * CODE_PAGE_SHARE;
	double looks = Min(core_closer_looks(DISKANN_LIKELY_LIMIT), rows);

	return diskann_cost_of_time(SCAN_START_TIME + SCAN_START_TIME_PER_DIMENSION * dimensions +
								core_ranking_time(dimensions, rows, code_pages) +
								looks * core_look_time(dimensions)) +
		   (Min(rows, code_pages) * CODE_PAGE_SHARE + looks) * cost_of_page_miss(index);
}

Cost
diskann_cost_of_first_rows(const Path *path, double rows)
{
	Path enabled = *path;

	compat_set_disabled_nodes(&enabled, 0);
	return enabled.startup_cost +
		   (enabled.total_cost - enabled.startup_cost) * Min(rows / Max(path->rows, 1), 1);
}

/* Only a table's policies, and those of a view that is being updated, raise the level. */
bool
diskann_may_hide_rows(const PlannerInfo *root, const IndexOptInfo *index)
{
	return index->indexkeys[diskann_vector_position(index)] == InvalidAttrNumber &&
		   root->qual_security_level > 0;
}

void
diskann_costestimate(PlannerInfo *root, IndexPath *path, double loop_count, Cost *startup_cost,
					 Cost *total_cost, Selectivity *selectivity, double *correlation,
					 double *index_pages)
{
	const IndexOptInfo *index = path->indexinfo;
	const DiskannSearch *search = diskann_search_of(root);
	List *key_clauses = diskann_key_clauses_of(path);
	double rows = diskann_rows_of_keys(root, index, key_clauses);

	*selectivity = Min(rows / Max(index->rel->tuples, 1), 1);
	*index_pages = index->pages;

	/* Not true, but it keeps cost_index's charge for the table small. Ours takes its place. */
	*correlation = 1;

	if (search != NULL && path->path.pathkeys != NIL && path->path.pathkeys == search->scan_keys)
	{
		/* With no key to choose a graph by, it begins with a pass over the codes. */
		*startup_cost = 0;
		if (key_clauses == NIL && diskann_vector_position(index) > 0)
			*startup_cost = diskann_cost_of_time(core_code_pass_time(
				column_of(index).dimensions, rows, index->pages * CODE_PAGE_SHARE));
		*total_cost = *startup_cost + rows * CORE_HOPS_PER_ROW * cost_of_hop(index) +
					  diskann_fetches_cost(index, rows);
	}
	else if (list_length(path->indexorderbys) != 1 || diskann_may_hide_rows(root, index))
		*startup_cost = *total_cost = compat_forbid_path(&path->path);
	else
	{
		/* Before its first row, an exact scan reads the index and measures every row. */
		*startup_cost = cost_of_pass(index, rows) + diskann_fetches_cost(index, rows) +
						diskann_distances_cost(index, rows);
		*total_cost = *startup_cost + diskann_fetches_cost(index, rows);
	}
}

static int
compare_total_costs(const ListCell *left, const ListCell *right)
{
	return compare_path_costs(lfirst(left), lfirst(right), TOTAL_COST);
}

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
		Cost table_cost;

		if (IsA(path, BitmapHeapPath))
			cost_bitmap_tree_node(((BitmapHeapPath *) path)->bitmapqual, &index_cost, &fetched);
		else if (IsA(path, IndexPath) && ((IndexPath *) path)->indexclauses != NIL &&
				 ((IndexPath *) path)->indexorderbys == NIL &&
				 !diskann_is_our_index(((IndexPath *) path)->indexinfo))
			cost_bitmap_tree_node(path, &index_cost, &fetched);
		else
			continue;

		rows = clamp_row_est(fetched * rel->tuples);
		table_cost = diskann_fetches_cost(index, rows) + rel->baserestrictcost.per_tuple * rows;
		path->total_cost = Min(path->total_cost, Max(path->startup_cost, index_cost) + table_cost);
	}
	list_sort(rel->pathlist, compare_total_costs);
}
