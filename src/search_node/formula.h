/*
 * Functions of a distance, such as 1 - d / 2, as the steps that compute them.
 *
 * Each step does in double precision what the user's operator does, so rounding can make ties but
 * never reverses an order. No step raises an error, and none is the user's code.
 */
#ifndef PGDISK_FORMULA_H
#define PGDISK_FORMULA_H

#include "api/core.h"

/* x is the value so far, and c the step's operand. */
typedef enum DiskannStepKind
{
	DISKANN_STEP_ADD,           /* x + c */
	DISKANN_STEP_SUBTRACT,      /* x - c */
	DISKANN_STEP_SUBTRACT_FROM, /* c - x */
	DISKANN_STEP_MULTIPLY,      /* x * c */
	DISKANN_STEP_DIVIDE,        /* x / c */
	DISKANN_STEP_DIVIDE_INTO,   /* c / x */
	DISKANN_STEP_POWER,         /* x ^ c */
	DISKANN_STEP_EXP,           /* exp(x) */

	/* Only as the last step, which makes the formula a condition. */
	DISKANN_STEP_AT_MOST, /* x < c, or x <= c */
	DISKANN_STEP_AT_LEAST /* x > c, or x >= c */
} DiskannStepKind;

typedef struct DiskannStep
{
	DiskannStepKind kind;
	double operand;
} DiskannStep;

/* Whether the formula rises strictly with the distance, over all of the metric's range. */
extern bool diskann_formula_rises(const DiskannStep *steps, int count, CoreMetric metric);

/* For a condition. Whether it can only turn from true to false as the distance grows. */
extern bool diskann_formula_is_upper_bound(const DiskannStep *steps, int count, CoreMetric metric);

/* For a condition. True if it holds for no distance that is a number above *cutoff. */
extern bool diskann_formula_cutoff(const DiskannStep *steps, int count, CoreMetric metric,
								   double *cutoff);

#endif
