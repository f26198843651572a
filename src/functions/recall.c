/*
 * diskann_recall: an index's recall and latency on the user's rows or queries, against exact
 * search.
 *
 * Both searches are the ORDER BY ... LIMIT query that an application would send, with no condition
 * but the sample's key and the user's filter, so the planner's choices and the executor's costs are
 * part of what is measured. Every query runs under the caller's snapshot.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "portability/instr_time.h"
#include "storage/bufmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/tuplestore.h"

#include "functions/open.h"
#include "functions/recall_filter.h"
#include "functions/recall_query.h"
#include "index_am/column.h"
#include "index_am/keys.h"
#include "index_am/scan_counts.h"
#include "server/row.h"

/* Version 1.0 has no arguments from QUERIES on. */
typedef enum Argument
{
	INDEX,
	K,
	SAMPLES,
	L_VALUES,
	QUERIES,
	FILTER
} Argument;

/* The result of version 1.0 ends before SELF_RECALL. */
typedef enum ResultColumn
{
	L_VALUE_IS,
	RECALL,
	INDEX_MS,
	EXACT_MS,
	SELF_RECALL,
	RESULT_COLUMNS
} ResultColumn;

/* What a search for a sample's vector returned. */
typedef struct Answer
{
	bool has_sample;
	int count;
	double *distances; /* of the other rows, ascending */
} Answer;

/* A row used as a query, or a query of the user's. */
typedef struct Sample
{
	ParamListInfo parameters;
	ItemPointerData tid;
	CoreRow row; /* as the index knows it; 0 if it is no row */
	double own_distance;
	Answer truth; /* with up to k other rows */
} Sample;

typedef struct Experiment
{
	DiskannRecallSubject subject;
	int k;
	Sample *samples;
	int sample_count;
	MemoryContext search_context; /* reset for each search */
} Experiment;

typedef struct Share
{
	uint64 found;
	uint64 wanted;
} Share;

static void
override_l_value(Datum l_value)
{
	diskann_override_setting("diskann.l_value_is", psprintf("%d", DatumGetInt32(l_value)));
}

/* After a HOT update, an index still has the TID of the row's first version on that page. */
static CoreRow
indexed_row(Relation table, ItemPointerData tid)
{
	if (table->rd_tableam == GetHeapamTableAmRoutine())
	{
		Buffer buffer = ReadBuffer(table, ItemPointerGetBlockNumber(&tid));
		OffsetNumber roots[MaxHeapTuplesPerPage];

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		heap_get_root_tuples(BufferGetPage(buffer), roots);
		UnlockReleaseBuffer(buffer);
		if (OffsetNumberIsValid(roots[ItemPointerGetOffsetNumber(&tid) - 1]))
			ItemPointerSetOffsetNumber(&tid, roots[ItemPointerGetOffsetNumber(&tid) - 1]);
	}
	return diskann_row_from_tid(&tid);
}

static void
draw_samples(Experiment *experiment, int wanted)
{
	const DiskannRecallSubject *subject = &experiment->subject;
	Oid distance = get_opcode(diskann_index_column(subject->index).ordering_operator);
	List *rows = diskann_run_recall_query(diskann_plan_sample(subject, wanted), NULL);

	experiment->sample_count = list_length(rows);
	experiment->samples = palloc_array(Sample, list_length(rows));
	for (int i = 0; i < experiment->sample_count; i++)
	{
		const DiskannRecallRow *row = list_nth(rows, i);

		experiment->samples[i] = (Sample){
			.parameters = diskann_search_parameters(subject, row),
			.tid = row->tid,
			.row = indexed_row(subject->table, row->tid),
			.own_distance = DatumGetFloat8(OidFunctionCall2(distance, row->value, row->value)),
		};
	}
}

/* Values of another type are converted by their text, which serves for text and either vector. */
static void
take_queries(Experiment *experiment, ArrayType *queries)
{
	const DiskannRecallSubject *subject = &experiment->subject;
	Oid type = subject->index->rd_opcintype[diskann_key_count(subject->index)];
	Oid given_type = ARR_ELEMTYPE(queries);
	Datum *values;
	int16 length;
	bool is_by_value;
	char alignment;
	Oid output;
	bool is_varlena;
	Oid input;
	Oid input_parameter;

	get_typlenbyvalalign(given_type, &length, &is_by_value, &alignment);
	deconstruct_array(queries, given_type, length, is_by_value, alignment, &values, NULL,
					  &experiment->sample_count);
	getTypeOutputInfo(given_type, &output, &is_varlena);
	getTypeInputInfo(type, &input, &input_parameter);

	experiment->samples = palloc0_array(Sample, experiment->sample_count);
	for (int i = 0; i < experiment->sample_count; i++)
	{
		DiskannRecallRow query = {.value = values[i]};

		CHECK_FOR_INTERRUPTS();
		if (given_type != type)
			query.value = OidInputFunctionCall(input, OidOutputFunctionCall(output, values[i]),
											   input_parameter, -1);
		experiment->samples[i].parameters = diskann_search_parameters(subject, &query);
	}
}

/* Adds the query's time to *milliseconds. */
static Answer
search(const Experiment *experiment, PlannedStmt *plan, Sample *sample, bool hold_out,
	   double *milliseconds)
{
	MemoryContext caller = MemoryContextSwitchTo(experiment->search_context);
	Answer answer = {0};
	instr_time start;
	instr_time elapsed;
	List *rows;
	ListCell *cell;

	INSTR_TIME_SET_CURRENT(start);
	diskann_held_out_row = hold_out ? sample->row : 0;
	PG_TRY();
	{
		rows = diskann_run_recall_query(plan, sample->parameters);
	}
	PG_FINALLY();
	{
		diskann_held_out_row = 0;
	}
	PG_END_TRY();
	INSTR_TIME_SET_CURRENT(elapsed);
	INSTR_TIME_SUBTRACT(elapsed, start);
	*milliseconds += INSTR_TIME_GET_MILLISEC(elapsed);
	MemoryContextSwitchTo(caller);

	answer.distances = palloc_array(double, list_length(rows));
	foreach(cell, rows)
	{
		DiskannRecallRow *row = lfirst(cell);

		if (sample->row != 0 && ItemPointerEquals(&row->tid, &sample->tid))
			answer.has_sample = true;
		else if (answer.count < experiment->k)
			answer.distances[answer.count++] = DatumGetFloat8(row->value);
	}
	MemoryContextReset(experiment->search_context);
	return answer;
}

/* Fills in every sample's true neighbours. Returns the total time in milliseconds. */
static double
search_exactly(Experiment *experiment)
{
	PlannedStmt *plan = diskann_plan_search(&experiment->subject, (int64) experiment->k + 1, false);
	double milliseconds = 0;

	for (int i = 0; i < experiment->sample_count; i++)
	{
		Sample *sample = &experiment->samples[i];

		sample->truth = search(experiment, plan, sample, false, &milliseconds);
	}
	return milliseconds;
}

/*
 * Rows are matched by distance, each once: any of several equally near rows is as good as another,
 * but none of them makes up for a nearer row that was missed.
 */
static uint64
count_true_neighbors(const Answer *truth, const Answer *answer)
{
	uint64 matches = 0;

	for (int wanted = 0, found = 0; wanted < truth->count && found < answer->count;)
	{
		int order = float8_cmp_internal(truth->distances[wanted], answer->distances[found]);

		matches += order == 0;
		wanted += order <= 0;
		found += order >= 0;
	}
	return matches;
}

/* Each sample is held out of the graph, and so behaves as a query from outside the table. */
static Share
find_neighbors(const Experiment *experiment, PlannedStmt *plan, double *milliseconds)
{
	Share share = {0};

	for (int i = 0; i < experiment->sample_count; i++)
	{
		Sample *sample = &experiment->samples[i];
		Answer answer = search(experiment, plan, sample, true, milliseconds);

		/* A search that turned exact returns the sample too, which takes one of the k places. */
		share.wanted += Min(sample->truth.count, experiment->k - answer.has_sample);
		share.found += count_true_neighbors(&sample->truth, &answer);
		pfree(answer.distances);
	}
	return share;
}

/* Compares the answer's k-th other row with the sample. One that is missing is farther. */
static int
compare_last_place(const Answer *answer, int k, const Sample *sample)
{
	return answer->count < k ? 1
							 : float8_cmp_internal(answer->distances[k - 1], sample->own_distance);
}

/* A row that no search can reach is nobody's neighbour in the sample, so recall may not show it. */
static Share
find_samples(const Experiment *experiment, PlannedStmt *plan)
{
	Share share = {0};
	double milliseconds = 0;

	for (int i = 0; i < experiment->sample_count; i++)
	{
		Sample *sample = &experiment->samples[i];
		Answer answer = search(experiment, plan, sample, false, &milliseconds);
		/* A filter may reject the row. By inner product, k others may be nearer to it than itself.
		 */
		bool may_pass =
			sample->row != 0 && (experiment->subject.filter == NULL || sample->truth.has_sample);

		if (may_pass && compare_last_place(&sample->truth, experiment->k, sample) >= 0)
		{
			share.wanted++;
			share.found +=
				answer.has_sample || compare_last_place(&answer, experiment->k, sample) == 0;
		}
		pfree(answer.distances);
	}
	return share;
}

static Datum
ratio(double total, uint64 count)
{
	return Float8GetDatum(total / (double) Max(count, 1));
}

/* Adds one row to the result for each pool size. */
static void
measure(Experiment *experiment, const Datum *l_values, int l_value_count, ReturnSetInfo *result)
{
	double exact_ms = search_exactly(experiment);

	for (int i = 0; i < l_value_count; i++)
	{
		Datum values[RESULT_COLUMNS] = {[L_VALUE_IS] = l_values[i]};
		bool isnull[RESULT_COLUMNS] = {0};
		double index_ms = 0;
		PlannedStmt *plan;
		Share samples;
		Share neighbors;

		/* The untimed searches go first, so that no pool size pays for the others' reads. */
		override_l_value(l_values[i]);
		plan = diskann_plan_search(&experiment->subject, experiment->k, true);
		samples = find_samples(experiment, plan);
		neighbors = find_neighbors(experiment, plan, &index_ms);

		values[RECALL] = ratio((double) neighbors.found, neighbors.wanted);
		values[INDEX_MS] = ratio(index_ms, experiment->sample_count);
		values[EXACT_MS] = ratio(exact_ms, experiment->sample_count);
		values[SELF_RECALL] = ratio((double) samples.found, samples.wanted);
		isnull[RECALL] = isnull[INDEX_MS] = isnull[EXACT_MS] = neighbors.wanted == 0;
		isnull[SELF_RECALL] = samples.wanted == 0;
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

static bool
is_given(FunctionCallInfo fcinfo, int argument)
{
	return argument < PG_NARGS() && !PG_ARGISNULL(argument);
}

/*
 * The index's expressions are the table owner's code, and must not get the caller's rights. A
 * filter is the caller's code, and must not get the owner's.
 */
static void
choose_user(const DiskannRecallSubject *subject, int security_context)
{
	if (subject->filter != NULL)
	{
		diskann_check_expressions_are_trusted(subject->index);
		return;
	}
	SetUserIdAndSecContext(subject->table->rd_rel->relowner,
						   security_context | SECURITY_RESTRICTED_OPERATION);
	diskann_override_setting("search_path", "pg_catalog, pg_temp");
}

static void
run_experiment(FunctionCallInfo fcinfo, ReturnSetInfo *result)
{
	Experiment experiment = {.k = positive_argument(fcinfo, K, "k")};
	DiskannRecallSubject *subject = &experiment.subject;
	int samples = positive_argument(fcinfo, SAMPLES, "samples");
	int guc_level = NewGUCNestLevel();
	Datum *l_values;
	int l_value_count;
	int security_context;

	subject->index = diskann_open_index(PG_GETARG_OID(INDEX), AccessShareLock, &subject->table);
	subject->searches_one_key = !is_given(fcinfo, QUERIES);
	if (is_given(fcinfo, FILTER))
		subject->filter = text_to_cstring(PG_GETARG_TEXT_PP(FILTER));
	if (is_given(fcinfo, QUERIES))
		take_queries(&experiment, PG_GETARG_ARRAYTYPE_P(QUERIES));

	/* Refuse a bad pool size before the exact searches, which may take minutes. */
	deconstruct_array_builtin(PG_GETARG_ARRAYTYPE_P(L_VALUES), INT4OID, &l_values, NULL,
							  &l_value_count);
	for (int i = 0; i < l_value_count; i++)
		override_l_value(l_values[i]);

	GetUserIdAndSecContext(&subject->reader, &security_context);
	choose_user(subject, security_context);

	experiment.search_context =
		AllocSetContextCreate(CurrentMemoryContext, "diskann recall", ALLOCSET_DEFAULT_SIZES);
	if (!is_given(fcinfo, QUERIES))
		draw_samples(&experiment, samples);
	measure(&experiment, l_values, l_value_count, result);
	MemoryContextDelete(experiment.search_context);

	AtEOXact_GUC(false, guc_level);
	SetUserIdAndSecContext(subject->reader, security_context);
	diskann_close_index(subject->index, subject->table, AccessShareLock);
}

PG_FUNCTION_INFO_V1(diskann_recall);

Datum
diskann_recall(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);
	if (result->setDesc->natts > RESULT_COLUMNS)
		elog(ERROR, "function must return at most %d columns", RESULT_COLUMNS);

	/* Like a strict function, except in its last arguments. */
	for (int argument = INDEX; argument < QUERIES; argument++)
	{
		if (PG_ARGISNULL(argument))
			return (Datum) 0;
	}
	run_experiment(fcinfo, result);
	return (Datum) 0;
}
