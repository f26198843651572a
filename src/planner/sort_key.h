/*
 * Reading an ORDER BY as an order by distance.
 *
 * A diskann_take_ function records what it reads in the search. It returns the obstacle if there is
 * one, and otherwise NULL.
 */
#ifndef PGDISK_SORT_KEY_H
#define PGDISK_SORT_KEY_H

#include "planner/search.h"

/* One item of an ORDER BY: a formula of some value. */
typedef struct DiskannSortKey
{
	SortGroupClause *clause;
	Expr *expression;
	Expr *value;
	DiskannFormula formula;
	bool is_descending;
} DiskannSortKey;

extern const char diskann_not_by_distance[];

/* The metric that the expression is a distance in, or 0. */
extern int diskann_metric_of(const Expr *expression, Oid access_method);

extern bool diskann_orders_by_distance(PlannerInfo *root, Oid access_method);

extern const char *diskann_take_distance(DiskannSearch *search, PlannerInfo *root, Expr *value);

/* Passes over the keys that a condition makes constant, and those among `ignored`. */
extern bool diskann_read_first_key(PlannerInfo *root, List *clauses, List *ignored,
								   DiskannSortKey *key);

/* Requires that the rows nearest by distance come first by `outer` of `inner` of the distance. */
extern const char *diskann_take_order(DiskannSearch *search, const DiskannFormula *inner,
									  const DiskannFormula *outer, bool is_descending,
									  bool nulls_first);

extern const char *diskann_take_key(DiskannSearch *search, PlannerInfo *root,
									const DiskannSortKey *key);

#endif
