/*
 * The search node. It collects the rows that the query wants, and only then returns any.
 *
 * A graph search can find a nearer row after a farther one, and can take longer than expected.
 * Since no row has left yet, the node can sort the first kind into place, and answer the second by
 * starting again with an exact plan. docs/planner.md describes its modes.
 */
#include "postgres.h"

#include "common/int.h"
#include "executor/executor.h"
#include "nodes/extensible.h"
#include "optimizer/cost.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "search_node/batch.h"
#include "search_node/input.h"
#include "search_node/quota.h"
#include "search_node/scans.h"
#include "server/compat.h"
#include "server/settings.h"

/* A cursor's first batch. The node cannot know how many rows will be fetched. */
#define FIRST_STREAMED_ROWS 20

typedef struct SearchState
{
	CustomScanState scan;
	DiskannSearchOptions options;
	const Sort *keys;
	List *expressions;
	DiskannInput input;
	DiskannQuota quota;
	uint64 fallbacks;

	/* Made at first need */
	DiskannBatch *batch;
	DiskannBatch *spare_batch;
	DiskannBatch *late_rows;

	/* Of the current run */
	bool is_started;
	bool input_ended;
	int64 page_rows;   /* if the offset is taken page by page; otherwise 0 */
	int64 rows_wanted; /* offset and count */
	int64 rows_returned;
	int64 batch_end;     /* rows_returned at which the next batch is due */
	DiskannKey last_key; /* of the latest row returned, if rows can come too late */
} SearchState;

static void *
private_member(const SearchState *state, int member)
{
	return list_nth(castNode(CustomScan, state->scan.ss.ps.plan)->custom_private, member);
}

static TupleDesc
row_type(const SearchState *state)
{
	return state->scan.ss.ss_ScanTupleSlot->tts_tupleDescriptor;
}

static bool
is_open_ended(const SearchState *state)
{
	return state->options.mode == DISKANN_COLLECT_FOR_LOCKS ||
		   state->options.mode == DISKANN_STREAM;
}

static void
empty_batch(SearchState *state, DiskannBatch **batch, int64 bound)
{
	if (*batch == NULL)
		*batch = diskann_batch_create(state->scan.ss.ps.state, row_type(state), state->keys);
	diskann_batch_clear(*batch, bound);
}

/* Collecting */

static void
add_input_row(SearchState *state, DiskannBatch *batch, TupleTableSlot *row)
{
	ItemPointerData position;

	state->scan.ss.ss_currentRelation = diskann_current_position(state->input.current, &position);
	diskann_batch_add(batch, row, &position);
}

/* The row belongs before one that has left. Returning it at the very end keeps it from being lost.
 */
static void
set_late_row_aside(SearchState *state, TupleTableSlot *row)
{
	if (state->late_rows == NULL)
		empty_batch(state, &state->late_rows, 0);
	add_input_row(state, state->late_rows, row);
}

/* Adds rows to the batch until the quota is met. False if the search turned out to be useless. */
static bool
collect_rows(SearchState *state)
{
	DiskannInput *input = &state->input;
	bool takes_all = input->is_exact || state->options.mode == DISKANN_HOLD_BACK;
	TupleTableSlot *row;

	while ((row = diskann_input_next(input)) != NULL)
	{
		/* Such a row may or may not decide its group's place: only all of the rows can tell. */
		if (state->quota.groups != NULL && diskann_input_is_before_numbers(input))
			return false;

		ResetExprContext(state->scan.ss.ps.ps_ExprContext);
		if (is_open_ended(state) && state->rows_returned > 0 &&
			diskann_quota_compare(&state->quota, row, &state->last_key) < 0)
		{
			set_late_row_aside(state, row);
			continue;
		}
		add_input_row(state, state->batch, row);
		if (!takes_all && diskann_quota_count(&state->quota, row))
			return true;
	}
	state->input_ended = true;
	return !input->demand.is_over_budget &&
		   !(input->demand.ran_short && diskann_iterative_search != DISKANN_ITERATIVE_OFF);
}

static void
collect_exactly(SearchState *state)
{
	bool is_bounded = state->options.feeds_limit && state->rows_wanted < PG_INT64_MAX;

	empty_batch(state, &state->batch, is_bounded ? state->rows_wanted : 0);
	diskann_input_exactly(&state->input);
	collect_rows(state);
}

static CoreOrder
order_for_scans(const DiskannSearchOptions *options)
{
	if (options->mode == DISKANN_HOLD_BACK)
		return CORE_ORDER_STRICT;
	return options->with_ties ? CORE_ORDER_SORTED : CORE_ORDER_RELAXED;
}

/*
 * A deeper search may find a row that a shallower one missed, which would shift every later row
 * onto the next page, and so show one twice. An offset of whole pages is therefore collected page
 * by page, just as the queries for the earlier pages collected it.
 */
static int64
page_rows_for(const SearchState *state, const DiskannRequest *request)
{
	bool is_paging = state->options.feeds_limit && request->offset > 0 && request->count > 1 &&
					 request->offset % request->count == 0;

	return is_paging ? request->count : 0;
}

static bool
must_be_exact(const SearchState *state, const DiskannRequest *request)
{
	/* A cached plan outlives the settings under which it was made. */
	if (!enable_indexscan || diskann_wants_exact_results() || !request->is_in_order)
		return true;
	if (state->options.mode == DISKANN_STREAM)
		return !diskann_stream_cursors;
	return request->count == PG_INT64_MAX;
}

static void
collect_first_batch(SearchState *state)
{
	DiskannRequest request =
		diskann_evaluate_request(&state->scan, state->expressions, state->options.metric);
	DiskannDemand *demand = &state->input.demand;
	int64 size;

	if (pg_add_s64_overflow(request.count, request.offset, &state->rows_wanted))
		state->rows_wanted = PG_INT64_MAX;
	state->page_rows = page_rows_for(state, &request);
	state->rows_returned = 0;
	state->input_ended = false;
	state->is_started = true;
	if (state->late_rows != NULL)
		diskann_batch_clear(state->late_rows, 0);
	if (must_be_exact(state, &request))
	{
		collect_exactly(state);
		return;
	}

	if (state->options.mode == DISKANN_STREAM)
		size = FIRST_STREAMED_ROWS;
	else
		size = state->page_rows > 0 ? state->page_rows : state->rows_wanted;
	state->batch_end = size;

	empty_batch(state, &state->batch, 0);
	diskann_quota_reset(&state->quota, size);
	diskann_input_search(&state->input, &request);
	demand->query.order = order_for_scans(&state->options);
	demand->query.expected_rows = (uint64) size + state->options.with_ties;
	demand->query.in_pages = state->page_rows > 0;
	demand->rows_wanted = size;
	if (!collect_rows(state))
	{
		state->fallbacks++;
		collect_exactly(state);
	}
}

/* The rows not yet returned go into the new batch. */
static void
collect_further_batch(SearchState *state)
{
	TupleTableSlot *row = state->scan.ss.ss_ScanTupleSlot;
	DiskannBatch *previous = state->batch;
	int64 size = state->page_rows > 0 ? state->page_rows : (state->rows_returned + 1) / 2;

	state->batch_end += size;

	/* All rows but the batch's last have been collected with all of their ties. */
	if (diskann_batch_size(previous) > size)
		return;

	state->batch = state->spare_batch;
	state->spare_batch = previous;
	empty_batch(state, &state->batch, 0);
	diskann_quota_reset(&state->quota, size);
	while (diskann_batch_take(previous, row))
	{
		diskann_batch_add(state->batch, row, &row->tts_tid);
		diskann_quota_count(&state->quota, row);
	}
	state->input.demand.rows_wanted = state->input.demand.rows_kept + size;
	if (collect_rows(state))
		return;

	/* Only pages have a budget, and the Limit has discarded all of the rows so far. */
	Assert(state->page_rows > 0);
	state->fallbacks++;
	collect_exactly(state);
	for (int64 skipped = 0; skipped < state->rows_returned; skipped++)
	{
		if (!diskann_batch_take(state->batch, row))
			break;
	}
}

/* Returning */

static bool
take_late_row(SearchState *state, TupleTableSlot *row)
{
	if (state->late_rows == NULL || diskann_batch_size(state->late_rows) == 0)
		return false;
	if (state->options.mode == DISKANN_STREAM)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a streaming cursor was read to its end, but has left out %lld rows",
					   (long long) diskann_batch_size(state->late_rows)),
				errdetail("The search found them after it had returned farther ones."),
				errhint("Give the query a LIMIT, or set diskann.stream_cursors = off."));
	return diskann_batch_take(state->late_rows, row);
}

/* Not through ExecScan, whose handling of EvalPlanQual is for nodes that read a table. */
static TupleTableSlot *
next_row(CustomScanState *node)
{
	SearchState *state = (SearchState *) node;
	TupleTableSlot *row = node->ss.ss_ScanTupleSlot;

	if (!state->is_started)
		collect_first_batch(state);
	else if (!state->input_ended && state->rows_returned == state->batch_end &&
			 (is_open_ended(state) || state->page_rows > 0))
		collect_further_batch(state);

	if (!diskann_batch_take(state->batch, row) && !take_late_row(state, row))
		return NULL;
	state->rows_returned++;
	if (is_open_ended(state))
		diskann_quota_copy_key(&state->quota, row, &state->last_key);
	if (node->ss.ss_currentRelation != NULL)
		row->tts_tableOid = RelationGetRelid(node->ss.ss_currentRelation);

	if (node->ss.ps.ps_ProjInfo == NULL)
		return row;
	ResetExprContext(node->ss.ps.ps_ExprContext);
	node->ss.ps.ps_ExprContext->ecxt_scantuple = row;
	return ExecProject(node->ss.ps.ps_ProjInfo);
}

/* The executor's other calls */

static void
begin_search(CustomScanState *node, EState *estate, int flags)
{
	SearchState *state = (SearchState *) node;

	memcpy(&state->options, diskann_bytes_of(private_member(state, DISKANN_OPTIONS)),
		   sizeof(state->options));
	state->keys = private_member(state, DISKANN_SORT);
	state->expressions = diskann_prepare_request(node);
	diskann_quota_init(&state->quota, &node->ss.ps, row_type(state), state->keys,
					   private_member(state, DISKANN_GROUP_CLAUSES), state->options.with_ties);

	/* We never read a plan backward, and would gain nothing if it kept its rows. */
	diskann_input_init(&state->input, node, &state->options,
					   flags & ~(EXEC_FLAG_REWIND | EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK));
}

static void
rescan_search(CustomScanState *node)
{
	SearchState *state = (SearchState *) node;

	ExecClearTuple(node->ss.ss_ScanTupleSlot);
	state->is_started = false;
	diskann_input_rescan(&state->input);
}

static void
end_search(CustomScanState *node)
{
	SearchState *state = (SearchState *) node;
	DiskannBatch *batches[] = {state->batch, state->spare_batch, state->late_rows};

	for (int i = 0; i < lengthof(batches); i++)
	{
		if (batches[i] != NULL)
			diskann_batch_end(batches[i]);
	}
	diskann_input_end(&state->input);
}

static void
explain_search(CustomScanState *node, List *ancestors, ExplainState *explain)
{
	SearchState *state = (SearchState *) node;
	List *index_names = NIL;
	ListCell *cell;

	if (state->options.mode == DISKANN_STREAM)
		ExplainPropertyBool("Streaming", true, explain);
	if (private_member(state, DISKANN_CUTOFFS) != NIL)
		ExplainPropertyBool("Distance Cutoff", true, explain);

	foreach(cell, (List *) private_member(state, DISKANN_FILTER_INDEXES))
		index_names =
			lappend(index_names, (char *) quote_identifier(get_rel_name(lfirst_oid(cell))));
	if (index_names != NIL)
		ExplainPropertyList("Filter Indexes", index_names, explain);

	if (explain->costs && state->options.row_budget > 0)
		ExplainPropertyFloat("Row Budget", NULL, state->options.row_budget, 0, explain);
	if (explain->analyze)
		ExplainPropertyUInteger("Fallbacks", NULL, state->fallbacks, explain);
}

static const CustomExecMethods exec_methods = {
	.CustomName = DISKANN_NODE_NAME,
	.BeginCustomScan = begin_search,
	.ExecCustomScan = next_row,
	.ReScanCustomScan = rescan_search,
	.EndCustomScan = end_search,
	.ExplainCustomScan = explain_search,
};

static Node *
create_state(CustomScan *plan)
{
	SearchState *state = (SearchState *) newNode(sizeof(SearchState), T_CustomScanState);

	state->scan.methods = &exec_methods;
	return (Node *) state;
}

const CustomScanMethods diskann_search_methods = {
	.CustomName = DISKANN_NODE_NAME,
	.CreateCustomScanState = create_state,
};
