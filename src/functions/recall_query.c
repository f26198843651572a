/*
 * The queries are built as trees. Text would have its names looked up as the table's owner, who may
 * have no right to the schemas of the table, of pgvector or of the index's functions.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/plancat.h"
#include "parser/parse_clause.h"
#include "parser/parse_relation.h"
#include "tcop/tcopprot.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "functions/recall_query.h"
#include "index_am/column.h"
#include "server/compat.h"

#define QUERY_TEXT "a query of diskann_recall"

/* An index's expressions take the table to be the first in the range table. */
#define TABLE_NUMBER 1

void
diskann_override_setting(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

/* Building */

/* The indexed column or expression, as the type that the operator takes. */
static Expr *
make_key(const DiskannRecallSubject *subject)
{
	AttrNumber column = subject->index->rd_index->indkey.values[0];
	Oid type = subject->index->rd_opcintype[0];
	Expr *key;

	if (column == InvalidAttrNumber)
		key = linitial(RelationGetIndexExpressions(subject->index));
	else
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(subject->table), column - 1);

		key = (Expr *) makeVar(TABLE_NUMBER, column, attribute->atttypid, attribute->atttypmod,
							   InvalidOid, 0);
	}
	if (exprType((Node *) key) == type)
		return key;
	return (Expr *) makeRelabelType(key, type, -1, InvalidOid, COERCE_IMPLICIT_CAST);
}

static Expr *
make_distance(const DiskannRecallSubject *subject, Expr *vector)
{
	return make_opclause(diskann_index_column(subject->index).ordering_operator, FLOAT8OID, false,
						 make_key(subject), vector, InvalidOid, InvalidOid);
}

static Expr *
make_ctid(void)
{
	return (Expr *) makeVar(TABLE_NUMBER, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid,
							0);
}

static Expr *
make_call(Oid function, Oid result_type, List *arguments)
{
	return (Expr *) makeFuncExpr(function, result_type, arguments, InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

static Const *
make_eight_byte_constant(Oid type, Datum value)
{
	return makeConst(type, -1, InvalidOid, 8, value, false, FLOAT8PASSBYVAL);
}

/*
 * SELECT value, ctid FROM ONLY table WHERE predicate AND conditions ORDER BY order LIMIT count.
 * With no `order`, it is by the value.
 */
static Query *
make_query(const DiskannRecallSubject *subject, Expr *value, List *conditions, Expr *order,
		   int64 count)
{
	ParseState *parse = make_parsestate(NULL);
	ParseNamespaceItem *table =
		addRangeTableEntryForRelation(parse, subject->table, AccessShareLock, NULL, false, true);
	RangeTblRef *from = makeNode(RangeTblRef);
	Query *query = makeNode(Query);
	TargetEntry *sort_key = makeTargetEntry(value, 1, "value", false);

	table->p_perminfo->checkAsUser = subject->reader;
	from->rtindex = TABLE_NUMBER;
	conditions = list_concat(RelationGetIndexPredicate(subject->index), conditions);

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->rtable = parse->p_rtable;
	query->rteperminfos = parse->p_rteperminfos;
	query->jointree = makeFromExpr(list_make1(from), (Node *) make_ands_explicit(conditions));
	query->targetList = list_make2(sort_key, makeTargetEntry(make_ctid(), 2, "ctid", false));
	if (order != NULL)
	{
		sort_key = makeTargetEntry(order, 3, NULL, true);
		query->targetList = lappend(query->targetList, sort_key);
	}
	query->sortClause =
		addTargetToSortList(parse, sort_key, NIL, query->targetList, makeNode(SortBy));
	query->limitCount = (Node *) make_eight_byte_constant(INT8OID, Int64GetDatum(count));
	query->limitOption = LIMIT_OPTION_COUNT;
	return query;
}

/* Planning */

/* While a query is planned: its table, and the one index that the planner may see, if any. */
static Oid planned_table = InvalidOid;
static Oid offered_index = InvalidOid;
static get_relation_info_hook_type next_relation_info_hook;

static void
hide_other_indexes(PlannerInfo *root, Oid relation_oid, bool inherited, RelOptInfo *relation)
{
	ListCell *cell;

	if (next_relation_info_hook)
		next_relation_info_hook(root, relation_oid, inherited, relation);
	if (relation_oid != planned_table)
		return;

	foreach(cell, relation->indexlist)
	{
		if (lfirst_node(IndexOptInfo, cell)->indexoid != offered_index)
			relation->indexlist = foreach_delete_current(relation->indexlist, cell);
	}
}

/* The hook is never removed, because a library loaded later may have chained to it. */
static void
install_hook_once(void)
{
	static bool installed = false;

	if (installed)
		return;
	next_relation_info_hook = get_relation_info_hook;
	get_relation_info_hook = hide_other_indexes;
	installed = true;
}

/* The index that a plan over one table scans, or InvalidOid. */
static Oid
scanned_index(const Plan *plan)
{
	while (plan != NULL && !IsA(plan, IndexScan))
		plan = outerPlan(plan);
	return plan != NULL ? ((const IndexScan *) plan)->indexid : InvalidOid;
}

static PlannedStmt *
plan_query(const DiskannRecallSubject *subject, Query *query, bool through_index)
{
	Oid wanted_index = through_index ? RelationGetRelid(subject->index) : InvalidOid;
	PlannedStmt *plan;

	diskann_override_setting("enable_indexscan", "on");
	diskann_override_setting("enable_sort", "on");
	diskann_override_setting("enable_seqscan", through_index ? "off" : "on");
	install_hook_once();
	planned_table = RelationGetRelid(subject->table);
	offered_index = wanted_index;
	PG_TRY();
	{
		plan = pg_plan_query(query, QUERY_TEXT, CURSOR_OPT_PARALLEL_OK, NULL);
	}
	PG_FINALLY();
	{
		planned_table = InvalidOid;
	}
	PG_END_TRY();

	if (scanned_index(plan->planTree) != wanted_index)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the planner cannot use index \"%s\" in this transaction",
					   RelationGetRelationName(subject->index)),
				errhint("A new index may be unusable until older transactions have ended."));
	return plan;
}

/*
 * Hashing the TID gives the same sample on every call, so that calls can be compared. NULLs and
 * zero vectors under cosine have no distance to anything, and so no neighbours to find.
 */
PlannedStmt *
diskann_plan_sample(const DiskannRecallSubject *subject, int64 count)
{
	Const *nan = make_eight_byte_constant(FLOAT8OID, Float8GetDatum(get_float8_nan()));
	Expr *has_distances =
		make_call(F_FLOAT8NE, BOOLOID, list_make2(make_distance(subject, make_key(subject)), nan));
	Expr *hash = make_call(F_HASHTID, INT4OID, list_make1(make_ctid()));

	return plan_query(
		subject, make_query(subject, make_key(subject), list_make1(has_distances), hash, count),
		false);
}

PlannedStmt *
diskann_plan_search(const DiskannRecallSubject *subject, int64 count, bool through_index)
{
	Param *vector = makeNode(Param);

	vector->paramkind = PARAM_EXTERN;
	vector->paramid = 1;
	vector->paramtype = subject->index->rd_opcintype[0];
	vector->paramtypmod = -1;
	vector->location = -1;
	return plan_query(
		subject, make_query(subject, make_distance(subject, (Expr *) vector), NIL, NULL, count),
		through_index);
}

/* Running */

typedef struct RowReceiver
{
	DestReceiver base;
	MemoryContext context;
	List *rows;
} RowReceiver;

static bool
receive_row(TupleTableSlot *slot, DestReceiver *self)
{
	RowReceiver *receiver = (RowReceiver *) self;
	Form_pg_attribute type = TupleDescAttr(slot->tts_tupleDescriptor, 0);
	MemoryContext caller;
	DiskannRecallRow *row;

	slot_getallattrs(slot);
	if (slot->tts_isnull[0])
		return true;

	caller = MemoryContextSwitchTo(receiver->context);
	row = palloc_object(DiskannRecallRow);
	row->value = type->attlen == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(slot->tts_values[0]))
									: datumCopy(slot->tts_values[0], type->attbyval, type->attlen);
	row->tid = *DatumGetItemPointer(slot->tts_values[1]);
	receiver->rows = lappend(receiver->rows, row);
	MemoryContextSwitchTo(caller);
	return true;
}

List *
diskann_run_recall_query(PlannedStmt *plan, Oid vector_type, Datum vector)
{
	RowReceiver receiver = {.base = *None_Receiver, .context = CurrentMemoryContext};
	ParamListInfo parameters = NULL;
	QueryDesc *query;

	if (OidIsValid(vector_type))
	{
		parameters = makeParamList(1);
		parameters->params[0] =
			(ParamExternData) {.value = vector, .pflags = PARAM_FLAG_CONST, .ptype = vector_type};
	}
	receiver.base.receiveSlot = receive_row;
	query = CreateQueryDesc(plan, QUERY_TEXT, GetActiveSnapshot(), InvalidSnapshot, &receiver.base,
							parameters, NULL, 0);
	ExecutorStart(query, 0);
	compat_executor_run_to_end(query);
	ExecutorFinish(query);
	ExecutorEnd(query);
	FreeQueryDesc(query);
	return receiver.rows;
}
