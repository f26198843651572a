/*
 * Follows grouping_planner, with one way to do each step: the rows are few, or come in order.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/paramassign.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/prep.h"
#include "optimizer/tlist.h"

#include "planner/scan_paths.h"
#include "planner/upper_paths.h"
#include "server/compat.h"

typedef struct Steps
{
	PlannerInfo *root;
	RelOptInfo *rel;
	Path *path; /* so far */
	bool must_stream;
} Steps;

static void
sort_by(Steps *steps, List *keys)
{
	int presorted;

	if (pathkeys_count_contained_in(keys, steps->path->pathkeys, &presorted))
		return;
	steps->path = steps->must_stream
					  ? (Path *) create_incremental_sort_path(steps->root, steps->rel, steps->path,
															  keys, presorted, -1)
					  : (Path *) create_sort_path(steps->root, steps->rel, steps->path, keys, -1);
}

static void
add_aggregate(Steps *steps)
{
	PlannerInfo *root = steps->root;
	AggClauseCosts costs = {0};

	get_agg_clause_costs(root, AGGSPLIT_SIMPLE, &costs);
	steps->path = (Path *) create_agg_path(
		root, steps->rel, steps->path, root->upper_targets[UPPERREL_GROUP_AGG], AGG_HASHED,
		AGGSPLIT_SIMPLE, root->processed_groupClause, NIL, &costs, steps->path->rows);
}

/* Copies the windows of one of the server's paths, the lowest first. */
static void
add_windows_of(Steps *steps, Path *model)
{
	PlannerInfo *root = steps->root;
	WindowAggPath *window;

	if (!IS_UPPER_REL(model->parent))
		return;
	if (IsA(model, LimitPath))
		add_windows_of(steps, ((LimitPath *) model)->subpath);
	else if (IsA(model, SortPath))
		add_windows_of(steps, ((SortPath *) model)->subpath);
	else if (IsA(model, WindowAggPath))
		add_windows_of(steps, ((WindowAggPath *) model)->subpath);
	else if (diskann_ordered_inputs(model) != NIL)
		add_windows_of(steps, linitial(diskann_ordered_inputs(model)));
	if (!IsA(model, WindowAggPath))
		return;

	window = makeNode(WindowAggPath);
	*window = *(WindowAggPath *) model;
	sort_by(steps, make_pathkeys_for_sortclauses(root, window->winclause->orderClause,
												 root->processed_tlist));
	window->subpath = steps->path;
	window->path = *steps->path;
	window->path.type = T_WindowAggPath;
	window->path.pathtype = T_WindowAgg;
	window->path.parent = model->parent;
	window->path.parallel_safe &= model->parallel_safe;
	window->path.pathtarget =
		window->topwindow ? root->upper_targets[UPPERREL_WINDOW] : model->pathtarget;
	steps->path = &window->path;
}

static void
add_distinct(Steps *steps)
{
	PlannerInfo *root = steps->root;
	int key_count = list_length(root->distinct_pathkeys);

	sort_by(steps, list_length(root->sort_pathkeys) > key_count ? root->sort_pathkeys
																: root->distinct_pathkeys);
	steps->path = (Path *) compat_create_unique_path(root, steps->rel, steps->path, key_count,
													 steps->path->rows);
}

static void
project(Steps *steps, PathTarget *target)
{
	Path *input = steps->path;

	if (!equal(input->pathtarget->exprs, target->exprs))
		steps->path = (Path *) create_projection_path(steps->root, input->parent, input, target);
}

/* The server leaves volatile, expensive and set-returning columns until the rows are sorted. */
static void
add_last_columns(Steps *steps)
{
	PlannerInfo *root = steps->root;
	List *targets;
	List *return_sets;
	ListCell *target;
	ListCell *returns_set;

	if (!root->parse->hasTargetSRFs)
	{
		project(steps, root->upper_targets[UPPERREL_FINAL]);
		return;
	}
	split_pathtarget_at_srfs(root, create_pathtarget(root, root->processed_tlist),
							 root->upper_targets[UPPERREL_DISTINCT], &targets, &return_sets);
	forboth(target, targets, returns_set, return_sets)
	{
		if (lfirst_int(returns_set))
			steps->path =
				(Path *) create_set_projection_path(root, steps->rel, steps->path, lfirst(target));
		else
			project(steps, lfirst(target));
	}
}

Path *
diskann_add_upper_paths(PlannerInfo *root, const DiskannSearch *search, RelOptInfo *final_rel,
						Path *path, bool must_stream)
{
	Steps steps = {root, final_rel, path, must_stream};

	if (search->group_key != NULL)
		add_aggregate(&steps);
	if (root->parse->hasWindowFuncs)
		add_windows_of(&steps, linitial(final_rel->pathlist));
	if (root->parse->distinctClause != NIL)
		add_distinct(&steps);
	sort_by(&steps, root->sort_pathkeys);
	add_last_columns(&steps);
	if (root->parse->rowMarks != NIL)
		return (Path *) create_lockrows_path(root, final_rel, steps.path, root->rowMarks,
											 assign_special_exec_param(root));
	return steps.path;
}
