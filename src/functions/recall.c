/*
 * diskann_recall: an index's recall and latency on the user's own rows, against exact search.
 *
 * Both searches are the ORDER BY ... LIMIT query that an application would send, so the planner's
 * choice of scan mode and the executor's costs are part of what is measured. Every query runs
 * under the caller's snapshot.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/plancat.h"
#include "portability/instr_time.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "functions/open.h"
#include "index_am/column.h"
#include "index_am/scan_counts.h"
#include "server/row.h"

/* A row used as a query, and the distances of its true neighbours in ascending order. */
typedef struct Sample
{
	Datum arguments[2]; /* of the search query: the row's vector and its TID */
	double *distances;
	uint64 distance_count;
} Sample;

typedef struct Experiment
{
	Relation index;
	Oid vector_type;
	char *key;  /* SQL for the indexed column or expression */
	char *rows; /* SQL for the rows that the index covers: FROM ... WHERE ... */
	int k;
	Sample *samples;
	int sample_count;
	uint64 neighbor_count; /* over all samples */
} Experiment;

/* While a search is planned: its table, and the one index that the planner may see, if any. */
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

/* Lasts until the current GUC nesting level ends. */
static void
override_setting(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

static void
override_l_value(Datum l_value)
{
	override_setting("diskann.l_value_is", psprintf("%d", DatumGetInt32(l_value)));
}

/* Needs the restricted search_path, under which the deparser qualifies every name. */
static Experiment
describe_experiment(Relation table, Relation index, int k)
{
	const char *table_name = RelationGetRelationName(table);
	const char *schema_name = get_namespace_name(RelationGetNamespace(table));
	Datum key = DirectFunctionCall3(pg_get_indexdef_ext, ObjectIdGetDatum(RelationGetRelid(index)),
									Int32GetDatum(1), BoolGetDatum(false));
	char *predicate =
		deparse_expression((Node *) make_ands_explicit(RelationGetIndexPredicate(index)),
						   deparse_context_for(table_name, RelationGetRelid(table)), false, false);

	return (Experiment) {
		.index = index,
		.vector_type = TupleDescAttr(RelationGetDescr(index), 0)->atttypid,
		.key = psprintf("(%s)", TextDatumGetCString(key)),
		.rows = psprintf("FROM ONLY %s WHERE (%s)",
						 quote_qualified_identifier(schema_name, table_name), predicate),
		.k = k,
	};
}

static char *
distance_sql(const Experiment *experiment, const char *operand)
{
	StringInfoData sql;

	initStringInfo(&sql);
	generate_operator_clause(&sql, experiment->key, experiment->vector_type,
							 diskann_index_column(experiment->index).ordering_operator, operand,
							 experiment->vector_type);
	return sql.data;
}

static void
expect_rows(int spi_status)
{
	if (spi_status != SPI_OK_SELECT)
		elog(ERROR, "could not run a query for recall: %s", SPI_result_code_string(spi_status));
}

/*
 * Hashing the TID gives the same sample on every call, so that calls can be compared. NULLs and
 * zero vectors under cosine have no distance to anything, and so no neighbours to find.
 */
static void
draw_samples(Experiment *experiment, int wanted)
{
	char *sql = psprintf("SELECT %s, ctid %s AND (%s) <> 'NaN' ORDER BY hashtid(ctid) LIMIT %d",
						 experiment->key, experiment->rows,
						 distance_sql(experiment, experiment->key), wanted);

	expect_rows(SPI_execute(sql, true, 0));
	experiment->sample_count = (int) SPI_processed;
	experiment->samples = palloc0_array(Sample, SPI_processed);

	/* The TIDs point into SPI_tuptable, which lasts until SPI_finish. */
	for (int i = 0; i < experiment->sample_count; i++)
	{
		Datum *arguments = experiment->samples[i].arguments;
		bool isnull[2];

		heap_deform_tuple(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, arguments, isnull);
		arguments[0] = PointerGetDatum(PG_DETOAST_DATUM(arguments[0]));
	}
}

/* The index that a plan over one table scans, or InvalidOid. */
static Oid
scanned_index(const Plan *plan)
{
	while (plan != NULL && !IsA(plan, IndexScan))
		plan = outerPlan(plan);
	return plan != NULL ? ((const IndexScan *) plan)->indexid : InvalidOid;
}

/* Plans the search for a sample's neighbours, through the index or by a sequential scan. */
static SPIPlanPtr
plan_search(const Experiment *experiment, bool through_index)
{
	Oid types[] = {experiment->vector_type, TIDOID};
	Oid wanted_index = through_index ? RelationGetRelid(experiment->index) : InvalidOid;
	char *sql = psprintf("SELECT %s %s AND ctid <> $2 ORDER BY 1 LIMIT %d",
						 distance_sql(experiment, "$1"), experiment->rows, experiment->k);
	SPIPlanPtr search = SPI_prepare_cursor(sql, lengthof(types), types, CURSOR_OPT_PARALLEL_OK);
	CachedPlan *plan;

	if (search == NULL)
		elog(ERROR, "could not prepare a query for recall: %s", SPI_result_code_string(SPI_result));

	override_setting("enable_seqscan", through_index ? "off" : "on");
	install_hook_once();
	planned_table = experiment->index->rd_index->indrelid;
	offered_index = wanted_index;
	PG_TRY();
	{
		plan = SPI_plan_get_cached_plan(search);
	}
	PG_FINALLY();
	{
		planned_table = InvalidOid;
	}
	PG_END_TRY();

	if (scanned_index(linitial_node(PlannedStmt, plan->stmt_list)->planTree) != wanted_index)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the planner cannot use index \"%s\" in this transaction",
					   RelationGetRelationName(experiment->index)),
				errhint("A new index may be unusable until older transactions have ended."));
	ReleaseCachedPlan(plan, NULL);
	return search;
}

/* Returns the neighbours' distances, without the NULLs, and adds the query's time to *elapsed. */
static double *
run_search(SPIPlanPtr search, Sample *sample, uint64 *count, instr_time *elapsed)
{
	double *distances;

	diskann_held_out_row = diskann_row_from_tid(DatumGetItemPointer(sample->arguments[1]));
	PG_TRY();
	{
		instr_time start;
		instr_time end;

		INSTR_TIME_SET_CURRENT(start);
		expect_rows(SPI_execute_plan(search, sample->arguments, NULL, true, 0));
		INSTR_TIME_SET_CURRENT(end);
		INSTR_TIME_ACCUM_DIFF(*elapsed, end, start);
	}
	PG_FINALLY();
	{
		diskann_held_out_row = 0;
	}
	PG_END_TRY();

	distances = palloc_array(double, SPI_processed);
	*count = 0;
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		bool isnull;
		Datum distance = SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &isnull);

		if (!isnull)
			distances[(*count)++] = DatumGetFloat8(distance);
	}
	SPI_freetuptable(SPI_tuptable);
	return distances;
}

/* Fills in every sample's true neighbours. Returns the total time in milliseconds. */
static double
search_exactly(Experiment *experiment)
{
	SPIPlanPtr search = plan_search(experiment, false);
	instr_time elapsed;

	INSTR_TIME_SET_ZERO(elapsed);
	for (int i = 0; i < experiment->sample_count; i++)
	{
		Sample *sample = &experiment->samples[i];

		sample->distances = run_search(search, sample, &sample->distance_count, &elapsed);
		experiment->neighbor_count += sample->distance_count;
	}
	return INSTR_TIME_GET_MILLISEC(elapsed);
}

/*
 * Rows are matched by distance, each once: any of several equally near rows is as good as another,
 * but none of them makes up for a nearer row that was missed.
 */
static uint64
count_true_neighbors(const Sample *sample, const double *distances, uint64 count)
{
	uint64 matches = 0;

	for (uint64 truth = 0, found = 0; truth < sample->distance_count && found < count;)
	{
		int order = float8_cmp_internal(sample->distances[truth], distances[found]);

		matches += order == 0;
		truth += order <= 0;
		found += order >= 0;
	}
	return matches;
}

/* Counts the true neighbours that the index finds. Returns the total time in milliseconds. */
static double
search_index(const Experiment *experiment, SPIPlanPtr search, uint64 *matches)
{
	instr_time elapsed;

	INSTR_TIME_SET_ZERO(elapsed);
	*matches = 0;
	for (int i = 0; i < experiment->sample_count; i++)
	{
		uint64 count;
		double *distances = run_search(search, &experiment->samples[i], &count, &elapsed);

		*matches += count_true_neighbors(&experiment->samples[i], distances, count);
		pfree(distances);
	}
	return INSTR_TIME_GET_MILLISEC(elapsed);
}

/* Adds one row to the result for each pool size. */
static void
measure(Experiment *experiment, const Datum *l_values, int l_value_count, ReturnSetInfo *result)
{
	double exact_ms = search_exactly(experiment);
	bool nothing_to_find = experiment->neighbor_count == 0;
	SPIPlanPtr search = plan_search(experiment, true);

	for (int i = 0; i < l_value_count; i++)
	{
		Datum values[4] = {l_values[i]};
		bool isnull[4] = {false, nothing_to_find, nothing_to_find, nothing_to_find};

		if (!nothing_to_find)
		{
			uint64 matches;
			double index_ms;

			/* A first, untimed pass keeps one pool size from paying for the others' reads. */
			override_l_value(l_values[i]);
			search_index(experiment, search, &matches);
			index_ms = search_index(experiment, search, &matches);

			values[1] = Float8GetDatum((double) matches / (double) experiment->neighbor_count);
			values[2] = Float8GetDatum(index_ms / experiment->sample_count);
			values[3] = Float8GetDatum(exact_ms / experiment->sample_count);
		}
		tuplestore_putvalues(result->setResult, result->setDesc, values, isnull);
	}
}

static int
positive_argument(FunctionCallInfo fcinfo, int position, const char *name)
{
	int value = PG_GETARG_INT32(position);

	if (value < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must be at least 1, not %d", name, value));
	return value;
}

PG_FUNCTION_INFO_V1(diskann_recall);

Datum
diskann_recall(PG_FUNCTION_ARGS)
{
	int k = positive_argument(fcinfo, 1, "k");
	int samples = positive_argument(fcinfo, 2, "samples");
	Relation table;
	Relation index = diskann_open_index(PG_GETARG_OID(0), AccessShareLock, &table);
	int guc_level = NewGUCNestLevel();
	Datum *l_values;
	int l_value_count;
	Oid caller;
	int security_context;
	Experiment experiment;

	/* Refuse a bad pool size before the exact searches, which may take minutes. */
	deconstruct_array_builtin(PG_GETARG_ARRAYTYPE_P(3), INT4OID, &l_values, NULL, &l_value_count);
	for (int i = 0; i < l_value_count; i++)
		override_l_value(l_values[i]);

	InitMaterializedSRF(fcinfo, 0);

	/* The index's expressions are the table owner's code, and must not get the caller's rights. */
	GetUserIdAndSecContext(&caller, &security_context);
	SetUserIdAndSecContext(table->rd_rel->relowner,
						   security_context | SECURITY_RESTRICTED_OPERATION | SECURITY_NOFORCE_RLS);
	override_setting("search_path", "pg_catalog, pg_temp");
	override_setting("plan_cache_mode", "force_generic_plan");
	override_setting("enable_indexscan", "on");
	override_setting("enable_sort", "on");

	SPI_connect();
	experiment = describe_experiment(table, index, k);
	draw_samples(&experiment, samples);
	measure(&experiment, l_values, l_value_count, (ReturnSetInfo *) fcinfo->resultinfo);
	SPI_finish();

	AtEOXact_GUC(false, guc_level);
	SetUserIdAndSecContext(caller, security_context);
	diskann_close_index(index, table, AccessShareLock);
	return (Datum) 0;
}
