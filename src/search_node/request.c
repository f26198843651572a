/*
 * Evaluates the search node's count, offset and formulas.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "search_node/formula.h"
#include "search_node/request.h"

typedef struct Evaluator
{
	ExprContext *context;
	List *expressions;
	int next_operand;
} Evaluator;

List *
diskann_prepare_request(CustomScanState *node)
{
	Plan *holder =
		list_nth(castNode(CustomScan, node->ss.ps.plan)->custom_plans, DISKANN_EXPRESSIONS_PLAN);
	List *expressions = NIL;
	ListCell *cell;

	/* Most are constants, which are not worth compiling. */
	foreach(cell, holder->targetlist)
	{
		Expr *expression = lfirst_node(TargetEntry, cell)->expr;

		expressions = lappend(expressions, IsA(expression, Const)
											   ? (void *) expression
											   : (void *) ExecInitExpr(expression, &node->ss.ps));
	}
	return expressions;
}

static Datum
evaluate(Evaluator *evaluator, int number, bool *is_null)
{
	Node *expression = list_nth(evaluator->expressions, number);

	if (!IsA(expression, Const))
		return ExecEvalExprSwitchContext((ExprState *) expression, evaluator->context, is_null);
	*is_null = ((Const *) expression)->constisnull;
	return ((Const *) expression)->constvalue;
}

/* The Limit reports a negative value. */
static int64
evaluate_count(Evaluator *evaluator, int number, int64 if_null)
{
	bool is_null;
	Datum value = evaluate(evaluator, number, &is_null);

	return is_null ? if_null : Max(DatumGetInt64(value), 0);
}

/* NULL if an operand is, which makes the formula's result NULL for every row. */
static DiskannStep *
evaluate_formula(Evaluator *evaluator, List *kinds)
{
	DiskannStep *steps = MemoryContextAlloc(evaluator->context->ecxt_per_tuple_memory,
											list_length(kinds) * sizeof(DiskannStep));
	bool has_null = false;

	for (int i = 0; i < list_length(kinds); i++)
	{
		bool is_null;
		Datum operand = evaluate(evaluator, evaluator->next_operand++, &is_null);

		steps[i] = (DiskannStep){list_nth_int(kinds, i), is_null ? 0 : DatumGetFloat8(operand)};
		has_null |= is_null;
	}
	return has_null ? NULL : steps;
}

static void
apply_condition(DiskannRequest *request, const DiskannStep *steps, int count, CoreMetric metric)
{
	double cutoff;

	request->nulls_may_pass = false;
	if (steps == NULL)
		request->numbers_may_pass = request->nans_may_pass = false;
	else if (diskann_formula_cutoff(steps, count, metric, &cutoff))
	{
		request->cutoff = request->has_cutoff ? Min(request->cutoff, cutoff) : cutoff;
		request->has_cutoff = true;

		/* NaN is greater than every number. */
		if (steps[count - 1].kind == DISKANN_STEP_AT_MOST)
			request->nans_may_pass = false;
	}
}

DiskannRequest
diskann_evaluate_request(CustomScanState *node, List *expressions, CoreMetric metric)
{
	List *private = castNode(CustomScan, node->ss.ps.plan)->custom_private;
	Evaluator evaluator = {node->ss.ps.ps_ExprContext, expressions, DISKANN_FIRST_OPERAND};
	DiskannRequest request = {
		.count = evaluate_count(&evaluator, DISKANN_COUNT_EXPRESSION, PG_INT64_MAX),
		.offset = evaluate_count(&evaluator, DISKANN_OFFSET_EXPRESSION, 0),
		.is_in_order = true,
		.nans_may_pass = true,
		.nulls_may_pass = true,
		.numbers_may_pass = true,
	};
	ListCell *cell;

	foreach(cell, (List *) list_nth(private, DISKANN_ORDERS))
	{
		DiskannStep *steps = evaluate_formula(&evaluator, lfirst(cell));

		if (steps == NULL || !diskann_formula_rises(steps, list_length(lfirst(cell)), metric))
			request.is_in_order = false;
	}
	foreach(cell, (List *) list_nth(private, DISKANN_CUTOFFS))
		apply_condition(&request, evaluate_formula(&evaluator, lfirst(cell)),
						list_length(lfirst(cell)), metric);
	ResetExprContext(evaluator.context);
	return request;
}
