/*
 * Which way a function of a distance runs, and where a condition on it stops holding.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "search_node/formula.h"

/* The user may compute in numeric, which rounds otherwise. A cutoff errs by this much, upward. */
#define SLACK 1e-12

static double
apply_step(DiskannStep step, double x)
{
	switch (step.kind)
	{
		case DISKANN_STEP_ADD:
			return x + step.operand;
		case DISKANN_STEP_SUBTRACT:
			return x - step.operand;
		case DISKANN_STEP_SUBTRACT_FROM:
			return step.operand - x;
		case DISKANN_STEP_MULTIPLY:
			return x * step.operand;
		case DISKANN_STEP_DIVIDE:
			return x / step.operand;
		case DISKANN_STEP_DIVIDE_INTO:
			return step.operand / x;
		case DISKANN_STEP_POWER:
			return pow(x, step.operand);
		case DISKANN_STEP_EXP:
			return exp(x);
		default:
			elog(ERROR, "unexpected step %d in a function of a distance", step.kind);
	}
}

static int
sign_of(double value)
{
	return (value > 0) - (value < 0);
}

/* 1 if the step rises for all x from low to high, -1 if it falls, and otherwise 0. */
static int
step_direction(DiskannStep step, double low, double high)
{
	if (!isfinite(step.operand))
		return 0;
	switch (step.kind)
	{
		case DISKANN_STEP_SUBTRACT_FROM:
			return -1;
		case DISKANN_STEP_MULTIPLY:
		case DISKANN_STEP_DIVIDE:
			return sign_of(step.operand);
		case DISKANN_STEP_DIVIDE_INTO:
			return low > 0 || high < 0 ? -sign_of(step.operand) : 0;
		case DISKANN_STEP_POWER:
			return low > 0 || (low == 0 && step.operand > 0) ? sign_of(step.operand) : 0;
		default:
			return 1;
	}
}

static double
least_distance(CoreMetric metric)
{
	return metric == CORE_METRIC_INNER_PRODUCT ? -INFINITY : 0;
}

static double
greatest_distance(CoreMetric metric)
{
	return metric == CORE_METRIC_COSINE ? 2 : INFINITY;
}

static int
formula_direction(const DiskannStep *steps, int count, CoreMetric metric)
{
	double at_least = least_distance(metric);
	double at_greatest = greatest_distance(metric);
	int direction = 1;

	for (int i = 0; i < count && direction != 0; i++)
	{
		direction *=
			step_direction(steps[i], Min(at_least, at_greatest), Max(at_least, at_greatest));
		at_least = apply_step(steps[i], at_least);
		at_greatest = apply_step(steps[i], at_greatest);
	}
	return direction;
}

bool
diskann_formula_rises(const DiskannStep *steps, int count, CoreMetric metric)
{
	return formula_direction(steps, count, metric) > 0;
}

bool
diskann_formula_is_upper_bound(const DiskannStep *steps, int count, CoreMetric metric)
{
	return isfinite(steps[count - 1].operand) &&
		   formula_direction(steps, count - 1, metric) ==
			   (steps[count - 1].kind == DISKANN_STEP_AT_MOST ? 1 : -1);
}

static bool
may_hold(const DiskannStep *steps, int count, double distance)
{
	DiskannStep comparison = steps[count - 1];
	double slack = SLACK * fabs(comparison.operand);
	double x = distance;

	for (int i = 0; i < count - 1; i++)
		x = apply_step(steps[i], x);
	return comparison.kind == DISKANN_STEP_AT_MOST ? x <= comparison.operand + slack
												   : x >= comparison.operand - slack;
}

/* By bisection, since the formula's inverse would round differently than the formula does. */
bool
diskann_formula_cutoff(const DiskannStep *steps, int count, CoreMetric metric, double *cutoff)
{
	double holds = Max(least_distance(metric), -FLT_MAX);
	double fails = Min(greatest_distance(metric), FLT_MAX);

	if (!diskann_formula_is_upper_bound(steps, count, metric) || may_hold(steps, count, fails))
		return false;

	while (fails - holds > FLT_EPSILON * fabs(fails) + FLT_MIN)
	{
		double middle = (holds + fails) / 2;

		if (may_hold(steps, count, middle))
			holds = middle;
		else
			fails = middle;
	}
	*cutoff = fails + SLACK * fabs(fails);
	return true;
}
