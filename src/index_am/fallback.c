/*
 * A filter that passes one row in a hundred makes a search read a hundred rows for each that it
 * returns, if the two are unrelated. If the matching rows all lie far from the query, it reads most
 * of the table. No statistics can tell these cases apart, so the search gets nearly as much work
 * as the best exact plan would need, and then that plan takes over.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/extensible.h"

#include "index_am/fallback.h"
#include "server/compat.h"

#define NODE_NAME "diskann with exact fallback"

/* The search is the outer plan. The exact plan is seldom needed, and is started only then. */
typedef struct FallbackState
{
	CustomScanState scan;
	int executor_flags;
	DiskannBudget budget;
	uint64 fallbacks;
} FallbackState;

static int
budget_rows_of(const CustomScanState *node)
{
	return linitial_int(castNode(CustomScan, node->ss.ps.plan)->custom_private);
}

static void
renew_budget(FallbackState *state)
{
	state->budget = (DiskannBudget) {.rows_left = budget_rows_of(&state->scan)};
}

static void
begin_fallback(CustomScanState *node, EState *estate, int flags)
{
	FallbackState *state = (FallbackState *) node;

	state->executor_flags = flags;
	renew_budget(state);
	outerPlanState(node) = ExecInitNode(outerPlan(node->ss.ps.plan), estate, flags);
}

static PlanState *
exact_plan(FallbackState *state)
{
	CustomScanState *node = &state->scan;

	if (node->custom_ps == NIL)
	{
		EState *estate = node->ss.ps.state;
		Plan *plan = linitial(castNode(CustomScan, node->ss.ps.plan)->custom_plans);
		MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

		node->custom_ps = list_make1(ExecInitNode(plan, estate, state->executor_flags));
		MemoryContextSwitchTo(caller);
	}
	return linitial(node->custom_ps);
}

static TupleTableSlot *
next_input_row(ScanState *node)
{
	FallbackState *state = (FallbackState *) node;
	TupleTableSlot *row = NULL;

	if (!state->budget.exceeded)
	{
		row = ExecProcNode(outerPlanState(node));
		state->fallbacks += state->budget.exceeded;
	}
	if (state->budget.exceeded)
		row = ExecProcNode(exact_plan(state));
	return TupIsNull(row) ? NULL : ExecCopySlot(node->ss_ScanTupleSlot, row);
}

/* Not through ExecScan, whose handling of EvalPlanQual is for nodes that read a table. */
static TupleTableSlot *
next_row(CustomScanState *node)
{
	TupleTableSlot *row = next_input_row(&node->ss);
	ExprContext *context = node->ss.ps.ps_ExprContext;

	if (row == NULL || node->ss.ps.ps_ProjInfo == NULL)
		return row;
	ResetExprContext(context);
	context->ecxt_scantuple = row;
	return ExecProject(node->ss.ps.ps_ProjInfo);
}

static void
rescan_fallback(CustomScanState *node)
{
	FallbackState *state = (FallbackState *) node;
	PlanState *search = outerPlanState(node);

	/* With the same parameters, the Sort might just repeat the rows of an abandoned search. */
	if (search->chgParam != NULL || !state->budget.exceeded)
		renew_budget(state);
	if (search->chgParam == NULL)
		ExecReScan(search);

	if (node->custom_ps != NIL)
	{
		PlanState *exact = exact_plan(state);

		if (node->ss.ps.chgParam != NULL)
			UpdateChangedParamSet(exact, node->ss.ps.chgParam);
		if (exact->chgParam == NULL)
			ExecReScan(exact);
	}
}

static void
end_fallback(CustomScanState *node)
{
	ExecEndNode(outerPlanState(node));
	if (node->custom_ps != NIL)
		ExecEndNode(linitial(node->custom_ps));
}

static void
explain_fallback(CustomScanState *node, List *ancestors, ExplainState *explain)
{
	if (explain->costs)
		ExplainPropertyInteger("Row Budget", NULL, budget_rows_of(node), explain);
	if (explain->analyze)
		ExplainPropertyUInteger("Fallbacks", NULL, ((FallbackState *) node)->fallbacks, explain);
}

static const CustomExecMethods exec_methods = {
	.CustomName = NODE_NAME,
	.BeginCustomScan = begin_fallback,
	.ExecCustomScan = next_row,
	.ReScanCustomScan = rescan_fallback,
	.EndCustomScan = end_fallback,
	.ExplainCustomScan = explain_fallback,
};

DiskannBudget *
diskann_budget_of(PlanState *node)
{
	if (!IsA(node, CustomScanState) || ((CustomScanState *) node)->methods != &exec_methods)
		return NULL;
	return &((FallbackState *) node)->budget;
}

/* Planning */

static Node *
create_state(CustomScan *plan)
{
	FallbackState *state = (FallbackState *) newNode(sizeof(FallbackState), T_CustomScanState);

	state->scan.methods = &exec_methods;
	return (Node *) state;
}

static const CustomScanMethods plan_methods = {
	.CustomName = NODE_NAME,
	.CreateCustomScanState = create_state,
};

static Plan *
create_fallback_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *target,
					 List *clauses, List *inputs)
{
	CustomScan *plan = makeNode(CustomScan);

	plan->scan.plan.targetlist = target;
	plan->custom_scan_tlist = copyObject(target);
	outerPlan(plan) = linitial(inputs);
	plan->custom_plans = list_make1(lsecond(inputs));
	plan->custom_private = path->custom_private;
	plan->methods = &plan_methods;
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {
	.CustomName = NODE_NAME,
	.PlanCustomPath = create_fallback_plan,
};

Path *
diskann_create_fallback_path(RelOptInfo *rel, Path *search, Path *exact, double budget_rows)
{
	CustomPath *path = makeNode(CustomPath);

	path->path = *search;
	path->path.type = T_CustomPath;
	path->path.pathtype = T_CustomScan;
	path->path.parent = rel;

	/* Parallel query needs to know every node before the first row. */
	path->path.parallel_safe = false;

	path->custom_paths = list_make2(search, exact);
	path->custom_private = list_make1_int((int) Min(budget_rows, PG_INT32_MAX));
	path->methods = &path_methods;
	return &path->path;
}

void
diskann_register_fallback(void)
{
	RegisterCustomScanMethods(&plan_methods);
}
