/*
 * Goes by the query and its unique indexes, never by estimates.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "planner/one_row.h"
#include "server/compat.h"

static bool
query_has_one_row(PlannerInfo *root)
{
	const Query *query = root->parse;
	const Const *count = (Const *) query->limitCount;
	int only_rel;

	if (count != NULL && IsA(count, Const) && !count->constisnull &&
		DatumGetInt64(count->constvalue) <= 1 && query->limitOption != LIMIT_OPTION_WITH_TIES)
		return true;
	if (query->commandType != CMD_SELECT || query->setOperations != NULL || query->hasTargetSRFs ||
		query->groupingSets != NIL)
		return false;
	if (query->hasAggs && query->groupClause == NIL)
		return true;

	/* A query with no FROM is planned without all_baserels. */
	if (root->all_baserels == NULL)
		return root->simple_rel_array_size == 2 && root->simple_rte_array[1]->rtekind == RTE_RESULT;
	return bms_get_singleton_member(root->all_baserels, &only_rel) &&
		   diskann_has_one_row(root, root->simple_rel_array[only_rel]);
}

static bool
cte_has_one_row(PlannerInfo *root, const RangeTblEntry *entry)
{
	ListCell *cte;
	ListCell *plan_id;

	for (Index level = 0; level < entry->ctelevelsup; level++)
		root = root->parent_root;
	forboth(cte, root->parse->cteList, plan_id, root->cte_plan_ids)
	{
		if (strcmp(lfirst_node(CommonTableExpr, cte)->ctename, entry->ctename) == 0)
			return lfirst_int(plan_id) > 0 &&
				   query_has_one_row(list_nth(root->glob->subroots, lfirst_int(plan_id) - 1));
	}
	return false;
}

bool
diskann_has_one_row(PlannerInfo *root, RelOptInfo *rel)
{
	const RangeTblEntry *entry;

	check_stack_depth();
	if (rel == NULL || rel->reloptkind != RELOPT_BASEREL)
		return false;
	entry = root->simple_rte_array[rel->relid];
	switch (entry->rtekind)
	{
		case RTE_RELATION:
			return compat_has_unique_row(root, rel);
		case RTE_SUBQUERY:
			return rel->subroot != NULL && query_has_one_row(rel->subroot);
		case RTE_CTE:
			return !entry->self_reference && cte_has_one_row(root, entry);
		case RTE_FUNCTION:
			return !expression_returns_set((Node *) entry->functions);
		case RTE_RESULT:
			return true;
		default:
			return false;
	}
}
