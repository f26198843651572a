/*
 * Writes the planner's decisions into a CustomScan, in the form that search_node/plan.h describes.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/pathnode.h"

#include "planner/filter_paths.h"
#include "planner/node_path.h"
#include "server/compat.h"

static Const *
bytes_constant(const void *bytes, Size size)
{
	bytea *value = palloc(VARHDRSZ + size);

	SET_VARSIZE(value, VARHDRSZ + size);
	memcpy(VARDATA(value), bytes, size);
	return makeConst(BYTEAOID, -1, InvalidOid, -1, PointerGetDatum(value), false, false);
}

static void
add_expression(Plan *holder, Node *expression)
{
	Expr *copy = expression != NULL ? (Expr *) copyObject(expression)
									: (Expr *) makeNullConst(INT8OID, -1, InvalidOid);

	holder->targetlist =
		lappend(holder->targetlist,
				makeTargetEntry(copy, list_length(holder->targetlist) + 1, NULL, false));
}

/* Returns each formula's steps. */
static List *
add_formulas(Plan *holder, List *formulas)
{
	List *steps = NIL;
	ListCell *cell;

	foreach(cell, formulas)
	{
		const DiskannFormula *formula = lfirst(cell);
		ListCell *operand;

		steps = lappend(steps, formula->kinds);
		foreach(operand, formula->operands)
			add_expression(holder, lfirst(operand));
	}
	return steps;
}

/* The part of the plan that gives the filter's rows. */
static Plan *
filter_plan(const DiskannFilterPath *filter, Plan *plan)
{
	Plan *input = outerPlan(plan);

	if (filter->options.source != DISKANN_FROM_ROWS)
	{
		while (!IsA(plan, BitmapHeapScan))
			plan = outerPlan(plan);
		return outerPlan(plan);
	}

	/* A one-time filter's Result gets no ctid from its scan. The search has the same Result. */
	if (!IsA(plan, Result) || !IsA(input, SeqScan))
		return plan;
	input->targetlist = plan->targetlist;
	return input;
}

static List *
add_indexes_of(List *indexes, Path *bitmap)
{
	ListCell *cell;

	if (IsA(bitmap, IndexPath))
		return list_append_unique_oid(indexes, ((IndexPath *) bitmap)->indexinfo->indexoid);
	foreach(cell, diskann_bitmap_inputs(bitmap))
		indexes = add_indexes_of(indexes, lfirst(cell));
	return indexes;
}

/* Returns the Sort's input. The Sort was planned so that the server would work out its keys. */
static Plan *
take_out_sort(Plan *plan, Sort **keys)
{
	Plan *input = outerPlan(plan);

	*keys = castNode(Sort, plan);
	plan->targetlist = NIL;
	outerPlan(plan) = NULL;
	return input;
}

static Plan *
create_node_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *target, List *clauses,
				 List *inputs)
{
	const DiskannSearch *search = rel->fdw_private;
	CustomScan *plan = makeNode(CustomScan);
	Plan *holder = (Plan *) makeNode(Result);
	Plan *input = linitial(inputs);
	Sort *keys = NULL;
	List *orders;
	List *cutoffs;
	List *filters = NIL;
	List *filter_indexes = NIL;
	ListCell *cell;

	add_expression(holder, search->count);
	add_expression(holder, search->offset);
	orders = add_formulas(holder, search->orders);
	cutoffs = add_formulas(holder, search->cutoffs);
	plan->custom_plans = list_make1(holder);

	foreach(cell, search->filters)
	{
		const DiskannFilterPath *filter = lfirst(cell);

		plan->custom_plans = lappend(
			plan->custom_plans, filter_plan(filter, list_nth(inputs, list_length(filters) + 1)));
		filters = lappend(filters, bytes_constant(&filter->options, sizeof(filter->options)));
		if (IsA(filter->path, BitmapHeapPath))
			filter_indexes =
				add_indexes_of(filter_indexes, ((BitmapHeapPath *) filter->path)->bitmapqual);
	}
	if (list_length(inputs) > list_length(filters) + 1)
		plan->custom_plans = lappend(plan->custom_plans, take_out_sort(llast(inputs), &keys));
	if (search->options.mode != DISKANN_HOLD_BACK)
		input = take_out_sort(input, &keys);

	outerPlan(plan) = input;
	plan->scan.plan.targetlist = target;
	plan->custom_scan_tlist = copyObject(input->targetlist);
	plan->custom_private =
		list_concat(list_make5(bytes_constant(&search->options, sizeof(search->options)), keys,
							   search->group_clauses, orders, cutoffs),
					list_make2(filters, filter_indexes));
	plan->methods = &diskann_search_methods;
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {
	.CustomName = DISKANN_NODE_NAME,
	.PlanCustomPath = create_node_plan,
};

static Path *
with_sort(PlannerInfo *root, const DiskannSearch *search, Path *path)
{
	if (search->options.mode == DISKANN_HOLD_BACK)
		return path;
	return (Path *) create_sort_path(root, search->node_rel, path, search->node_keys, -1);
}

Path *
diskann_create_node_path(PlannerInfo *root, DiskannSearch *search, Path *input, Path *exact,
						 double rows, Cost cost)
{
	CustomPath *path = makeNode(CustomPath);
	ListCell *cell;

	if (search->options.mode == DISKANN_HOLD_BACK)
		search->options.with_ties = false;
	path->custom_paths = list_make1(with_sort(root, search, input));
	foreach(cell, search->filters)
		path->custom_paths =
			lappend(path->custom_paths, ((DiskannFilterPath *) lfirst(cell))->path);
	if (exact != NULL)
		path->custom_paths = lappend(path->custom_paths, with_sort(root, search, exact));

	path->methods = &path_methods;
	path->path.pathtype = T_CustomScan;
	path->path.parent = search->node_rel;
	path->path.pathtarget = input->pathtarget;
	path->path.pathkeys = ((Path *) linitial(path->custom_paths))->pathkeys;
	path->path.rows = rows;
	path->path.startup_cost = path->path.total_cost = cost;
	compat_set_disabled_nodes(&path->path, compat_disabled_nodes(input));

	/* Parallel query needs to know every node before the first row, and ours may start later. */
	path->path.parallel_safe = input->parallel_safe && list_length(path->custom_paths) == 1;
	return &path->path;
}
