/*
 * The subquery's stream is priced as a search, but is one only under a search node. So each path
 * that reads it either gets that node here, or is priced again for reading all of its rows.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "planner/cost.h"
#include "planner/node_path.h"
#include "planner/outer_limit.h"
#include "planner/scan_paths.h"
#include "planner/search_path.h"
#include "server/compat.h"

static Path *
stream_of(const RelOptInfo *rel)
{
	const DiskannSearch *search =
		rel != NULL && rel->subroot != NULL ? diskann_search_of(rel->subroot) : NULL;

	return search != NULL ? search->stream : NULL;
}

static bool
has_streams(const PlannerInfo *root)
{
	for (int relid = 1; relid < root->simple_rel_array_size; relid++)
	{
		if (stream_of(root->simple_rel_array[relid]) != NULL)
			return true;
	}
	return false;
}

typedef struct Streams
{
	bool any_in_reach; /* of a node on top of the path */
	bool any_out_of_reach;
} Streams;

/* Where a node blocks, it has been charged for all of its input already. */
static void
find_streams(Path *path, bool is_in_reach, Streams *streams)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(path, SubqueryScanPath) &&
		((SubqueryScanPath *) path)->subpath == stream_of(path->parent))
	{
		streams->any_in_reach |= is_in_reach;
		streams->any_out_of_reach |= !is_in_reach;
	}
	else if (IsA(path, MaterialPath))
		find_streams(((MaterialPath *) path)->subpath, false, streams);
	else if (IsA(path, MemoizePath))
		find_streams(((MemoizePath *) path)->subpath, false, streams);
	else if (IsA(path, NestPath) || IsA(path, MergePath))
		find_streams(((JoinPath *) path)->innerjoinpath, false, streams);

	foreach(cell, diskann_ordered_inputs(path))
		find_streams(lfirst(cell), is_in_reach, streams);
}

static Path *
hold_back(PlannerInfo *root, LimitPath *limit, Cost cost)
{
	DiskannSearch *search = diskann_create_search(root);

	search->options.mode = DISKANN_HOLD_BACK;
	search->count = limit->limitCount;
	search->offset = limit->limitOffset;
	return diskann_create_node_path(root, search, &limit->path, NULL, limit->path.rows, cost);
}

const char *
diskann_plan_outer_limit(PlannerInfo *root, RelOptInfo *final_rel,
						 const FinalPathExtraData *estimates)
{
	Path *best = NULL;
	Cost best_cost = 0;
	bool best_streams = false;
	ListCell *cell;

	if (!has_streams(root))
		return NULL;
	foreach(cell, final_rel->pathlist)
	{
		LimitPath *limit = lfirst_node(LimitPath, cell);
		Streams streams = {0};
		double rows = diskann_likely_rows(estimates);
		bool can_stream;
		Cost cost;

		find_streams(limit->subpath, true, &streams);
		can_stream = streams.any_in_reach && diskann_is_repeatable(root, root->processed_tlist);
		if (streams.any_out_of_reach || (streams.any_in_reach && !can_stream))
			rows = limit->subpath->rows;
		cost = diskann_cost_of_final_path(&limit->path, rows);

		if (best == NULL || compat_disabled_nodes(&limit->path) < compat_disabled_nodes(best) ||
			(compat_disabled_nodes(&limit->path) == compat_disabled_nodes(best) &&
			 cost < best_cost))
		{
			best = &limit->path;
			best_cost = cost;
			best_streams = can_stream;
		}
	}
	final_rel->pathlist =
		list_make1(best_streams ? hold_back(root, (LimitPath *) best, best_cost) : best);
	return best_streams ? NULL
						: "The subquery has no LIMIT. The outer query needs all of its rows, or "
						  "another plan was estimated to be faster.";
}
