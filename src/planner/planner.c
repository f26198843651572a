/*
 * The planner's hooks. They are the ones that a connection's first query reaches too: it loads
 * this library when it opens the index, by which time planner_hook has been passed.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"

#include "index_am/fallback.h"
#include "index_am/scan_order.h"
#include "planner/planner.h"
#include "server/compat.h"

/* Rows taken to be read under LIMIT $1, and from a cursor. */
#define LIKELY_LIMIT 10
#define LIKELY_FETCH 100

static set_rel_pathlist_hook_type next_set_rel_pathlist;
static create_upper_paths_hook_type next_create_upper_paths;

static bool
is_diskann(const IndexOptInfo *index)
{
	return index->amcostestimate == diskann_costestimate;
}

static bool
is_ordered_scan(const Path *path)
{
	return IsA(path, IndexPath) && is_diskann(((IndexPath *) path)->indexinfo) &&
		   ((IndexPath *) path)->indexorderbys != NIL;
}

/* The input whose order the path keeps, if it has just one. */
static Path *
ordered_input(Path *path)
{
	switch (nodeTag(path))
	{
		case T_GroupPath:
			return ((GroupPath *) path)->subpath;
		case T_HashPath:
		case T_MergePath:
		case T_NestPath:
			return ((JoinPath *) path)->outerjoinpath;
		case T_IncrementalSortPath:
			return ((SortPath *) path)->subpath;
		case T_LockRowsPath:
			return ((LockRowsPath *) path)->subpath;
		case T_ProjectionPath:
			return ((ProjectionPath *) path)->subpath;
		case T_ProjectSetPath:
			return ((ProjectSetPath *) path)->subpath;
		case T_SubqueryScanPath:
			return ((SubqueryScanPath *) path)->subpath;
		case T_UpperUniquePath:
			return ((UpperUniquePath *) path)->subpath;
		case T_WindowAggPath:
			return ((WindowAggPath *) path)->subpath;
		default:
			return NULL;
	}
}

List *
diskann_streamed_scans(Path *path, DiskannRowFlow weakest_flow)
{
	List *inputs = NIL;
	List *scans = NIL;
	ListCell *cell;

	check_stack_depth();
	if (path == NULL)
		return NIL;
	if (is_ordered_scan(path))
		return list_make1(path);
	if (diskann_row_flow(path->pathtype) < weakest_flow)
		return NIL;

	if (IsA(path, AppendPath))
		inputs = ((AppendPath *) path)->subpaths;
	else if (IsA(path, MergeAppendPath))
		inputs = ((MergeAppendPath *) path)->subpaths;
	else
		return diskann_streamed_scans(ordered_input(path), weakest_flow);

	foreach(cell, inputs)
		scans = list_concat(scans, diskann_streamed_scans(lfirst(cell), weakest_flow));
	return scans;
}

/* Scans of one table */

static IndexOptInfo *
find_diskann_index(const RelOptInfo *rel)
{
	ListCell *cell;

	foreach(cell, rel->indexlist)
	{
		if (is_diskann(lfirst(cell)))
			return lfirst(cell);
	}
	return NULL;
}

/* For servers that match an ordering operator only if the index covers the whole ORDER BY. */
static void
add_scans_for_first_key(PlannerInfo *root, RelOptInfo *rel)
{
	List *all_keys = root->query_pathkeys;

	root->query_pathkeys = list_copy_head(all_keys, 1);
	create_index_paths(root, rel);
	root->query_pathkeys = all_keys;
}

/* A scan orders by one distance. An incremental sort sees to the others. */
static void
keep_first_key(IndexPath *scan)
{
	scan->indexorderbys = list_copy_head(scan->indexorderbys, 1);
	scan->indexorderbycols = list_copy_head(scan->indexorderbycols, 1);
	scan->path.pathkeys = list_copy_head(scan->path.pathkeys, 1);
}

/*
 * An ordered subquery is planned for all of its rows if the outer query joins or sorts, even under
 * a LIMIT. Makes it offer its fast-starting paths too. The choice stays with the outer query.
 */
static void
keep_fast_starts_for_outer_query(PlannerInfo *root, RelOptInfo *rel)
{
	if (root->tuple_fraction > 0 || root->parent_root == NULL ||
		root->parent_root->tuple_fraction <= 0)
		return;

	root->tuple_fraction = LIKELY_FETCH;
	for (; rel != NULL; rel = rel->parent)
		rel->consider_startup = true;
}

static void
set_rel_pathlist(PlannerInfo *root, RelOptInfo *rel, Index table, RangeTblEntry *entry)
{
	IndexOptInfo *index = NULL;
	ListCell *cell;

	if (next_set_rel_pathlist != NULL)
		next_set_rel_pathlist(root, rel, table, entry);
	if (root->query_pathkeys == NIL || find_diskann_index(rel) == NULL)
		return;

	if (!HAVE_ORDERING_PREFIX && list_length(root->query_pathkeys) > 1 && !IS_DUMMY_REL(rel) &&
		entry->tablesample == NULL)
		add_scans_for_first_key(root, rel);

	foreach(cell, rel->pathlist)
	{
		if (is_ordered_scan(lfirst(cell)))
		{
			keep_first_key(lfirst(cell));
			index = lfirst_node(IndexPath, cell)->indexinfo;
		}
	}
	if (index != NULL)
	{
		diskann_price_rival_scans(rel, index);
		keep_fast_starts_for_outer_query(root, rel);
	}
}

/* Whole queries */

/*
 * Not knowing how many rows will be read, the planner takes a tenth of them, for which a search
 * hardly pays. Nobody asks for that many neighbours, so choose here, for a likelier number.
 */
static void
choose_for_likely_rows(PlannerInfo *root, RelOptInfo *rel)
{
	double rows = root->parse->limitCount != NULL ? LIKELY_LIMIT : LIKELY_FETCH;
	Path *best = linitial(rel->pathlist);
	double fraction = Min(rows / best->rows, root->tuple_fraction);
	ListCell *cell;

	for_each_from(cell, rel->pathlist, 1)
	{
		if (compare_fractional_path_costs(lfirst(cell), best, fraction) < 0)
			best = lfirst(cell);
	}
	rel->pathlist = list_make1(best);
}

static void
weigh_ordered_paths(PlannerInfo *root, RelOptInfo *rel)
{
	List *scans = NIL;
	ListCell *cell;

	foreach(cell, rel->pathlist)
		scans = list_concat(scans, diskann_streamed_scans(lfirst(cell), DISKANN_FLOW_NEEDS_ORDER));
	if (scans == NIL)
		return;

	diskann_price_ordered_paths(root, rel, scans);

	/* Keeps the best plan for all rows at hand, to fall back on, even if it leaves the list. */
	set_cheapest(rel);
	if (root->tuple_fraction > 0 && root->tuple_fraction < 1)
		choose_for_likely_rows(root, rel);
}

static void
create_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input_rel,
				   RelOptInfo *output_rel, void *extra)
{
	if (next_create_upper_paths != NULL)
		next_create_upper_paths(root, stage, input_rel, output_rel, extra);

	if (stage == UPPERREL_ORDERED)
		weigh_ordered_paths(root, output_rel);
	else if (stage == UPPERREL_FINAL && root->parse->limitCount != NULL)
		diskann_replan_limits(root, input_rel, output_rel, extra);
}

void
diskann_install_planner_hooks(void)
{
	next_set_rel_pathlist = set_rel_pathlist_hook;
	set_rel_pathlist_hook = set_rel_pathlist;
	next_create_upper_paths = create_upper_paths_hook;
	create_upper_paths_hook = create_upper_paths;
	diskann_register_fallback();
	diskann_install_executor_hook();
}
