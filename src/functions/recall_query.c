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
#include "rewrite/rewriteHandler.h"
#include "tcop/tcopprot.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "functions/recall_filter.h"
#include "functions/recall_query.h"
#include "index_am/column.h"
#include "index_am/keys.h"
#include "server/compat.h"

#define QUERY_TEXT "a query of diskann_recall"

/* An index's expressions take the table to be the first in the range table. */
#define TABLE_NUMBER 1

/* The position of the first key among a sample's columns. */
#define FIRST_KEY 2

void
diskann_override_setting(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

/* Building */

static Expr *
make_column(const DiskannRecallSubject *subject, int position)
{
	const int16 *columns = subject->index->rd_index->indkey.values;
	Form_pg_attribute attribute;

	if (columns[position] == InvalidAttrNumber)
	{
		int expressions_before = 0;

		for (int i = 0; i < position; i++)
			expressions_before += columns[i] == InvalidAttrNumber;
		return list_nth(RelationGetIndexExpressions(subject->index), expressions_before);
	}
	attribute = TupleDescAttr(RelationGetDescr(subject->table), columns[position] - 1);
	return (Expr *) makeVar(TABLE_NUMBER, columns[position], attribute->atttypid,
							attribute->atttypmod, attribute->attcollation, 0);
}

/* For an operator that takes `type`. */
static Expr *
as_operand(Expr *value, Oid type)
{
	if (exprType((Node *) value) == type || IsPolymorphicType(type))
		return value;
	return (Expr *) makeRelabelType(value, type, -1, exprCollation((Node *) value),
									COERCE_IMPLICIT_CAST);
}

static Expr *
make_vector(const DiskannRecallSubject *subject)
{
	int position = diskann_key_count(subject->index);

	return as_operand(make_column(subject, position), subject->index->rd_opcintype[position]);
}

/* Each of the index's columns has a parameter of its own type. */
static Expr *
make_parameter(const DiskannRecallSubject *subject, int position)
{
	Param *parameter = makeNode(Param);

	parameter->paramkind = PARAM_EXTERN;
	parameter->paramid = position + 1;
	parameter->paramtype = exprType((Node *) make_column(subject, position));
	parameter->paramtypmod = -1;
	parameter->paramcollid = subject->index->rd_indcollation[position];
	parameter->location = -1;
	return (Expr *) parameter;
}

static Expr *
make_key_condition(const DiskannRecallSubject *subject, int position)
{
	Expr *key = make_column(subject, position);
	Oid equals = lookup_type_cache(exprType((Node *) key), TYPECACHE_EQ_OPR)->eq_opr;
	Oid left;
	Oid right;

	op_input_types(equals, &left, &right);
	return make_opclause(equals, BOOLOID, false, as_operand(key, left),
						 as_operand(make_parameter(subject, position), right), InvalidOid,
						 subject->index->rd_indcollation[position]);
}

static Expr *
make_is_not_null(Expr *value)
{
	NullTest *test = makeNode(NullTest);

	test->arg = value;
	test->nulltesttype = IS_NOT_NULL;
	test->location = -1;
	return (Expr *) test;
}

static Expr *
make_distance(const DiskannRecallSubject *subject, Expr *vector)
{
	return make_opclause(diskann_index_column(subject->index).ordering_operator, FLOAT8OID, false,
						 make_vector(subject), vector, InvalidOid, InvalidOid);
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
 * With no `order`, it is a search: by the value, and under the filter. With one, the keys are
 * selected too.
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
	bool is_filtered = order == NULL && subject->filter != NULL;

	table->p_perminfo->checkAsUser = subject->reader;
	from->rtindex = TABLE_NUMBER;
	conditions = list_concat(RelationGetIndexPredicate(subject->index), conditions);
	if (is_filtered)
	{
		addNSItemToQuery(parse, table, false, true, true);
		conditions = lappend(conditions, diskann_parse_filter(parse, subject->filter));
	}

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->hasSubLinks = parse->p_hasSubLinks;
	query->rtable = parse->p_rtable;
	query->rteperminfos = parse->p_rteperminfos;
	query->jointree = makeFromExpr(list_make1(from), (Node *) make_ands_explicit(conditions));
	query->targetList = list_make2(sort_key, makeTargetEntry(make_ctid(), 2, "ctid", false));
	if (order != NULL)
	{
		int keys = diskann_key_count(subject->index);

		for (int i = 0; i < keys; i++)
			query->targetList =
				lappend(query->targetList,
						makeTargetEntry(make_column(subject, i), FIRST_KEY + i + 1, "key", false));
		sort_key = makeTargetEntry(order, FIRST_KEY + keys + 1, NULL, true);
		query->targetList = lappend(query->targetList, sort_key);
	}
	query->sortClause =
		addTargetToSortList(parse, sort_key, NIL, query->targetList, makeNode(SortBy));
	query->limitCount = (Node *) make_eight_byte_constant(INT8OID, Int64GetDatum(count));
	query->limitOption = LIMIT_OPTION_COUNT;

	/* A subquery of the filter may read views, and tables under row-level security. */
	return is_filtered ? linitial_node(Query, QueryRewrite(query)) : query;
}

/* Planning */

/* While a query is planned: its table, and the one vector index that the planner may see, if any.
 */
static Oid planned_table = InvalidOid;
static bool offers_filter_indexes = false;
static Oid offered_index = InvalidOid;
static CompatRelationHook next_relation_info_hook;

static void
hide_other_indexes(COMPAT_RELATION_HOOK_PARAMETERS)
{
	ListCell *cell;

	if (next_relation_info_hook)
		next_relation_info_hook(COMPAT_RELATION_HOOK_ARGUMENTS);
	if (root->simple_rte_array[rel->relid]->relid != planned_table)
		return;

	foreach(cell, rel->indexlist)
	{
		const IndexOptInfo *index = lfirst(cell);

		if (index->indexoid != offered_index && !(offers_filter_indexes && index->amhasgetbitmap))
			rel->indexlist = foreach_delete_current(rel->indexlist, cell);
	}
}

/* The hook is never removed, because a library loaded later may have chained to it. */
static void
install_hook_once(void)
{
	static bool installed = false;

	if (installed)
		return;
	next_relation_info_hook = compat_relation_hook;
	compat_relation_hook = hide_other_indexes;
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
	offers_filter_indexes = subject->filter != NULL;
	PG_TRY();
	{
		plan = compat_plan_query(query, QUERY_TEXT, CURSOR_OPT_PARALLEL_OK);
	}
	PG_FINALLY();
	{
		planned_table = InvalidOid;
	}
	PG_END_TRY();

	/* Under a filter that passes few rows, the plan to measure may well be an exact one. */
	if (subject->filter == NULL && scanned_index(plan->planTree) != wanted_index)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the planner cannot use index \"%s\" in this transaction",
					   RelationGetRelationName(subject->index)),
				errhint("A new index may be unusable until older transactions have ended."));
	return plan;
}

/*
 * Hashing the TID gives the same sample on every call, so that calls can be compared. NULLs and
 * zero vectors under cosine have no distance to anything, and so no neighbours to find. No
 * parameter equals a NULL key.
 */
PlannedStmt *
diskann_plan_sample(const DiskannRecallSubject *subject, int64 count)
{
	Const *nan = make_eight_byte_constant(FLOAT8OID, Float8GetDatum(get_float8_nan()));
	Expr *has_distances = make_call(F_FLOAT8NE, BOOLOID,
									list_make2(make_distance(subject, make_vector(subject)), nan));
	Expr *hash = make_call(F_HASHTID, INT4OID, list_make1(make_ctid()));
	List *conditions = list_make1(has_distances);

	for (int i = 0; i < diskann_key_count(subject->index); i++)
		conditions = lappend(conditions, make_is_not_null(make_column(subject, i)));
	return plan_query(subject, make_query(subject, make_vector(subject), conditions, hash, count),
					  false);
}

PlannedStmt *
diskann_plan_search(const DiskannRecallSubject *subject, int64 count, bool through_index)
{
	int keys = diskann_key_count(subject->index);
	Expr *vector = as_operand(make_parameter(subject, keys), subject->index->rd_opcintype[keys]);
	List *conditions = NIL;

	for (int i = 0; i < keys && subject->searches_one_key; i++)
		conditions = lappend(conditions, make_key_condition(subject, i));
	return plan_query(subject,
					  make_query(subject, make_distance(subject, vector), conditions, NULL, count),
					  through_index);
}

ParamListInfo
diskann_search_parameters(const DiskannRecallSubject *subject, const DiskannRecallRow *sample)
{
	int keys = diskann_key_count(subject->index);
	ParamListInfo parameters = makeParamList(keys + 1);

	for (int i = 0; i <= keys; i++)
		parameters->params[i] = (ParamExternData){
			.isnull = i < keys && !subject->searches_one_key,
			.pflags = PARAM_FLAG_CONST,
			.ptype = exprType((Node *) make_column(subject, i)),
		};
	for (int i = 0; i < keys && subject->searches_one_key; i++)
		parameters->params[i].value = sample->keys[i];
	parameters->params[keys].value = sample->value;
	return parameters;
}

/* Running */

typedef struct RowReceiver
{
	DestReceiver base;
	MemoryContext context;
	List *rows;
} RowReceiver;

static Datum
copy_column(const TupleTableSlot *slot, int column)
{
	Form_pg_attribute type = TupleDescAttr(slot->tts_tupleDescriptor, column);
	Datum value = slot->tts_values[column];

	return type->attlen == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(value))
							  : datumCopy(value, type->attbyval, type->attlen);
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *self)
{
	RowReceiver *receiver = (RowReceiver *) self;
	int keys = slot->tts_tupleDescriptor->natts - FIRST_KEY;
	MemoryContext caller;
	DiskannRecallRow *row;

	slot_getallattrs(slot);
	if (slot->tts_isnull[0])
		return true;

	caller = MemoryContextSwitchTo(receiver->context);
	row = palloc_object(DiskannRecallRow);
	row->value = copy_column(slot, 0);
	row->keys = palloc_array(Datum, keys);
	for (int i = 0; i < keys; i++)
		row->keys[i] = copy_column(slot, FIRST_KEY + i);
	row->tid = *DatumGetItemPointer(slot->tts_values[1]);
	receiver->rows = lappend(receiver->rows, row);
	MemoryContextSwitchTo(caller);
	return true;
}

List *
diskann_run_recall_query(PlannedStmt *plan, ParamListInfo parameters)
{
	RowReceiver receiver = {.base = *None_Receiver, .context = CurrentMemoryContext};
	QueryDesc *query;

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
