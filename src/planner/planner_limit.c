/*
 * Plans ORDER BY distance LIMIT k OFFSET n, from stock nodes, as
 *
 *     Limit(k, n) -> Sort -> Limit(n + k) -> filters, joins, locks -> scan
 *
 * The Sort frees the scan from strict order, so it need never drop a row. scan_order.c knows this
 * shape. The inner Limit takes no spare rows, because FOR UPDATE would lock them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/paramassign.h"
#include "optimizer/pathnode.h"
#include "utils/fmgroids.h"

#include "index_am/fallback.h"
#include "planner/planner.h"
#include "server/compat.h"

/* A filter that passes this share of the rows cannot make a search read many. */
#define UNFILTERED_SHARE 0.95

/* Of the exact plan's cost. Under 1, so that running both takes less than twice its time. */
#define BUDGET_SHARE 0.8

/* Where the two plans cost much the same, chance alone should seldom make us run both. */
#define LEAST_BUDGET_PER_EXPECTED_ROW 1.3

static bool
can_evaluate_twice(Node *expression)
{
	return !contain_volatile_functions(expression) && !contain_subplans(expression);
}

bool
diskann_limit_can_sort(PlannerInfo *root)
{
	Query *query = root->parse;

	/* Ties are found by adjacency, and a sort would shuffle the rows that a function returns. */
	return query->limitCount != NULL && root->sort_pathkeys != NIL &&
		   query->limitOption != LIMIT_OPTION_WITH_TIES && !query->hasTargetSRFs &&
		   can_evaluate_twice(query->limitCount) && can_evaluate_twice(query->limitOffset);
}

static Node *
bigint_constant(int64 value)
{
	return (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(value), false,
							  FLOAT8PASSBYVAL);
}

static Node *
bigint_call(Oid function, Node *left, Node *right)
{
	return (Node *) makeFuncExpr(function, INT8OID, list_make2(left, right), InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

/* Two such terms can be added without overflow, and no table has that many rows. */
static Node *
capped_term(Node *expression)
{
	return bigint_call(F_INT8SMALLER, copyObject(expression), bigint_constant(PG_INT64_MAX / 2));
}

/* NULL, for no limit, if the count is. The outer Limit runs first and rejects negative values. */
static Node *
offset_plus_count(PlannerInfo *root, const LimitPath *limit)
{
	CoalesceExpr *offset;

	if (limit->limitOffset == NULL)
		return copyObject(limit->limitCount);

	offset = makeNode(CoalesceExpr);
	offset->coalescetype = INT8OID;
	offset->args = list_make2(capped_term(limit->limitOffset), bigint_constant(0));
	offset->location = -1;
	return eval_const_expressions(
		root, bigint_call(F_INT8PL, capped_term(limit->limitCount), (Node *) offset));
}

/* The first offset + count rows of a path. */
static Path *
first_rows(PlannerInfo *root, const LimitPath *limit, Path *path, int64 row_estimate)
{
	return (Path *) create_limit_path(root, limit->path.parent, path, NULL,
									  offset_plus_count(root, limit), LIMIT_OPTION_COUNT, 0,
									  row_estimate);
}

/* Those of the Limit's input, sorted. */
static Path *
sort_first_rows(PlannerInfo *root, const LimitPath *limit, int64 row_estimate)
{
	RelOptInfo *rel = limit->path.parent;
	Path *path = limit->subpath;
	PathTarget *target = path->pathtarget;

	/* Volatile columns, such as nextval(), are promised to be computed in the final order. */
	bool project_last =
		IsA(path, ProjectionPath) && contain_volatile_functions((Node *) target->exprs);

	if (project_last)
	{
		PathTarget *sort_input = root->upper_targets[UPPERREL_DISTINCT];

		path = (Path *) create_projection_path(root, path->parent,
											   ((ProjectionPath *) path)->subpath, sort_input);
	}
	path = first_rows(root, limit, path, row_estimate);
	path = compat_create_required_sort_path(root, rel, path, root->sort_pathkeys);
	if (project_last)
		path = (Path *) create_projection_path(root, rel, path, target);

	/*
	 * WHERE CURRENT OF takes the row that was locked last, and this may be a cursor's query.
	 * Locking the sorted rows again keeps that right, and cannot wait.
	 */
	if (root->parse->rowMarks != NIL && root->parent_root == NULL)
		path = (Path *) create_lockrows_path(root, rel, path, copyObject(root->rowMarks),
											 assign_special_exec_param(root));
	return path;
}

/* An abandoned search must leave no trace, and a subquery's path makes only one plan. */
static bool
can_plan_twice(PlannerInfo *root)
{
	for (int table = 1; table < root->simple_rel_array_size; table++)
	{
		const RelOptInfo *rel = root->simple_rel_array[table];

		if (rel != NULL && (rel->subroot != NULL || rel->fdwroutine != NULL))
			return false;
	}
	return root->parse->rowMarks == NIL && !contain_volatile_functions((Node *) root->parse);
}

/* The rows that the scans may read before the exact path takes over, or 0 if it never should. */
static double
fallback_budget(PlannerInfo *root, const Path *search, List *scans, Path *exact, int64 rows_wanted)
{
	double indexed_rows = 0;
	double expected_rows;
	ListCell *cell;

	foreach(cell, scans)
		indexed_rows += lfirst_node(IndexPath, cell)->indexinfo->tuples;
	if (search->rows >= indexed_rows * UNFILTERED_SHARE || exact == NULL ||
		exact->total_cost >= search->total_cost ||
		diskann_streamed_scans(exact, DISKANN_FLOW_NEEDS_ORDER) != NIL || !can_plan_twice(root))
		return 0;

	expected_rows = indexed_rows * rows_wanted / search->rows;
	return Max(BUDGET_SHARE * indexed_rows * exact->total_cost / search->total_cost,
			   LEAST_BUDGET_PER_EXPECTED_ROW * expected_rows);
}

static Path *
replan_limit(PlannerInfo *root, LimitPath *limit, Path *exact, const FinalPathExtraData *estimates)
{
	/*
	 * The path for an unknown count has been chosen already. Pricing it for one row lets a
	 * prepared statement settle on its generic plan, whatever counts its custom plans saw.
	 */
	int64 count = estimates->count_est < 0 ? 1 : estimates->count_est;
	int64 offset = Max(estimates->offset_est, 0);
	RelOptInfo *rel = limit->path.parent;
	Path *input = limit->subpath;
	List *scans = diskann_streamed_scans(input, DISKANN_FLOW_TOLERANT);

	if (count > 0 && scans != NIL && diskann_limit_can_sort(root))
	{
		int64 rows = count + Min(offset, PG_INT64_MAX - count);
		double budget = fallback_budget(root, input, scans, exact, rows);

		input = sort_first_rows(root, limit, rows);
		if (budget > 0)
			input = diskann_create_fallback_path(rel, input, first_rows(root, limit, exact, rows),
												 budget);
	}
	return (Path *) create_limit_path(root, rel, input, limit->limitOffset, limit->limitCount,
									  limit->limitOption, offset, count);
}

void
diskann_replan_limits(PlannerInfo *root, RelOptInfo *input_rel, RelOptInfo *final_rel,
					  const FinalPathExtraData *estimates)
{
	Path *exact = root->sort_pathkeys != NIL ? input_rel->cheapest_total_path : NULL;
	List *replanned = NIL;
	ListCell *cell;

	foreach(cell, final_rel->pathlist)
	{
		LimitPath *limit = lfirst(cell);

		if (IsA(limit, LimitPath) &&
			diskann_streamed_scans(limit->subpath, DISKANN_FLOW_NEEDS_ORDER) != NIL)
		{
			replanned = lappend(replanned, replan_limit(root, limit, exact, estimates));
			final_rel->pathlist = foreach_delete_current(final_rel->pathlist, cell);
		}
	}
	foreach(cell, replanned)
		add_path(final_rel, lfirst(cell));
}
