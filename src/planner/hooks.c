/*
 * The planner's hooks. They are the ones that a connection's first query reaches too: it loads
 * this library when it opens the index, by which time planner_hook has been passed.
 */
#include "postgres.h"

#include "optimizer/geqo.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"

#include "planner/cost.h"
#include "planner/hooks.h"
#include "planner/outer_limit.h"
#include "planner/scan_paths.h"
#include "planner/search_path.h"
#include "planner/shape.h"
#include "server/compat.h"
#include "server/settings.h"

static CompatRelationHook next_get_relation_info;
static set_rel_pathlist_hook_type next_set_rel_pathlist;
static join_search_hook_type next_join_search;
static set_join_pathlist_hook_type next_set_join_pathlist;
static create_upper_paths_hook_type next_create_upper_paths;

static void
recognize_if_indexed(PlannerInfo *root, const RelOptInfo *rel)
{
	ListCell *cell;

	foreach(cell, rel->indexlist)
	{
		if (diskann_is_our_index(lfirst(cell)))
		{
			diskann_recognize_search(root, lfirst_node(IndexOptInfo, cell)->relam);
			return;
		}
	}
}

/* NULL unless a search may still serve. */
static DiskannSearch *
possible_search(const PlannerInfo *root)
{
	DiskannSearch *search = diskann_search_of(root);

	return search != NULL && search->obstacle == NULL ? search : NULL;
}

/* Partitions are opened after the query's pathkeys are made, and before they get their own. */
static void
get_relation_info_callback(COMPAT_RELATION_HOOK_PARAMETERS)
{
	if (next_get_relation_info != NULL)
		next_get_relation_info(COMPAT_RELATION_HOOK_ARGUMENTS);
	if (rel->reloptkind == RELOPT_OTHER_MEMBER_REL)
		recognize_if_indexed(root, rel);
}

static void
set_rel_pathlist_callback(PlannerInfo *root, RelOptInfo *rel, Index relid, RangeTblEntry *entry)
{
	DiskannSearch *search;

	if (next_set_rel_pathlist != NULL)
		next_set_rel_pathlist(root, rel, relid, entry);
	recognize_if_indexed(root, rel);
	search = possible_search(root);
	if (search == NULL || IS_DUMMY_REL(rel))
		return;

	if (!entry->inh)
		diskann_add_search_scan(root, search, rel);
	if (search->table != NULL && bms_equal(rel->relids, root->all_query_rels))
		diskann_take_ordered_paths(root, search, rel);
}

static RelOptInfo *
join_search_callback(PlannerInfo *root, int levels, List *rels)
{
	DiskannSearch *search = possible_search(root);
	bool has_scans = search != NULL && search->table != NULL;
	List *query_pathkeys = root->query_pathkeys;
	List *sort_pathkeys = root->sort_pathkeys;
	RelOptInfo *joined;

	/*
	 * A join keeps its outer input's order only if that is the one that the query wants. Which of
	 * these two fields says so depends on the server's version.
	 */
	if (has_scans)
		root->query_pathkeys = root->sort_pathkeys = search->scan_keys;
	if (next_join_search != NULL)
		joined = next_join_search(root, levels, rels);
	else if (enable_geqo && levels >= geqo_threshold)
		joined = geqo(root, levels, rels);
	else
		joined = standard_join_search(root, levels, rels);
	root->query_pathkeys = query_pathkeys;
	root->sort_pathkeys = sort_pathkeys;

	if (has_scans && bms_equal(joined->relids, root->all_query_rels))
		diskann_take_ordered_paths(root, search, joined);
	return joined;
}

static void
set_join_pathlist_callback(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer,
						   RelOptInfo *inner, JoinType type, JoinPathExtraData *extra)
{
	DiskannSearch *search = possible_search(root);

	if (next_set_join_pathlist != NULL)
		next_set_join_pathlist(root, join, outer, inner, type, extra);
	if (search != NULL && type == JOIN_INNER)
		diskann_add_search_join(root, search, join, outer, inner, extra);
}

static void
explain_obstacle(const char *obstacle)
{
	if (obstacle != NULL && diskann_explain_unused_index)
		ereport(NOTICE, errmsg("no diskann search serves this query's order by distance"),
				errdetail("%s", obstacle));
}

static void
create_upper_paths_callback(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input_rel,
							RelOptInfo *output_rel, void *extra)
{
	DiskannSearch *search;

	if (next_create_upper_paths != NULL)
		next_create_upper_paths(root, stage, input_rel, output_rel, extra);
	if (stage != UPPERREL_FINAL)
		return;

	search = diskann_search_of(root);
	if (possible_search(root) != NULL && diskann_choose_search(root, search, output_rel, extra))
		return;
	if (search != NULL)
		explain_obstacle(search->obstacle);
	if (root->parse->limitCount != NULL)
		explain_obstacle(diskann_plan_outer_limit(root, output_rel, extra));
}

void
diskann_install_planner_hooks(void)
{
	next_get_relation_info = compat_relation_hook;
	compat_relation_hook = get_relation_info_callback;
	next_set_rel_pathlist = set_rel_pathlist_hook;
	set_rel_pathlist_hook = set_rel_pathlist_callback;
	next_join_search = join_search_hook;
	join_search_hook = join_search_callback;
	next_set_join_pathlist = set_join_pathlist_hook;
	set_join_pathlist_hook = set_join_pathlist_callback;
	next_create_upper_paths = create_upper_paths_hook;
	create_upper_paths_hook = create_upper_paths_callback;
	RegisterCustomScanMethods(&diskann_search_methods);
}
