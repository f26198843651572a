#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "parser/parsetree.h"
#include "utils/catcache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "planner/sort_key.h"

const char diskann_not_by_distance[] =
	"The first sort key is not a strictly monotone function of the distance.";

/* Distances */

int
diskann_metric_of(const Expr *expression, Oid access_method)
{
	CatCList *uses;
	int metric = 0;

	if (!IsA(expression, OpExpr) || ((OpExpr *) expression)->opresulttype != FLOAT8OID)
		return 0;
	uses = SearchSysCacheList1(AMOPOPID, ObjectIdGetDatum(((OpExpr *) expression)->opno));
	for (int i = 0; i < uses->n_members; i++)
	{
		Form_pg_amop use = (Form_pg_amop) GETSTRUCT(&uses->members[i]->tuple);

		if (use->amopmethod == access_method && use->amoppurpose == AMOP_ORDER)
			metric = use->amopstrategy;
	}
	ReleaseSysCacheList(uses);
	return metric;
}

static bool
is_column_of_union(PlannerInfo *root, const Expr *expression)
{
	const RangeTblEntry *entry;

	if (!IsA(expression, Var) || ((Var *) expression)->vartype != FLOAT8OID)
		return false;
	entry = planner_rt_fetch(((Var *) expression)->varno, root);
	return entry->rtekind == RTE_SUBQUERY && entry->inh;
}

typedef struct DistanceFinder
{
	PlannerInfo *root;
	Oid access_method;
} DistanceFinder;

static bool
contains_distance(Node *node, DistanceFinder *finder)
{
	if (node == NULL)
		return false;
	return diskann_metric_of((Expr *) node, finder->access_method) != 0 ||
		   is_column_of_union(finder->root, (Expr *) node) ||
		   expression_tree_walker(node, contains_distance, finder);
}

bool
diskann_orders_by_distance(PlannerInfo *root, Oid access_method)
{
	DistanceFinder finder = {root, access_method};
	ListCell *cell;

	foreach(cell, root->processed_tlist)
	{
		TargetEntry *target = lfirst(cell);

		if (target->ressortgroupref != 0 && contains_distance((Node *) target->expr, &finder))
			return true;
	}
	return false;
}

const char *
diskann_take_distance(DiskannSearch *search, PlannerInfo *root, Expr *value)
{
	if (search->distance != NULL)
		return equal(value, search->distance) ? NULL : diskann_not_by_distance;

	/* The branches of a union may differ in their metrics, so take the widest range. */
	search->options.metric = is_column_of_union(root, value)
								 ? CORE_METRIC_INNER_PRODUCT
								 : diskann_metric_of(value, search->access_method);
	if (search->options.metric == 0)
		return diskann_not_by_distance;
	if (contain_volatile_functions((Node *) value))
		return "The query vector is volatile. A scalar subquery computes it just once.";
	search->distance = value;
	return NULL;
}

/* Sort keys */

/* False unless the clause sorts float8 or numeric values, in their usual order or its reverse. */
static bool
read_sort_key(SortGroupClause *clause, List *targets, DiskannSortKey *key)
{
	Expr *expression = (Expr *) get_sortgroupclause_expr(clause, targets);
	Oid type = exprType((Node *) expression);
	const TypeCacheEntry *operators;

	if (type != FLOAT8OID && type != NUMERICOID && type != INT8OID)
		return false;
	operators = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	key->clause = clause;
	key->expression = expression;
	key->value = diskann_split_formula(expression, &key->formula);
	key->is_descending = clause->sortop == operators->gt_opr;
	return key->is_descending || clause->sortop == operators->lt_opr;
}

bool
diskann_read_first_key(PlannerInfo *root, List *clauses, List *ignored, DiskannSortKey *key)
{
	ListCell *cell;

	foreach(cell, clauses)
	{
		SortGroupClause *clause = lfirst(cell);

		if (get_sortgroupref_clause_noerr(clause->tleSortGroupRef, ignored) == NULL &&
			(lnext(clauses, cell) == NULL ||
			 make_pathkeys_for_sortclauses(root, list_make1(clause), root->processed_tlist) != NIL))
			return read_sort_key(clause, root->processed_tlist, key);
	}
	return false;
}

const char *
diskann_take_order(DiskannSearch *search, const DiskannFormula *inner, const DiskannFormula *outer,
				   bool is_descending, bool nulls_first)
{
	DiskannFormula *order = diskann_compose(inner, outer, is_descending);

	if (!diskann_may_rise(order, search->options.metric))
		return "The first sort key does not put nearer rows first, over the metric's whole range.";
	if (order->kinds != NIL)
		search->orders = lappend(search->orders, order);

	/* NaN is greater than every number, and every step keeps it NaN. */
	search->options.nans_first |= is_descending;
	search->options.nulls_first |= nulls_first;
	return NULL;
}

const char *
diskann_take_key(DiskannSearch *search, PlannerInfo *root, const DiskannSortKey *key)
{
	const char *obstacle = diskann_take_distance(search, root, key->value);

	return obstacle ? obstacle
					: diskann_take_order(search, &key->formula, NULL, key->is_descending,
										 key->clause->nulls_first);
}
