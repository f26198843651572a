#include "postgres.h"

#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

#include "planner/reader.h"
#include "server/settings.h"

bool
diskann_has_count(const Query *query)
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

bool
diskann_has_aggregation(const Query *query)
{
	return query->hasAggs || query->groupClause != NIL || query->groupingSets != NIL ||
		   query->havingQual != NULL;
}

bool
diskann_can_evaluate_twice(Node *expression)
{
	return !contain_volatile_functions(expression) && !contain_subplans(expression);
}

PlannerInfo *
diskann_limited_outer_query(PlannerInfo *root)
{
	PlannerInfo *outer = root->parent_root;

	/* Other subqueries are planned before the outer query's tables are. */
	if (outer == NULL || outer->all_baserels == NULL || has_offset(root->parse) ||
		root->parse->rowMarks != NIL)
		return NULL;
	if (!diskann_has_count(outer->parse) || diskann_has_aggregation(outer->parse) ||
		outer->parse->hasWindowFuncs || outer->parse->rowMarks != NIL ||
		!diskann_can_evaluate_twice(outer->parse->limitCount) ||
		!diskann_can_evaluate_twice(outer->parse->limitOffset))
		return NULL;
	return outer;
}

void
diskann_take_limit(DiskannSearch *search, const PlannerInfo *root)
{
	search->reader = DISKANN_READ_BY_LIMIT;
	search->count = root->parse->limitCount;
	search->offset = root->parse->limitOffset;
	search->options.with_ties |=
		root->parse->limitOption == LIMIT_OPTION_WITH_TIES || list_length(root->sort_pathkeys) > 1;
}

const char *
diskann_take_reader(DiskannSearch *search, PlannerInfo *root)
{
	const Query *query = root->parse;

	if (diskann_has_count(query))
	{
		/* At the top level, search_path.c computes a volatile value once for both nodes. */
		if (contain_subplans(query->limitCount) || contain_subplans(query->limitOffset) ||
			(root->parent_root != NULL && (contain_volatile_functions(query->limitCount) ||
										   contain_volatile_functions(query->limitOffset))))
			return "The LIMIT or OFFSET of a subquery is volatile, or is a correlated subquery.";
		diskann_take_limit(search, root);
	}
	else if (diskann_limited_outer_query(root) != NULL)
		search->reader = DISKANN_READ_BY_OUTER_LIMIT;
	else if (diskann_stream_cursors && root->parent_root == NULL && root->tuple_fraction > 0)
		search->reader = DISKANN_READ_BY_CURSOR;
	else
		return "The query has no LIMIT, and so must find every row.";
	return NULL;
}
