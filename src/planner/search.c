/*
 * Keeps a query level's search with its PlannerInfo, which has no field for an extension.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"

#include "planner/search.h"

/* The server's own final relation has no relids, so this one is ours alone. */
DiskannSearch *
diskann_create_search(PlannerInfo *root)
{
	DiskannSearch *search = palloc0(sizeof(DiskannSearch));

	search->node_rel = fetch_upper_rel(root, UPPERREL_FINAL, root->all_baserels);
	search->node_rel->fdw_private = search;
	search->options.joins_above = -1;
	return search;
}

DiskannSearch *
diskann_search_of(const PlannerInfo *root)
{
	ListCell *cell;

	foreach(cell, root->upper_rels[UPPERREL_FINAL])
	{
		const RelOptInfo *rel = lfirst(cell);

		if (rel->relids != NULL && bms_equal(rel->relids, root->all_baserels))
			return rel->fdw_private;
	}
	return NULL;
}

/* Whether the subquery runs for rows of `root`. An InitPlan runs once, however often they do. */
static bool
runs_for_each_row(const PlannerInfo *root, const PlannerInfo *subquery)
{
	ListCell *cell;

	while (subquery != NULL && subquery->parent_root != root)
		subquery = subquery->parent_root;
	foreach(cell, root->init_plans)
	{
		if (list_nth(root->glob->subroots, lfirst_node(SubPlan, cell)->plan_id - 1) == subquery)
			return false;
	}
	return subquery != NULL;
}

bool
diskann_is_repeatable(PlannerInfo *root, List *columns)
{
	Query rows = *root->parse;
	ListCell *cell;

	/* contain_volatile_functions does not look into a SubPlan. */
	foreach(cell, root->glob->subroots)
	{
		const PlannerInfo *subquery = lfirst(cell);

		if (runs_for_each_row(root, subquery) &&
			contain_volatile_functions((Node *) subquery->parse))
			return false;
	}

	rows.targetList = rows.cteList = NIL;
	rows.limitCount = rows.limitOffset = NULL;
	return !contain_volatile_functions((Node *) &rows) &&
		   !contain_volatile_functions((Node *) columns);
}

/* A subquery's path makes only one plan, and a foreign scan may have effects. */
bool
diskann_can_plan_twice(const PlannerInfo *root)
{
	for (int relid = 1; relid < root->simple_rel_array_size; relid++)
	{
		const RelOptInfo *rel = root->simple_rel_array[relid];

		if (rel != NULL && (rel->subroot != NULL || rel->fdwroutine != NULL))
			return false;
	}
	return true;
}
