/*
 * The shapes of query that need only the nearest rows.
 *
 * For each, some first part of the rows in order of distance gives the same answer as all of them.
 * The search node supplies that part, and the query's own windows, aggregates and sorts run on it.
 * A function here returns the obstacle if there is one, and otherwise NULL.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "planner/shape.h"
#include "server/settings.h"

static const char not_by_distance[] =
	"The first sort key is not a strictly monotone function of the distance.";
static const char needs_every_row[] =
	"An aggregate, a window function or DISTINCT needs all of the rows.";

/* One item of an ORDER BY: a formula of some value. */
typedef struct SortKey
{
	SortGroupClause *clause;
	Expr *expression;
	Expr *value;
	DiskannFormula formula;
	bool is_descending;
} SortKey;

/* Distances */

/* The metric that the expression is a distance in, or 0. */
static int
metric_of(const Expr *expression, Oid access_method)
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
	return metric_of((Expr *) node, finder->access_method) != 0 ||
		   is_column_of_union(finder->root, (Expr *) node) ||
		   expression_tree_walker(node, contains_distance, finder);
}

static bool
orders_by_distance(PlannerInfo *root, Oid access_method)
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

static const char *
take_distance(DiskannSearch *search, PlannerInfo *root, Expr *value)
{
	if (search->distance != NULL)
		return equal(value, search->distance) ? NULL : not_by_distance;

	/* The branches of a union may differ in their metrics, so take the widest range. */
	search->options.metric = is_column_of_union(root, value)
								 ? CORE_METRIC_INNER_PRODUCT
								 : metric_of(value, search->access_method);
	if (search->options.metric == 0)
		return not_by_distance;
	if (contain_volatile_functions((Node *) value))
		return "The query vector is volatile. A scalar subquery computes it just once.";
	search->distance = value;
	return NULL;
}

/* Sort keys */

/* False unless the clause sorts float8 or numeric values, in their usual order or its reverse. */
static bool
read_sort_key(SortGroupClause *clause, List *targets, SortKey *key)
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

/* Passes over the keys that a condition makes constant, and those among `ignored`. */
static bool
read_first_key(PlannerInfo *root, List *clauses, List *ignored, SortKey *key)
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

/* Requires that the rows nearest by distance come first by `outer` of `inner` of the distance. */
static const char *
take_order(DiskannSearch *search, const DiskannFormula *inner, const DiskannFormula *outer,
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

static const char *
take_key(DiskannSearch *search, PlannerInfo *root, const SortKey *key)
{
	const char *obstacle = take_distance(search, root, key->value);

	return obstacle ? obstacle
					: take_order(search, &key->formula, NULL, key->is_descending,
								 key->clause->nulls_first);
}

/* Who reads the rows */

static bool
has_count(const Query *query)
{
	const Node *count = query->limitCount;

	return count != NULL && !(IsA(count, Const) && ((Const *) count)->constisnull);
}

static bool
has_offset(const Query *query)
{
	const Const *offset = (Const *) query->limitOffset;

	return offset != NULL &&
		   !(IsA(offset, Const) && (offset->constisnull || DatumGetInt64(offset->constvalue) == 0));
}

static bool
has_aggregation(const Query *query)
{
	return query->hasAggs || query->groupClause != NIL || query->groupingSets != NIL ||
		   query->havingQual != NULL;
}

/* The Limit evaluates its count and offset, and so does the search node. */
static bool
can_evaluate_twice(Node *expression)
{
	return !contain_volatile_functions(expression) && !contain_subplans(expression);
}

/* The query that has this one in its FROM, if it has a LIMIT that may save it reading all rows. */
static PlannerInfo *
limited_outer_query(PlannerInfo *root)
{
	PlannerInfo *outer = root->parent_root;

	/* Other subqueries are planned before the outer query's tables are. */
	if (outer == NULL || outer->all_baserels == NULL || has_offset(root->parse) ||
		root->parse->rowMarks != NIL)
		return NULL;
	if (!has_count(outer->parse) || has_aggregation(outer->parse) || outer->parse->hasWindowFuncs ||
		outer->parse->rowMarks != NIL || !can_evaluate_twice(outer->parse->limitCount) ||
		!can_evaluate_twice(outer->parse->limitOffset))
		return NULL;
	return outer;
}

static void
take_limit(DiskannSearch *search, const PlannerInfo *root)
{
	search->reader = DISKANN_READ_BY_LIMIT;
	search->count = root->parse->limitCount;
	search->offset = root->parse->limitOffset;
	search->options.with_ties |=
		root->parse->limitOption == LIMIT_OPTION_WITH_TIES || list_length(root->sort_pathkeys) > 1;
}

static const char *
take_reader(DiskannSearch *search, PlannerInfo *root)
{
	const Query *query = root->parse;

	if (has_count(query))
	{
		/* At the top level, search_path.c can have a volatile value computed once for both nodes.
		 */
		if (contain_subplans(query->limitCount) || contain_subplans(query->limitOffset) ||
			(root->parent_root != NULL && (contain_volatile_functions(query->limitCount) ||
										   contain_volatile_functions(query->limitOffset))))
			return "The LIMIT or OFFSET of a subquery is volatile, or is a correlated subquery.";
		take_limit(search, root);
	}
	else if (limited_outer_query(root) != NULL)
		search->reader = DISKANN_READ_BY_OUTER_LIMIT;
	else if (diskann_stream_cursors && root->parent_root == NULL && root->tuple_fraction > 0)
		search->reader = DISKANN_READ_BY_CURSOR;
	else
		return "The query has no LIMIT, and so must find every row.";
	return NULL;
}

/* ORDER BY distance */

static const char *
recognize_order(DiskannSearch *search, PlannerInfo *root)
{
	SortKey key;
	const char *obstacle;

	if (root->sort_pathkeys == NIL || !read_first_key(root, root->parse->sortClause, NIL, &key))
		return not_by_distance;
	if ((obstacle = take_key(search, root, &key)) != NULL)
		return obstacle;

	/* The server gives DISTINCT the keys of the ORDER BY first. */
	if (root->parse->distinctClause != NIL &&
		(root->distinct_pathkeys == NIL ||
		 linitial(root->distinct_pathkeys) != linitial(root->sort_pathkeys)))
		return needs_every_row;
	search->node_keys = root->sort_pathkeys;
	return take_reader(search, root);
}

/* Windows in order of distance */

static bool
is_rank(const Expr *expression)
{
	Oid function = IsA(expression, WindowFunc) ? ((WindowFunc *) expression)->winfnoid : InvalidOid;

	return function == F_ROW_NUMBER || function == F_RANK_ || function == F_DENSE_RANK_;
}

/* Whether its value for a row depends only on earlier rows, and perhaps on the row's ties. */
static bool
looks_only_back(const WindowFunc *function, const WindowClause *window)
{
	if (is_rank((Expr *) function) || function->winfnoid == F_LAG_ANYELEMENT)
		return true;
	return (function->winagg || function->winfnoid == F_FIRST_VALUE) &&
		   (window->frameOptions & FRAMEOPTION_END_CURRENT_ROW) != 0;
}

static const char *
recognize_windows(DiskannSearch *search, PlannerInfo *root)
{
	Query *query = root->parse;
	WindowFuncLists *functions =
		find_window_functions((Node *) root->processed_tlist, list_length(query->windowClause));
	SortKey first = {0};
	SortKey key;
	ListCell *cell;
	const char *obstacle;

	foreach(cell, query->windowClause)
	{
		WindowClause *window = lfirst(cell);
		ListCell *function;

		foreach(function, functions->windowFuncs[window->winref])
		{
			if (window->partitionClause != NIL || !looks_only_back(lfirst(function), window) ||
				!read_first_key(root, window->orderClause, NIL, &key) ||
				(first.clause != NULL && !equal(first.clause, key.clause)))
				return needs_every_row;
			first = key;
			search->options.with_ties |=
				!is_rank(lfirst(function)) || list_length(window->orderClause) > 1;
		}
	}
	if (first.clause == NULL || root->window_pathkeys == NIL || query->distinctClause != NIL)
		return needs_every_row;
	if ((obstacle = take_key(search, root, &first)) != NULL)
		return obstacle;

	/* A rank never falls along its window. */
	if (root->sort_pathkeys != NIL &&
		linitial(root->sort_pathkeys) != linitial(root->window_pathkeys) &&
		!(read_first_key(root, query->sortClause, NIL, &key) && is_rank(key.expression) &&
		  !key.is_descending))
		return not_by_distance;
	search->node_keys = root->window_pathkeys;
	return take_reader(search, root);
}

/* The best row of each group */

/*
 * `outer` orders the groups, by a function of `inner` of the distance of each one's best row. The
 * node collects rows until it has met enough groups.
 */
static const char *
take_groups(DiskannSearch *search, PlannerInfo *limited, const SortKey *outer,
			const DiskannFormula *inner, List *group_clauses)
{
	if (group_clauses == NIL || !grouping_is_hashable(group_clauses) ||
		limited->parse->hasTargetSRFs)
		return needs_every_row;

	/* The node sees ties in its own key, but the outer function's rounding might make more. */
	take_limit(search, limited);
	if (search->options.with_ties && outer->formula.kinds != NIL)
		return "A function of each group's best distance is followed by another sort key.";
	search->options.with_ties = true;
	search->group_clauses = group_clauses;
	return take_order(search, inner, &outer->formula, outer->is_descending,
					  outer->clause->nulls_first);
}

static bool
contains_other_aggregate(Node *node, Aggref *aggregate)
{
	if (node == NULL)
		return false;
	if (IsA(node, Aggref))
		return !equal(node, aggregate);
	return expression_tree_walker(node, contains_other_aggregate, aggregate);
}

/* GROUP BY document ORDER BY min(distance) LIMIT k */
static const char *
recognize_groups(DiskannSearch *search, PlannerInfo *root)
{
	Query *query = root->parse;
	SortKey key;
	Aggref *best;
	DiskannFormula inner;
	bool is_max;
	const char *obstacle;

	if (query->groupingSets != NIL || root->hasHavingQual || query->hasWindowFuncs ||
		query->distinctClause != NIL || !read_first_key(root, query->sortClause, NIL, &key) ||
		!IsA(key.value, Aggref))
		return needs_every_row;
	best = (Aggref *) key.value;
	is_max = best->aggfnoid == F_MAX_FLOAT8;
	if ((!is_max && best->aggfnoid != F_MIN_FLOAT8) || best->aggfilter != NULL ||
		best->aggorder != NIL || best->aggdistinct != NIL ||
		contains_other_aggregate((Node *) root->processed_tlist, best))
		return needs_every_row;
	if (!has_count(query) || !can_evaluate_twice(query->limitCount) ||
		!can_evaluate_twice(query->limitOffset))
		return "The query has no LIMIT, or a volatile one.";

	search->group_key = linitial_node(TargetEntry, best->args)->expr;
	if ((obstacle =
			 take_distance(search, root, diskann_split_formula(search->group_key, &inner))) ||
		(obstacle = take_order(search, &inner, NULL, is_max, false)))
		return obstacle;
	search->node_keys = build_expression_pathkey(
		root, search->group_key, is_max ? get_commutator(Float8LessOperator) : Float8LessOperator,
		NULL, true);
	return take_groups(search, root, &key, &inner, root->processed_groupClause);
}

/* SELECT FROM (SELECT DISTINCT ON (document) ... ORDER BY document, distance) ORDER BY distance */
static const char *
recognize_first_of_groups(DiskannSearch *search, PlannerInfo *root)
{
	Query *query = root->parse;
	PlannerInfo *outer = limited_outer_query(root);
	int subquery;
	SortKey inner_key;
	SortKey outer_key;
	const TargetEntry *column;
	const char *obstacle;

	if (outer == NULL || query->limitCount != NULL || query->hasTargetSRFs ||
		outer->parse->distinctClause != NIL ||
		!bms_get_singleton_member(outer->all_baserels, &subquery) ||
		planner_rt_fetch(subquery, outer)->inh ||
		find_base_rel(outer, subquery)->baserestrictinfo != NIL || root->distinct_pathkeys == NIL ||
		!read_first_key(root, query->sortClause, query->distinctClause, &inner_key) ||
		!read_first_key(outer, outer->parse->sortClause, NIL, &outer_key) ||
		!IsA(outer_key.value, Var))
		return needs_every_row;
	column = get_tle_by_resno(query->targetList, ((Var *) outer_key.value)->varattno);
	if (column == NULL || !equal(column->expr, inner_key.expression))
		return needs_every_row;

	if ((obstacle = take_key(search, root, &inner_key)) != NULL)
		return obstacle;
	search->node_keys =
		make_pathkeys_for_sortclauses(root, list_make1(inner_key.clause), root->processed_tlist);
	return take_groups(search, outer, &outer_key, &inner_key.formula,
					   root->processed_distinctClause);
}

static const char *
recognize_shape(DiskannSearch *search, PlannerInfo *root)
{
	const Query *query = root->parse;
	SortKey key;

	if (!enable_indexscan)
		return "enable_indexscan is off.";
	if (has_aggregation(query) || root->hasHavingQual)
		return recognize_groups(search, root);
	if (query->hasWindowFuncs)
		return recognize_windows(search, root);
	if (query->hasDistinctOn && !has_count(query) &&
		read_first_key(root, query->sortClause, query->distinctClause, &key) &&
		metric_of(key.value, search->access_method) != 0)
		return recognize_first_of_groups(search, root);
	return recognize_order(search, root);
}

/* min(distance) is planned as ORDER BY distance LIMIT 1, but an aggregate has to be exact. */
static bool
stands_for_aggregate(const PlannerInfo *root)
{
	const TargetEntry *target;

	if (root->parent_root == NULL || !root->parent_root->parse->hasAggs ||
		list_length(root->processed_tlist) != 1)
		return false;
	target = linitial(root->processed_tlist);
	return target->resname != NULL && strcmp(target->resname, "agg_target") == 0;
}

DiskannSearch *
diskann_recognize_search(PlannerInfo *root, Oid access_method)
{
	DiskannSearch *search = diskann_search_of(root);
	List *keys;

	if (search != NULL || root->query_pathkeys == NIL || stands_for_aggregate(root) ||
		!orders_by_distance(root, access_method))
		return search;

	search = diskann_create_search(root);
	search->access_method = access_method;
	search->obstacle = recognize_shape(search, root);
	if (search->obstacle != NULL)
		return search;

	search->is_plain_order = search->orders == NIL && !search->options.nulls_first;
	keys = search->is_plain_order
			   ? search->node_keys
			   : build_expression_pathkey(root, search->distance, Float8LessOperator, NULL, true);
	if (search->node_keys == NIL || EC_MUST_BE_REDUNDANT(linitial_node(PathKey, keys)->pk_eclass))
		search->obstacle = "A condition makes the distance the same for every row.";
	else
		search->scan_keys = list_make1(copyObject(linitial_node(PathKey, keys)));
	return search;
}
