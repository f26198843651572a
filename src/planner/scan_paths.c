/*
 * Adds search scans to the tables' paths, where the server carries them through appends and joins.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/appendinfo.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "utils/lsyscache.h"

#include "planner/cost.h"
#include "planner/filter_paths.h"
#include "planner/key_clauses.h"
#include "planner/one_row.h"
#include "planner/scan_paths.h"
#include "server/compat.h"

/* Matching indexes */

static OpExpr *
with_arguments_swapped(const OpExpr *call)
{
	OpExpr *swapped = makeNode(OpExpr);

	*swapped = *call;
	swapped->args = list_make2(lsecond(call->args), linitial(call->args));
	return swapped;
}

static Expr *
distance_for(PlannerInfo *root, const DiskannSearch *search, RelOptInfo *table)
{
	if (table->top_parent == NULL)
		return search->distance;
	return (Expr *) adjust_appendrel_attrs_multilevel(root, (Node *) search->distance, table,
													  table->top_parent);
}

/* The distance with the indexed value first, or NULL. Every ordering operator is commutative. */
static OpExpr *
match_index(Expr *distance, IndexOptInfo *index)
{
	OpExpr *call = (OpExpr *) distance;
	int position = diskann_vector_position(index);

	if (!diskann_is_our_index(index) || (index->indpred != NIL && !index->predOK) ||
		!IsA(distance, OpExpr) ||
		!OidIsValid(get_op_opfamily_sortfamily(call->opno, index->opfamily[position])))
		return NULL;
	if (match_index_to_operand(linitial(call->args), position, index))
		return call;
	return match_index_to_operand(lsecond(call->args), position, index)
			   ? with_arguments_swapped(call)
			   : NULL;
}

/* An index, and how a scan of it would choose its graphs. */
typedef struct IndexChoice
{
	IndexOptInfo *index;
	List *key_clauses;
	Relids key_source; /* a relation of one row that they refer to, if the vector refers to none */
} IndexChoice;

/* Whether an inner join can begin with the relation's one row. */
static bool
can_supply_keys(PlannerInfo *root, RelOptInfo *rel)
{
	ListCell *cell;

	foreach(cell, root->join_info_list)
	{
		const SpecialJoinInfo *join = lfirst(cell);

		if (bms_overlap(rel->relids, join->syn_righthand))
			return false;
	}
	return rel->lateral_relids == NULL && diskann_has_one_row(root, rel);
}

static IndexChoice
with_keys(PlannerInfo *root, IndexOptInfo *index, const OpExpr *order)
{
	Relids vector_source = pull_varnos(root, lsecond(order->args));
	IndexChoice choice = {index, diskann_find_key_clauses(root, index, vector_source), NULL};

	if (diskann_vector_position(index) == 0 || vector_source != NULL ||
		index->rel->top_parent != NULL)
		return choice;
	for (int relid = -1;
		 choice.key_clauses == NIL && (relid = bms_next_member(root->all_baserels, relid)) >= 0;)
	{
		if (relid == index->rel->relid || !can_supply_keys(root, root->simple_rel_array[relid]))
			continue;
		choice.key_clauses = diskann_find_key_clauses(root, index, bms_make_singleton(relid));
		if (choice.key_clauses != NIL)
			choice.key_source = bms_make_singleton(relid);
	}
	return choice;
}

/*
 * The index that holds the fewest rows that will fail, being partial or having the query's keys.
 * One whose keys are not named has no graph to offer, and comes last.
 */
static IndexChoice
choose_index(PlannerInfo *root, RelOptInfo *table, Expr *distance)
{
	IndexChoice best = {0};
	double best_rows = 0;
	ListCell *cell;

	foreach(cell, table->indexlist)
	{
		IndexOptInfo *index = lfirst(cell);
		OpExpr *order = match_index(distance, index);
		IndexChoice choice;
		double rows;

		if (order == NULL)
			continue;
		choice = with_keys(root, index, order);
		rows = diskann_rows_of_keys(root, index, choice.key_clauses);
		if (choice.key_clauses == NIL && diskann_vector_position(index) > 0)
			rows += table->tuples + 1;
		if (best.index == NULL || rows < best_rows)
		{
			best = choice;
			best_rows = rows;
		}
	}
	return best;
}

/* Cutoffs */

static DiskannFormula *
as_cutoff(const DiskannSearch *search, const RestrictInfo *clause, Expr *distance)
{
	DiskannFormula formula;
	Expr *value = diskann_split_condition(clause->clause, &formula);

	if (value == NULL || !clause->is_pushed_down ||
		!(equal(value, distance) ||
		  (IsA(distance, OpExpr) && equal(value, with_arguments_swapped((OpExpr *) distance)))) ||
		!diskann_may_cut_off(&formula, search->options.metric))
		return NULL;
	return diskann_compose(&formula, NULL, false);
}

static void
take_cutoffs(DiskannSearch *search, List *clauses)
{
	ListCell *cell;

	foreach(cell, clauses)
	{
		DiskannFormula *cutoff = as_cutoff(search, lfirst(cell), search->distance);

		if (cutoff != NULL)
			search->cutoffs = lappend(search->cutoffs, cutoff);
	}
}

/* The conditions that a scan of the index has to apply, other than cutoffs and keys. */
static List *
filter_clauses(const DiskannSearch *search, const IndexOptInfo *index, Expr *distance,
			   List *key_clauses)
{
	List *clauses = NIL;
	ListCell *cell;

	foreach(cell, index->indrestrictinfo)
	{
		RestrictInfo *clause = lfirst(cell);

		if (!clause->pseudoconstant && as_cutoff(search, clause, distance) == NULL &&
			!is_redundant_with_indexclauses(clause, key_clauses))
			clauses = lappend(clauses, clause);
	}
	return clauses;
}

/* Offering paths */

static Path *
cheapest_plain_path(const RelOptInfo *rel)
{
	ListCell *cell;

	foreach(cell, rel->pathlist)
	{
		if (((Path *) lfirst(cell))->param_info == NULL)
			return lfirst(cell);
	}
	return NULL;
}

/*
 * Makes the path dearer than another for all of its rows, so that it is only ever chosen for its
 * order. Chosen otherwise, its scans would be exact, which the path's costs do not reflect.
 */
static void
offer_for_its_order(RelOptInfo *rel, Path *path)
{
	const Path *rival = cheapest_plain_path(rel);

	if (rival != NULL)
	{
		compat_set_disabled_nodes(path, compat_disabled_nodes(rival));
		path->total_cost =
			Max(path->total_cost,
				rival->total_cost + diskann_cost_of_first_rows(rival, rival->rows) / 10);
	}
	rel->pathlist = lappend(rel->pathlist, path);
}

static IndexPath *
create_search_scan(PlannerInfo *root, const DiskannSearch *search, IndexOptInfo *index,
				   OpExpr *order, List *key_clauses, Relids vector_source)
{
	return create_index_path(root, index, key_clauses, list_make1(order),
							 list_make1_int(diskann_vector_position(index)), search->scan_keys,
							 ForwardScanDirection, false, vector_source, 1, false);
}

/* A partition may be foreign, or have another kind of index. Sorting it would be much slower. */
static void
offer_other_sorted_path(const DiskannSearch *search, RelOptInfo *partition)
{
	Path *sorted = get_cheapest_path_for_pathkeys(
		partition->pathlist, list_copy_head(search->node_keys, 1), NULL, STARTUP_COST, false);
	Size size;

	if (sorted == NULL || !(IsA(sorted, ForeignPath) || IsA(sorted, IndexPath)))
		return;
	size = IsA(sorted, ForeignPath) ? sizeof(ForeignPath) : sizeof(IndexPath);
	sorted = memcpy(palloc(size), sorted, size);
	sorted->pathkeys = list_copy(search->scan_keys);
	partition->pathlist = lappend(partition->pathlist, sorted);
}

/* Another extension may keep some of the table's rows elsewhere, as TimescaleDB does. */
static bool
is_plain_table(const PlannerInfo *root, const RelOptInfo *table)
{
	const Path *path = cheapest_plain_path(table);

	return path != NULL && !IsA(path, CustomPath) && !IsA(path, AppendPath) &&
		   !IsA(path, MergeAppendPath) && table->lateral_relids == NULL &&
		   root->simple_rte_array[table->relid]->tablesample == NULL;
}

static bool
take_vector_source(PlannerInfo *root, DiskannSearch *search, RelOptInfo *table, Relids relids)
{
	int source;

	if (table->top_parent != NULL || !bms_get_singleton_member(relids, &source) ||
		source == table->relid || !diskann_has_one_row(root, root->simple_rel_array[source]))
	{
		search->why_no_scan =
			"The query vector may differ between rows. It must be a constant, a parameter, a scalar "
			"subquery, or come from one joined relation that provably has at most one row.";
		return false;
	}
	search->vector_source = root->simple_rel_array[source];

	/* The table keeps this, so it must not first be made in memory that GEQO will free. */
	get_baserel_parampathinfo(root, table, relids);
	return true;
}

void
diskann_add_search_scan(PlannerInfo *root, DiskannSearch *search, RelOptInfo *table)
{
	Expr *distance = distance_for(root, search, table);
	IndexChoice choice = choose_index(root, table, distance);
	IndexOptInfo *index = choice.index;
	List *key_clauses = choice.key_clauses;
	RelOptInfo *base = table->top_parent != NULL ? table->top_parent : table;
	OpExpr *order;
	Relids source;

	if (index == NULL && table != base && search->is_plain_order)
		offer_other_sorted_path(search, table);
	if (index == NULL || !is_plain_table(root, table) ||
		(search->table != NULL && search->table != base))
		return;

	order = match_index(distance, index);
	source = bms_union(pull_varnos(root, lsecond(order->args)), choice.key_source);
	if (source != NULL && !take_vector_source(root, search, table, source))
		return;

	/* The scan applies its conditions once more, to keep hidden rows from the expression. */
	if (diskann_may_hide_rows(root, index))
	{
		search->options.may_hide_rows = true;
		if (search->reader == DISKANN_READ_BY_OUTER_LIMIT || !diskann_is_repeatable(root, NIL))
		{
			search->why_no_scan = "Under row-level security, an index on an expression needs a "
								  "LIMIT in the same query, and conditions that are not volatile.";
			return;
		}
	}

	if (search->table == NULL)
	{
		take_cutoffs(search, base->baserestrictinfo);
		if (source != NULL)
			take_cutoffs(search, base->joininfo);
	}
	search->table = base;
	search->index = index;
	diskann_price_rival_scans(table, index);
	diskann_add_table_filter(root, search, index, key_clauses,
							 filter_clauses(search, index, distance, key_clauses));
	if (source == NULL)
		offer_for_its_order(
			table, &create_search_scan(root, search, index, order, key_clauses, NULL)->path);
}

void
diskann_add_search_join(PlannerInfo *root, DiskannSearch *search, RelOptInfo *join,
						RelOptInfo *outer, RelOptInfo *inner, JoinPathExtraData *extra)
{
	Path *source = outer->cheapest_total_path;
	IndexPath *scan;
	JoinCostWorkspace costs;

	if (outer != search->vector_source || inner != search->table || source->param_info != NULL)
		return;

	/* With one outer row at most, the inner rows' order is the join's. */
	scan = create_search_scan(
		root, search, search->index, match_index(search->distance, search->index),
		diskann_find_key_clauses(root, search->index, outer->relids), outer->relids);
	compat_initial_cost_nestloop(root, &costs, source, &scan->path, extra);
	offer_for_its_order(join, (Path *) create_nestloop_path(
								  root, join, JOIN_INNER, &costs, extra, source, &scan->path,
								  extra->restrictlist, search->scan_keys, NULL));
}

/* Following paths */

List *
diskann_ordered_inputs(Path *path)
{
	switch (nodeTag(path))
	{
		case T_AppendPath:
			return ((AppendPath *) path)->subpaths;
		case T_CustomPath:
			return ((CustomPath *) path)->custom_paths;
		case T_HashPath:
		case T_NestPath:
			return list_make1(((JoinPath *) path)->outerjoinpath);
		case T_IncrementalSortPath:
			return list_make1(((SortPath *) path)->subpath);
		case T_MergeAppendPath:
			return ((MergeAppendPath *) path)->subpaths;
		case T_MergePath:
			return ((MergePath *) path)->outersortkeys != NIL
					   ? NIL
					   : list_make1(((JoinPath *) path)->outerjoinpath);
		case T_ProjectionPath:
			return list_make1(((ProjectionPath *) path)->subpath);
		case T_ProjectSetPath:
			return list_make1(((ProjectSetPath *) path)->subpath);
		case T_CompatUniquePath:
			return list_make1(((CompatUniquePath *) path)->subpath);
		default:
			return NIL;
	}
}

static bool
is_search_scan(const DiskannSearch *search, const Path *path)
{
	return IsA(path, IndexPath) && path->pathkeys == search->scan_keys;
}

static void
trace_path(const DiskannSearch *search, Path *path, int joins, DiskannTrace *trace)
{
	List *inputs = diskann_ordered_inputs(path);
	bool is_join = IsA(path, NestPath) || IsA(path, MergePath);
	ListCell *cell;

	check_stack_depth();
	if (IsA(path, NestPath) && search->vector_source != NULL &&
		is_search_scan(search, ((JoinPath *) path)->innerjoinpath))
	{
		trace->joins_above = joins;
		path = ((JoinPath *) path)->innerjoinpath;
	}

	if (is_search_scan(search, path))
		trace->scans = lappend(trace->scans, path);
	else if (inputs == NIL || !pathkeys_contained_in(search->scan_keys, path->pathkeys))
		trace->has_other_sources = true;
	else
	{
		trace->weakest_flow = Min(trace->weakest_flow, diskann_row_flow(path->pathtype));
		foreach(cell, inputs)
			trace_path(search, lfirst(cell), joins + is_join, trace);
	}
}

DiskannTrace
diskann_trace_path(const DiskannSearch *search, Path *path)
{
	DiskannTrace trace = {.weakest_flow = DISKANN_FLOW_ROW_BY_ROW, .joins_above = -1};

	trace_path(search, path, 0, &trace);
	return trace;
}

/* Now, since the server will go on to free some of the paths that it leaves in the list. */
void
diskann_take_ordered_paths(PlannerInfo *root, DiskannSearch *search, RelOptInfo *rel)
{
	List *others;
	Path *cheapest;
	ListCell *cell;

	foreach(cell, rel->pathlist)
	{
		if (diskann_trace_path(search, lfirst(cell)).scans != NIL)
			search->ordered_paths = lappend(search->ordered_paths, lfirst(cell));
	}
	search->joined_rel = rel;

	others = list_difference_ptr(rel->pathlist, search->ordered_paths);
	if (others == NIL)
		return;
	rel->pathlist = others;
	set_cheapest(rel);

	/* One that comes sorted is another index's guess, or an exact scan of ours. */
	cheapest = rel->cheapest_total_path;
	search->has_exact_path =
		cheapest->pathkeys == NIL || (linitial(cheapest->pathkeys) != linitial(search->node_keys) &&
									  linitial(cheapest->pathkeys) != linitial(search->scan_keys));
	if (IS_JOIN_REL(rel) && search->has_exact_path)
		diskann_add_join_filter(root, search, cheapest);
}
