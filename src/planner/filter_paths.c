/*
 * Chooses where a filter's rows come from: its own indexes, a scan of the table, or the join.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planmain.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "index_am/scan.h"
#include "planner/cost.h"
#include "planner/filter_paths.h"
#include "planner/index_paths.h"

/* A filter that passes this share of the rows cannot make a search read many. */
#define UNFILTERED_SHARE 0.95

/* Microseconds: to descend an index, and for each TID read from it, put in a bitmap, taken out. */
#define INDEX_START_TIME 2.0
#define INDEX_ROW_TIME 0.04
#define BITMAP_FILL_TIME 0.1
#define BITMAP_ROW_TIME 0.02

/* Whether estimates can be trusted */

/* These estimators try the constant on a sample of the values, or of their elements. */
static bool
reads_statistics(Oid estimator)
{
	return estimator == F_EQSEL || estimator == F_NEQSEL || estimator == F_SCALARLTSEL ||
		   estimator == F_SCALARLESEL || estimator == F_SCALARGTSEL || estimator == F_SCALARGESEL ||
		   estimator == F_ARRAYCONTSEL || estimator == F_TSMATCHSEL || estimator == F_MATCHINGSEL;
}

static bool
has_plain_statistics(PlannerInfo *root, Oid operator, Node *left, Node *right)
{
	VariableStatData statistics;
	bool is_known;

	if (IsA(left, Const) == IsA(right, Const) || !reads_statistics(get_oprrest(operator)))
		return false;
	examine_variable(root, IsA(left, Const) ? right : left, 0, &statistics);

	/* ANALYZE keeps no sample of long values. */
	is_known = HeapTupleIsValid(statistics.statsTuple) &&
			   ((Form_pg_statistic) GETSTRUCT(statistics.statsTuple))->stakind1 != 0 &&
			   statistic_proc_security_check(&statistics, get_opcode(operator));
	ReleaseVariableStats(statistics);
	return is_known;
}

/* Only comparisons of analysed columns or expressions with constants are estimated well. */
static bool
is_guessed(Node *node, PlannerInfo *root)
{
	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Var:
			return false;
		case T_RestrictInfo:
			return is_guessed((Node *) ((RestrictInfo *) node)->clause, root);
		case T_BoolExpr:
		case T_List:
		case T_NullTest:
			return expression_tree_walker(node, is_guessed, root);
		case T_OpExpr:
		{
			OpExpr *call = (OpExpr *) node;

			return list_length(call->args) != 2 ||
				   !has_plain_statistics(root, call->opno, linitial(call->args),
										 lsecond(call->args));
		}
		case T_ScalarArrayOpExpr:
		{
			ScalarArrayOpExpr *call = (ScalarArrayOpExpr *) node;

			return !has_plain_statistics(root, call->opno, linitial(call->args),
										 lsecond(call->args));
		}
		default:
			return true;
	}
}

static List *
trusted_clauses(PlannerInfo *root, List *clauses)
{
	List *trusted = NIL;
	ListCell *cell;

	foreach(cell, clauses)
	{
		if (!is_guessed(lfirst(cell), root))
			trusted = lappend(trusted, lfirst(cell));
	}
	return trusted;
}

static bool
is_any_other_table_guessed(PlannerInfo *root, const RelOptInfo *table)
{
	for (int relid = -1; (relid = bms_next_member(root->all_baserels, relid)) >= 0;)
	{
		const RelOptInfo *rel = root->simple_rel_array[relid];

		if (rel != table &&
			(rel->rtekind != RTE_RELATION || is_guessed((Node *) rel->baserestrictinfo, root)))
			return true;
	}
	return false;
}

/* From the filter's own indexes */

static double
bitmap_rows(Path *bitmap)
{
	Cost cost;
	Selectivity share;

	cost_bitmap_tree_node(bitmap, &cost, &share);
	return clamp_row_est(share * bitmap->parent->tuples);
}

/* The rows that its index scans find, before any AND. */
static double
bitmap_input_rows(Path *bitmap)
{
	double rows = 0;
	ListCell *cell;

	if (IsA(bitmap, IndexPath))
		return bitmap_rows(bitmap);
	foreach(cell, diskann_bitmap_inputs(bitmap))
		rows += bitmap_input_rows(lfirst(cell));
	return rows;
}

List *
diskann_bitmap_inputs(const Path *bitmap)
{
	if (IsA(bitmap, BitmapAndPath))
		return ((BitmapAndPath *) bitmap)->bitmapquals;
	return IsA(bitmap, BitmapOrPath) ? ((BitmapOrPath *) bitmap)->bitmapquals : NIL;
}

/* The index scans of the cheapest path that has any. */
static Path *
find_bitmap(List *paths)
{
	ListCell *cell;

	foreach(cell, paths)
	{
		Path *path = lfirst(cell);
		IndexPath *scan = (IndexPath *) path;

		if (path->param_info != NULL)
			continue;
		if (IsA(path, BitmapHeapPath))
			return ((BitmapHeapPath *) path)->bitmapqual;
		if (IsA(path, IndexPath) && scan->indexinfo->amhasgetbitmap && scan->indexclauses != NIL &&
			scan->indexorderbys == NIL && scan->indexscandir == ForwardScanDirection)
			return path;
	}
	return NULL;
}

/* The server discards index paths that cost more than a sequential scan, as ours need not. */
static Path *
make_bitmap(PlannerInfo *root, RelOptInfo *table)
{
	Path *bitmap = find_bitmap(table->pathlist);

	if (bitmap != NULL || list_length(table->indexlist) == 1)
		return bitmap;
	return find_bitmap(diskann_make_index_paths(root, table, table->indexlist));
}

/* With any other index, the executor loops over the elements of `= ANY` itself. */
static bool
is_lone_btree(const Path *bitmap)
{
	const IndexOptInfo *index = IsA(bitmap, IndexPath) ? ((IndexPath *) bitmap)->indexinfo : NULL;

	return index != NULL && index->amhasgettuple && index->amsearcharray;
}

static DiskannFilterPath *
filter_from_bitmap(PlannerInfo *root, RelOptInfo *table, Path *bitmap)
{
	DiskannFilterPath *filter = palloc0(sizeof(DiskannFilterPath));
	DiskannFilterOptions *options = &filter->options;

	filter->path = (Path *) create_bitmap_heap_path(root, table, bitmap, NULL, 1, 0);
	options->rows = bitmap_rows(bitmap);
	options->start_time = INDEX_START_TIME;
	if (is_lone_btree(bitmap))
	{
		options->source = DISKANN_FROM_INDEX;
		options->is_incremental = true;
		options->row_time = INDEX_ROW_TIME;
	}
	else
	{
		options->source = DISKANN_FROM_BITMAP;
		options->start_time += BITMAP_FILL_TIME * bitmap_input_rows(bitmap);
		options->row_time = BITMAP_ROW_TIME;
	}
	return filter;
}

/* From a whole plan */

static Var *
ctid_of(const RelOptInfo *table)
{
	return makeVar(table->relid, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0);
}

/* The path must be ours alone, and able to give the table's ctid. */
static DiskannFilterPath *
filter_from_rows(PlannerInfo *root, const DiskannSearch *search, RelOptInfo *table, Path *path)
{
	DiskannFilterPath *filter = palloc0(sizeof(DiskannFilterPath));
	PathTarget *target = create_empty_pathtarget();
	Cost start = diskann_cost_of_first_rows(path, 0);

	add_column_to_pathtarget(target, (Expr *) ctid_of(table), 0);
	filter->path = (Path *) create_projection_path(root, path->parent, path, target);
	filter->options = (DiskannFilterOptions){
		.source = DISKANN_FROM_ROWS,
		.is_incremental = start < diskann_first_search_cost(search->index),
		.rows = path->rows,
		.start_time = diskann_time_of_cost(start),
		.row_time =
			diskann_time_of_cost(diskann_cost_of_first_rows(path, path->rows) - start) / path->rows,
	};
	return filter;
}

static void
add_filter(DiskannSearch *search, DiskannFilterPath *filter, RelOptInfo *table, bool is_trusted)
{
	filter->table = table;
	filter->options.table = table->relid - bms_next_member(search->node_rel->relids, -1);
	filter->options.is_trusted = is_trusted;
	search->filters = lappend(search->filters, filter);
}

static bool
has_row_codes(const IndexOptInfo *index)
{
	Relation relation = index_open(index->indexoid, NoLock);
	bool has_codes = !index->hypothetical && diskann_has_row_codes(relation);

	index_close(relation, NoLock);
	return has_codes;
}

/* Carries the table's ctid up through the joins. An index-only scan has none to give. */
static void
keep_ctid_for_joins(PlannerInfo *root, DiskannSearch *search, RelOptInfo *table)
{
	ListCell *cell;

	foreach(cell, list_concat_copy(table->pathlist, table->partial_pathlist))
	{
		if (((Path *) lfirst(cell))->pathtype == T_IndexOnlyScan)
			return;
	}
	add_vars_to_targetlist(root, list_make1(ctid_of(table)), bms_make_singleton(0));
	search->joins_have_ctid = true;
}

void
diskann_add_table_filter(PlannerInfo *root, DiskannSearch *search, IndexOptInfo *index,
						 List *key_clauses, List *clauses)
{
	RelOptInfo *table = index->rel;
	bool is_joined = table == search->table && bms_membership(root->all_baserels) == BMS_MULTIPLE;
	List *trusted = trusted_clauses(root, clauses);
	bool is_trusted = list_length(trusted) == list_length(clauses);
	double passing_rows =
		key_clauses == NIL
			? table->rows
			: index->tuples * clauselist_selectivity(root, clauses, 0, JOIN_INNER, NULL);
	bool is_filtered =
		clauses != NIL && !(is_trusted && passing_rows >= UNFILTERED_SHARE * index->tuples);
	Path *bitmap;

	/* Keys differ in size by any factor, and statistics know only the commonest. */
	search->names_keys |= key_clauses != NIL;
	if (!is_trusted || key_clauses != NIL)
		search->doubtful_rows +=
			index->tuples * clauselist_selectivity(root, trusted, 0, JOIN_INNER, NULL);
	if (!is_filtered && !is_joined)
		return;
	if (search->reader == DISKANN_READ_BY_OUTER_LIMIT || !has_row_codes(index))
	{
		search->lacks_filter |= is_filtered;
		return;
	}

	if (is_joined)
		keep_ctid_for_joins(root, search, table);
	if (!is_filtered)
		return;
	bitmap = make_bitmap(root, table);
	if (bitmap != NULL)
		add_filter(search, filter_from_bitmap(root, table, bitmap), table, is_trusted);
	else if (diskann_is_repeatable(root, NIL))
		add_filter(search,
				   filter_from_rows(root, search, table, create_seqscan_path(root, table, NULL, 0)),
				   table, is_trusted);
	else
		search->lacks_filter = true;
}

static Path *
copy_join(const Path *join)
{
	Size size = IsA(join, NestPath)   ? sizeof(NestPath)
				: IsA(join, HashPath) ? sizeof(HashPath)
									  : sizeof(MergePath);

	return memcpy(palloc(size), join, size);
}

void
diskann_add_join_filter(PlannerInfo *root, DiskannSearch *search, Path *join)
{
	RelOptInfo *table = search->table;
	DiskannFilterPath *own = diskann_filter_of(search, table);
	DiskannFilterPath *filter;

	/* A cutoff that mentions the vector's source is counted as a condition of the join. */
	if (join->rows >= UNFILTERED_SHARE * table->rows ||
		(search->vector_source != NULL && bms_num_members(root->all_baserels) == 2))
		return;
	if (!search->joins_have_ctid ||
		!(IsA(join, NestPath) || IsA(join, HashPath) || IsA(join, MergePath)) ||
		!diskann_can_plan_twice(root) || !diskann_is_repeatable(root, NIL))
	{
		search->lacks_filter = true;
		return;
	}

	if (is_any_other_table_guessed(root, table))
		search->doubtful_rows = Max(search->doubtful_rows, table->rows);
	filter = filter_from_rows(root, search, table, copy_join(join));

	/* The table's own filter leaves the join to reject rows, one fetch at a time. */
	if (own != NULL && diskann_filter_cost(search, own) +
							   diskann_fetches_cost(search->index, DISKANN_LIKELY_LIMIT *
																	   table->rows / join->rows) <
						   diskann_filter_cost(search, filter))
		return;
	search->filters = NIL;
	add_filter(search, filter, table, search->doubtful_rows == 0);
}

DiskannFilterPath *
diskann_filter_of(const DiskannSearch *search, const RelOptInfo *table)
{
	ListCell *cell;

	foreach(cell, search->filters)
	{
		if (((DiskannFilterPath *) lfirst(cell))->table == table)
			return lfirst(cell);
	}
	return NULL;
}

Cost
diskann_filter_cost(const DiskannSearch *search, const DiskannFilterPath *filter)
{
	const DiskannFilterOptions *options = &filter->options;

	return diskann_cost_of_time(options->start_time + options->rows * options->row_time) +
		   diskann_ranking_cost(search->index, options->rows);
}
