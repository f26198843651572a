/*
 * The shapes of query that need only the nearest rows.
 *
 * For each, some first part of the rows in order of distance gives the same answer as all of them.
 * The search node supplies that part, and the query's own windows, aggregates and sorts run on it.
 * A function here returns the obstacle if there is one, and otherwise NULL.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_operator.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "planner/reader.h"
#include "planner/shape.h"
#include "planner/sort_key.h"
#include "server/settings.h"

static const char needs_every_row[] =
	"An aggregate, a window function or DISTINCT needs all of the rows.";

/* ORDER BY distance */

static const char *
recognize_order(DiskannSearch *search, PlannerInfo *root)
{
	DiskannSortKey key;
	const char *obstacle;

	if (root->sort_pathkeys == NIL ||
		!diskann_read_first_key(root, root->parse->sortClause, NIL, &key))
		return diskann_not_by_distance;
	obstacle = diskann_take_key(search, root, &key);
	if (obstacle != NULL)
		return obstacle;

	/* The server gives DISTINCT the keys of the ORDER BY first. */
	if (root->parse->distinctClause != NIL &&
		(root->distinct_pathkeys == NIL ||
		 linitial(root->distinct_pathkeys) != linitial(root->sort_pathkeys)))
		return needs_every_row;
	search->node_keys = root->sort_pathkeys;
	return diskann_take_reader(search, root);
}

/* An outer ORDER BY and LIMIT */

typedef struct OuterOrder
{
	PlannerInfo *root;
	DiskannSortKey key;
	Expr *column; /* of the subquery, that the key is a formula of */
} OuterOrder;

/* False unless the outer query does nothing with the subquery's rows but sort and limit them. */
static bool
read_outer_order(PlannerInfo *root, OuterOrder *order)
{
	PlannerInfo *outer = diskann_limited_outer_query(root);
	const TargetEntry *column;
	int subquery;

	if (outer == NULL || root->parse->limitCount != NULL || root->parse->hasTargetSRFs ||
		outer->parse->hasTargetSRFs || outer->parse->distinctClause != NIL ||
		!bms_get_singleton_member(outer->all_baserels, &subquery) ||
		planner_rt_fetch(subquery, outer)->inh ||
		find_base_rel(outer, subquery)->baserestrictinfo != NIL ||
		!diskann_read_first_key(outer, outer->parse->sortClause, NIL, &order->key) ||
		!IsA(order->key.value, Var))
		return false;
	column = get_tle_by_resno(root->parse->targetList, ((Var *) order->key.value)->varattno);
	order->root = outer;
	order->column = column != NULL ? column->expr : NULL;
	return column != NULL;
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

/* Whether the key, which is a formula of `value`, never falls along a window. */
static bool
is_rising_rank(const DiskannSortKey *key, const Expr *value)
{
	return is_rank(value) && key->formula.kinds == NIL && !key->is_descending;
}

/* row_number() OVER () may count the rows in any order, and so in that of the ORDER BY. */
static bool
only_numbers_rows(const PlannerInfo *root, const WindowFuncLists *functions)
{
	ListCell *cell;

	foreach(cell, root->parse->windowClause)
	{
		WindowClause *window = lfirst(cell);
		ListCell *function;

		foreach(function, functions->windowFuncs[window->winref])
		{
			if (window->partitionClause != NIL || window->orderClause != NIL ||
				!is_rank(lfirst(function)))
				return false;
		}
	}
	return root->parse->distinctClause == NIL;
}

/* False unless every window has the same first key, and looks only back. */
static bool
read_window_key(DiskannSearch *search, PlannerInfo *root, const WindowFuncLists *functions,
				DiskannSortKey *first)
{
	ListCell *cell;

	first->clause = NULL;
	foreach(cell, root->parse->windowClause)
	{
		WindowClause *window = lfirst(cell);
		ListCell *function;
		DiskannSortKey key;

		foreach(function, functions->windowFuncs[window->winref])
		{
			if (window->partitionClause != NIL || !looks_only_back(lfirst(function), window) ||
				!diskann_read_first_key(root, window->orderClause, NIL, &key) ||
				(first->clause != NULL && !equal(first->clause, key.clause)))
				return false;
			*first = key;
			search->options.with_ties |=
				!is_rank(lfirst(function)) || list_length(window->orderClause) > 1;
		}
	}
	return first->clause != NULL;
}

static const char *
recognize_windows(DiskannSearch *search, PlannerInfo *root)
{
	Query *query = root->parse;
	WindowFuncLists *functions =
		find_window_functions((Node *) root->processed_tlist, list_length(query->windowClause));
	DiskannSortKey key;
	OuterOrder outer;
	const char *obstacle;

	if (only_numbers_rows(root, functions))
		return recognize_order(search, root);
	if (!read_window_key(search, root, functions, &key) || root->window_pathkeys == NIL ||
		query->distinctClause != NIL)
		return needs_every_row;
	obstacle = diskann_take_key(search, root, &key);
	if (obstacle != NULL)
		return obstacle;
	search->node_keys = root->window_pathkeys;

	if (read_outer_order(root, &outer) && is_rising_rank(&outer.key, outer.column))
	{
		diskann_take_limit(search, outer.root);
		return NULL;
	}
	if (root->sort_pathkeys != NIL &&
		linitial(root->sort_pathkeys) != linitial(root->window_pathkeys) &&
		!(diskann_read_first_key(root, query->sortClause, NIL, &key) &&
		  is_rising_rank(&key, key.value)))
		return diskann_not_by_distance;
	return diskann_take_reader(search, root);
}

/* The best row of each group */

/*
 * `outer` orders the groups, by a function of `inner` of the distance of each one's best row. The
 * node collects rows until it has met enough groups.
 */
static const char *
take_groups(DiskannSearch *search, PlannerInfo *limited, const DiskannSortKey *outer,
			const DiskannFormula *inner, List *group_clauses)
{
	if (group_clauses == NIL || !grouping_is_hashable(group_clauses) ||
		limited->parse->hasTargetSRFs)
		return needs_every_row;

	/* The node sees ties in its own key, but the outer function's rounding might make more. */
	diskann_take_limit(search, limited);
	if (search->options.with_ties && outer->formula.kinds != NIL)
		return "A function of each group's best distance is followed by another sort key.";
	search->options.with_ties = true;
	search->group_clauses = group_clauses;
	return diskann_take_order(search, inner, &outer->formula, outer->is_descending,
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
	DiskannSortKey key;
	Aggref *best;
	DiskannFormula inner;
	bool is_max;
	const char *obstacle;

	if (query->groupingSets != NIL || root->hasHavingQual || query->hasWindowFuncs ||
		query->distinctClause != NIL ||
		!diskann_read_first_key(root, query->sortClause, NIL, &key) || !IsA(key.value, Aggref))
		return needs_every_row;
	best = (Aggref *) key.value;
	is_max = best->aggfnoid == F_MAX_FLOAT8;
	if ((!is_max && best->aggfnoid != F_MIN_FLOAT8) || best->aggfilter != NULL ||
		best->aggorder != NIL || best->aggdistinct != NIL ||
		contains_other_aggregate((Node *) root->processed_tlist, best))
		return needs_every_row;
	if (!diskann_has_count(query) || !diskann_can_evaluate_twice(query->limitCount) ||
		!diskann_can_evaluate_twice(query->limitOffset))
		return "The query has no LIMIT, or a volatile one.";

	search->group_key = linitial_node(TargetEntry, best->args)->expr;
	obstacle =
		diskann_take_distance(search, root, diskann_split_formula(search->group_key, &inner));
	if (obstacle == NULL)
		obstacle = diskann_take_order(search, &inner, NULL, is_max, false);
	if (obstacle != NULL)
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
	DiskannSortKey key;
	OuterOrder outer;
	const char *obstacle;

	if (root->distinct_pathkeys == NIL || !read_outer_order(root, &outer) ||
		!diskann_read_first_key(root, query->sortClause, query->distinctClause, &key) ||
		!equal(outer.column, key.expression))
		return needs_every_row;

	obstacle = diskann_take_key(search, root, &key);
	if (obstacle != NULL)
		return obstacle;
	search->node_keys =
		make_pathkeys_for_sortclauses(root, list_make1(key.clause), root->processed_tlist);
	return take_groups(search, outer.root, &outer.key, &key.formula,
					   root->processed_distinctClause);
}

static const char *
recognize_shape(DiskannSearch *search, PlannerInfo *root)
{
	const Query *query = root->parse;
	DiskannSortKey key;

	if (!enable_indexscan)
		return "enable_indexscan is off.";
	if (diskann_wants_exact_results())
		return "diskann.target_recall is 1.";
	if (diskann_has_aggregation(query) || root->hasHavingQual)
		return recognize_groups(search, root);
	if (query->hasWindowFuncs)
		return recognize_windows(search, root);
	if (query->hasDistinctOn && !diskann_has_count(query) &&
		diskann_read_first_key(root, query->sortClause, query->distinctClause, &key) &&
		diskann_metric_of(key.value, search->access_method) != 0)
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
		!diskann_orders_by_distance(root, access_method))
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
