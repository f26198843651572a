/*
 * Recognises functions of one value that may be monotone in it, for orders and cutoffs alike.
 */
#ifndef PGDISK_MONOTONE_H
#define PGDISK_MONOTONE_H

#include "nodes/primnodes.h"

#include "search_node/formula.h"

typedef struct DiskannFormula
{
	List *kinds;    /* DiskannStepKinds, the innermost first */
	List *operands; /* expressions of type float8 that are the same for every row */
} DiskannFormula;

/* Takes every step that it can off the expression, and returns the value that they apply to. */
extern Expr *diskann_split_formula(Expr *expression, DiskannFormula *formula);

/* The same for a comparison with a threshold. NULL if the clause is none. */
extern Expr *diskann_split_condition(Expr *clause, DiskannFormula *formula);

/* `inner`, then `outer` if it is not NULL, and then a change of sign if `negate` is set. */
extern DiskannFormula *diskann_compose(const DiskannFormula *inner, const DiskannFormula *outer,
									   bool negate);

/* These take a parameter to be positive. The search node checks again when it has the value. */
extern bool diskann_may_rise(const DiskannFormula *formula, CoreMetric metric);
extern bool diskann_may_cut_off(const DiskannFormula *condition, CoreMetric metric);

#endif
