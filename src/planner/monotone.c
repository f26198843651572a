/*
 * Turns expressions into formulas. Only built-in functions count, so nothing is taken on trust.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"

#include "planner/monotone.h"

#define NO_STEP (-1)

/* The step that a function is, when its left argument is the one that varies, and its right. */
typedef struct Operation
{
	Oid functions[4];
	int if_left_varies;
	int if_right_varies;
} Operation;

#define ARITHMETIC(name, numeric_name)                                                             \
	{F_FLOAT8##name, F_FLOAT84##name, F_FLOAT48##name, F_NUMERIC_##numeric_name}

static const Operation arithmetic[] = {
	{ARITHMETIC(PL, ADD), DISKANN_STEP_ADD, DISKANN_STEP_ADD},
	{ARITHMETIC(MI, SUB), DISKANN_STEP_SUBTRACT, DISKANN_STEP_SUBTRACT_FROM},
	{ARITHMETIC(MUL, MUL), DISKANN_STEP_MULTIPLY, DISKANN_STEP_MULTIPLY},
	{ARITHMETIC(DIV, DIV), DISKANN_STEP_DIVIDE, DISKANN_STEP_DIVIDE_INTO},
	{{F_DPOW, F_POW_FLOAT8_FLOAT8, F_POWER_FLOAT8_FLOAT8}, DISKANN_STEP_POWER, NO_STEP},
};

static const Operation comparisons[] = {
	{ARITHMETIC(LT, LT), DISKANN_STEP_AT_MOST, DISKANN_STEP_AT_LEAST},
	{ARITHMETIC(LE, LE), DISKANN_STEP_AT_MOST, DISKANN_STEP_AT_LEAST},
	{ARITHMETIC(GT, GT), DISKANN_STEP_AT_LEAST, DISKANN_STEP_AT_MOST},
	{ARITHMETIC(GE, GE), DISKANN_STEP_AT_LEAST, DISKANN_STEP_AT_MOST},
};

static const struct
{
	Oid function;
	DiskannStep step;
} unary_functions[] = {
	{F_FLOAT8UM, {DISKANN_STEP_MULTIPLY, -1}},      {F_NUMERIC_UMINUS, {DISKANN_STEP_MULTIPLY, -1}},
	{F_NUMERIC_FLOAT8, {DISKANN_STEP_MULTIPLY, 1}}, {F_FLOAT8_NUMERIC, {DISKANN_STEP_MULTIPLY, 1}},
	{F_SQRT_FLOAT8, {DISKANN_STEP_POWER, 0.5}},     {F_EXP_FLOAT8, {DISKANN_STEP_EXP, 0}},
};

static Expr *
float8_constant(double value)
{
	return (Expr *) makeConst(FLOAT8OID, -1, InvalidOid, sizeof(float8), Float8GetDatum(value),
							  false, FLOAT8PASSBYVAL);
}

/* The function that the expression calls, by operator or by name, or InvalidOid. */
static Oid
called_function(Expr *expression, List **arguments)
{
	if (IsA(expression, OpExpr))
	{
		set_opfuncid((OpExpr *) expression);
		*arguments = ((OpExpr *) expression)->args;
		return ((OpExpr *) expression)->opfuncid;
	}
	if (IsA(expression, FuncExpr))
	{
		*arguments = ((FuncExpr *) expression)->args;
		return ((FuncExpr *) expression)->funcid;
	}
	return InvalidOid;
}

static bool
is_same_for_every_row(Node *expression)
{
	return IsA(expression, Const) ||
		   (!contain_var_clause(expression) && !contain_subplans(expression) &&
			!contain_agg_clause(expression) && !contain_window_function(expression) &&
			!contain_volatile_functions(expression) && !expression_returns_set(expression));
}

static Expr *
as_float8(Expr *operand)
{
	Oid type = getBaseType(exprType((Node *) operand));

	if (type == FLOAT8OID)
		return operand;
	if (IsA(operand, Const) && !((Const *) operand)->constisnull)
	{
		Datum value = ((Const *) operand)->constvalue;

		/* Unlike a cast, this raises no error for a number beyond the range of float8. */
		return float8_constant(
			type == FLOAT4OID
				? DatumGetFloat4(value)
				: strtod(DatumGetCString(DirectFunctionCall1(numeric_out, value)), NULL));
	}
	return (Expr *) makeFuncExpr(type == FLOAT4OID ? F_FLOAT8_FLOAT4 : F_FLOAT8_NUMERIC, FLOAT8OID,
								 list_make1(operand), InvalidOid, InvalidOid, COERCE_EXPLICIT_CAST);
}

static void
prepend_step(DiskannFormula *formula, DiskannStepKind kind, Expr *operand)
{
	formula->kinds = lcons_int(kind, formula->kinds);
	formula->operands = lcons(operand, formula->operands);
}

/* If the expression is one of the operations, takes its step and returns the varying argument. */
static Expr *
split_operation(Expr *expression, const Operation *operations, int count, DiskannFormula *formula)
{
	List *arguments;
	Oid function = called_function(expression, &arguments);

	for (int i = 0; OidIsValid(function) && i < count * lengthof(operations->functions); i++)
	{
		const Operation *operation = &operations[i / lengthof(operations->functions)];
		bool left_varies;
		int kind;

		if (operation->functions[i % lengthof(operations->functions)] != function)
			continue;
		left_varies = is_same_for_every_row(lsecond(arguments));
		kind = left_varies ? operation->if_left_varies : operation->if_right_varies;
		if (kind == NO_STEP || (!left_varies && !is_same_for_every_row(linitial(arguments))))
			return NULL;
		prepend_step(formula, kind, as_float8(list_nth(arguments, left_varies)));
		return list_nth(arguments, !left_varies);
	}
	return NULL;
}

static Expr *
split_step(Expr *expression, DiskannFormula *formula)
{
	List *arguments;
	Oid function = called_function(expression, &arguments);

	for (int i = 0; i < lengthof(unary_functions); i++)
	{
		if (unary_functions[i].function == function)
		{
			prepend_step(formula, unary_functions[i].step.kind,
						 float8_constant(unary_functions[i].step.operand));
			return linitial(arguments);
		}
	}
	return split_operation(expression, arithmetic, lengthof(arithmetic), formula);
}

static Expr *
split_steps(Expr *expression, DiskannFormula *formula)
{
	Expr *argument;

	while ((argument = split_step(expression, formula)) != NULL)
		expression = argument;
	return expression;
}

Expr *
diskann_split_formula(Expr *expression, DiskannFormula *formula)
{
	*formula = (DiskannFormula){0};
	return split_steps(expression, formula);
}

Expr *
diskann_split_condition(Expr *clause, DiskannFormula *formula)
{
	Expr *compared;

	*formula = (DiskannFormula){0};
	compared = split_operation(clause, comparisons, lengthof(comparisons), formula);
	return compared != NULL ? split_steps(compared, formula) : NULL;
}

DiskannFormula *
diskann_compose(const DiskannFormula *inner, const DiskannFormula *outer, bool negate)
{
	DiskannFormula *formula = palloc(sizeof(DiskannFormula));

	formula->kinds = list_concat_copy(inner->kinds, outer != NULL ? outer->kinds : NIL);
	formula->operands = list_concat_copy(inner->operands, outer != NULL ? outer->operands : NIL);
	if (negate)
	{
		formula->kinds = lappend_int(formula->kinds, DISKANN_STEP_MULTIPLY);
		formula->operands = lappend(formula->operands, float8_constant(-1));
	}
	return formula;
}

static DiskannStep *
likely_steps(const DiskannFormula *formula)
{
	DiskannStep *steps = palloc_array(DiskannStep, list_length(formula->kinds));

	for (int i = 0; i < list_length(formula->kinds); i++)
	{
		const Const *operand = list_nth(formula->operands, i);

		steps[i] = (DiskannStep){.kind = list_nth_int(formula->kinds, i), .operand = 1};
		if (IsA(operand, Const))
			steps[i].operand = operand->constisnull ? NAN : DatumGetFloat8(operand->constvalue);
	}
	return steps;
}

bool
diskann_may_rise(const DiskannFormula *formula, CoreMetric metric)
{
	return diskann_formula_rises(likely_steps(formula), list_length(formula->kinds), metric);
}

bool
diskann_may_cut_off(const DiskannFormula *condition, CoreMetric metric)
{
	return diskann_formula_is_upper_bound(likely_steps(condition), list_length(condition->kinds),
										  metric);
}
