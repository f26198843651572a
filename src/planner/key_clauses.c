/*
 * The server matches the clauses, so its rules for collations and for policies apply.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "index_am/keys.h"
#include "planner/index_paths.h"
#include "planner/key_clauses.h"

/* As diskann_choose_keys will find. */
static bool
names_values(const IndexOptInfo *index, const IndexClause *clause)
{
	const Expr *condition = linitial_node(RestrictInfo, clause->indexquals)->clause;
	const TargetEntry *column = list_nth(index->indextlist, clause->indexcol);
	Oid left;
	Oid right;

	if (IsA(condition, NullTest))
		return ((const NullTest *) condition)->nulltesttype == IS_NULL;
	op_input_types(IsA(condition, OpExpr) ? ((const OpExpr *) condition)->opno
										  : ((const ScalarArrayOpExpr *) condition)->opno,
				   &left, &right);
	return diskann_hashes_agree(exprType((Node *) column->expr), right);
}

List *
diskann_key_clauses_of(const IndexPath *path)
{
	int key_count = diskann_vector_position(path->indexinfo);
	Bitmapset *named = NULL;
	List *clauses = NIL;
	ListCell *cell;

	foreach(cell, path->indexclauses)
	{
		IndexClause *clause = lfirst(cell);

		if (clause->indexcol < key_count && names_values(path->indexinfo, clause))
		{
			named = bms_add_member(named, clause->indexcol);
			clauses = lappend(clauses, clause);
		}
	}
	return bms_num_members(named) == key_count ? clauses : NIL;
}

List *
diskann_find_key_clauses(PlannerInfo *root, IndexOptInfo *index, Relids outer)
{
	List *best = NIL;
	ListCell *cell;

	if (diskann_vector_position(index) == 0)
		return NIL;
	foreach(cell, diskann_make_index_paths(root, index->rel, list_make1(index)))
	{
		const Path *path = lfirst(cell);
		List *clauses;

		if (!IsA(path, IndexPath) || !bms_is_subset(PATH_REQ_OUTER(path), outer))
			continue;
		clauses = diskann_key_clauses_of((const IndexPath *) path);
		if (list_length(clauses) > list_length(best))
			best = clauses;
	}
	return best;
}

double
diskann_rows_of_keys(PlannerInfo *root, const IndexOptInfo *index, List *key_clauses)
{
	List *conditions;

	if (key_clauses == NIL)
		return index->tuples;
	conditions = get_quals_from_indexclauses(key_clauses);
	return clamp_row_est(index->tuples * clauselist_selectivity(root, conditions, index->rel->relid,
																JOIN_INNER, NULL));
}
