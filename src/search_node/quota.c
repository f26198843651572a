/*
 * Counts the rows or the groups that the search node has collected.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/datum.h"

#include "search_node/quota.h"
#include "server/compat.h"

static TupleHashTable
create_group_table(PlanState *node, TupleDesc row_type, List *clauses, MemoryContext context)
{
	List *columns = outerPlan(node->plan)->targetlist;
	Oid *equality_functions;
	FmgrInfo *hash_functions;

	execTuplesHashPrepare(list_length(clauses), extract_grouping_ops(clauses), &equality_functions,
						  &hash_functions);
	return compat_create_tuple_table(
		node, row_type, list_length(clauses), extract_grouping_cols(clauses, columns),
		equality_functions, hash_functions, extract_grouping_collations(clauses, columns), context);
}

void
diskann_quota_init(DiskannQuota *quota, PlanState *node, TupleDesc row_type, const Sort *keys,
				   List *group_clauses, bool with_ties)
{
	*quota = (DiskannQuota){.with_ties = with_ties, .row_type = row_type};
	if (with_ties)
	{
		quota->first_key.ssup_cxt = CurrentMemoryContext;
		quota->first_key.ssup_collation = keys->collations[0];
		quota->first_key.ssup_nulls_first = keys->nullsFirst[0];
		quota->first_key.ssup_attno = keys->sortColIdx[0];
		PrepareSortSupportFromOrderingOp(keys->sortOperators[0], &quota->first_key);
	}
	if (group_clauses != NIL)
	{
		quota->group_context =
			AllocSetContextCreate(CurrentMemoryContext, "diskann groups", ALLOCSET_DEFAULT_SIZES);
		quota->groups = create_group_table(node, row_type, group_clauses, quota->group_context);
	}
}

void
diskann_quota_reset(DiskannQuota *quota, int64 wanted)
{
	if (quota->groups != NULL && quota->counted > 0)
	{
		ResetTupleHashTable(quota->groups);
		MemoryContextReset(quota->group_context);
	}
	quota->wanted = wanted;
	quota->counted = 0;
}

void
diskann_quota_copy_key(DiskannQuota *quota, TupleTableSlot *row, DiskannKey *key)
{
	Form_pg_attribute column = TupleDescAttr(quota->row_type, quota->first_key.ssup_attno - 1);
	MemoryContext caller = MemoryContextSwitchTo(quota->first_key.ssup_cxt);

	if (key->is_set && !key->is_null && !column->attbyval)
		pfree(DatumGetPointer(key->value));
	key->value = slot_getattr(row, quota->first_key.ssup_attno, &key->is_null);
	if (!key->is_null)
		key->value = datumCopy(key->value, column->attbyval, column->attlen);
	key->is_set = true;
	MemoryContextSwitchTo(caller);
}

int
diskann_quota_compare(DiskannQuota *quota, TupleTableSlot *row, const DiskannKey *key)
{
	bool is_null;
	Datum value = slot_getattr(row, quota->first_key.ssup_attno, &is_null);

	return ApplySortComparator(value, is_null, key->value, key->is_null, &quota->first_key);
}

/*
 * A row that is found late can only bring the true boundary nearer than the worst row counted. So
 * once a row lies beyond that one, every tie that matters has been seen.
 */
bool
diskann_quota_count(DiskannQuota *quota, TupleTableSlot *row)
{
	bool is_new = true;

	if (quota->counted >= quota->wanted)
		return !quota->with_ties || diskann_quota_compare(quota, row, &quota->worst_counted) > 0;

	if (quota->groups != NULL)
		LookupTupleHashEntry(quota->groups, row, &is_new, NULL);
	if (quota->with_ties &&
		(quota->counted == 0 || diskann_quota_compare(quota, row, &quota->worst_counted) > 0))
		diskann_quota_copy_key(quota, row, &quota->worst_counted);
	quota->counted += is_new;
	return quota->counted >= quota->wanted && !quota->with_ties;
}
