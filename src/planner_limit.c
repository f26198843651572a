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

#include "compat.h"
#include "planner.h"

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

/* Returns the first offset + count rows of the Limit's input, sorted. */
static Path *
sort_first_rows(PlannerInfo *root, RelOptInfo *rel, const LimitPath *limit, int64 row_estimate)
{
	Path *path = limit->subpath;
	PathTarget *target = path->pathtarget;

	/* Volatile columns, such as nextval(), are promised to be computed in the final order. */
	bool project_last =
		IsA(path, ProjectionPath) && contain_volatile_functions((Node *) target->exprs);

	if (project_last)
		path =
			(Path *) create_projection_path(root, path->parent, ((ProjectionPath *) path)->subpath,
											root->upper_targets[UPPERREL_DISTINCT]);
	path = (Path *) create_limit_path(root, rel, path, NULL, offset_plus_count(root, limit),
									  LIMIT_OPTION_COUNT, 0, row_estimate);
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

static Path *
replan_limit(PlannerInfo *root, RelOptInfo *rel, LimitPath *limit,
			 const FinalPathExtraData *estimates)
{
	/*
	 * The path for an unknown count has been chosen already. Pricing it for one row lets a
	 * prepared statement settle on its generic plan, whatever counts its custom plans saw.
	 */
	int64 count = estimates->count_est < 0 ? 1 : estimates->count_est;
	int64 offset = Max(estimates->offset_est, 0);
	Path *input = limit->subpath;

	if (count > 0 && diskann_limit_can_sort(root) &&
		diskann_streamed_scans(input, DISKANN_FLOW_TOLERANT) != NIL)
		input = sort_first_rows(root, rel, limit, count + Min(offset, PG_INT64_MAX - count));
	return (Path *) create_limit_path(root, rel, input, limit->limitOffset, limit->limitCount,
									  limit->limitOption, offset, count);
}

void
diskann_replan_limits(PlannerInfo *root, RelOptInfo *final_rel, const FinalPathExtraData *estimates)
{
	List *replanned = NIL;
	ListCell *cell;

	foreach(cell, final_rel->pathlist)
	{
		LimitPath *limit = lfirst(cell);

		if (IsA(limit, LimitPath) &&
			diskann_streamed_scans(limit->subpath, DISKANN_FLOW_NEEDS_ORDER) != NIL)
		{
			replanned = lappend(replanned, replan_limit(root, final_rel, limit, estimates));
			final_rel->pathlist = foreach_delete_current(final_rel->pathlist, cell);
		}
	}
	foreach(cell, replanned)
		add_path(final_rel, lfirst(cell));
}
