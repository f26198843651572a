/*
 * Ordered scans. The core settles the order itself, so the executor never rechecks it.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "index_am/callbacks.h"
#include "index_am/column.h"
#include "index_am/exact_distance.h"
#include "index_am/inserter.h"
#include "index_am/keys.h"
#include "index_am/scan.h"
#include "index_am/scan_counts.h"
#include "pages/guard.h"
#include "pages/pages.h"
#include "pages/prefetch.h"
#include "server/compat.h"
#include "server/index_totals.h"
#include "server/settings.h"
#include "server/sorter.h"

typedef struct DiskannScan
{
	IndexScanDesc scan;
	MemoryContext context;     /* owns everything here */
	MemoryContext key_context; /* for what one search's conditions come to; NULL without any */
	DiskannPages pages;
	CoreScan *core;

	DiskannDemand *demand;
	DiskannDemand every_row; /* the demand unless a node steers the scan */
	const CoreFilter *filter;
	PlanState *guard;

	bool started;               /* since the last rescan */
	struct varlena *query;      /* detoasted, or NULL for SQL's NULL */
	struct varlena *query_copy; /* the same, if detoasting made a copy */
	CoreScanCounts counts_at_start;
	int64 rows_read;
	bool has_given_up; /* so that the node starts again with an exact plan */

	/* Made at first need, which most scans never have. */
	DiskannMeasurer *measurer;
	DiskannSorter *sorter;
} DiskannScan;

/* The core gets the rest of work_mem, since both may be full at once. */
static int
sorter_kilobytes(void)
{
	return work_mem / 4;
}

/* CoreScanHost */

static CoreDistanceKind
exact_distance(void *context, CoreRow row, double *distance)
{
	DiskannScan *state = context;
	Relation index = state->scan->indexRelation;

	/* An index expression may run SQL, and that may call the core. */
	if (index->rd_index->indkey.values[diskann_key_count(index)] == InvalidAttrNumber)
		diskann_finish_reads();

	if (state->measurer == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(state->context);

		state->measurer = diskann_measurer_create(state->scan, state->guard);
		MemoryContextSwitchTo(caller);
	}
	return diskann_measure(state->measurer, row, state->query, distance);
}

static void
prefetch_rows(void *context, const CoreRow *rows, int count)
{
	IndexScanDesc scan = ((DiskannScan *) context)->scan;
	Relation table = scan->heapRelation;

	/* In other kinds of table, a TID need not name a block. */
	if (table->rd_tableam != GetHeapamTableAmRoutine())
		return;
	for (int i = 0; i < count; i++)
	{
		ItemPointerData tid = diskann_checked_tid(scan->indexRelation, rows[i]);

		PrefetchBuffer(table, MAIN_FORKNUM, ItemPointerGetBlockNumber(&tid));
	}
}

static void
sort_begin(void *context)
{
	DiskannScan *state = context;
	MemoryContext caller = MemoryContextSwitchTo(state->context);

	if (state->sorter == NULL)
		state->sorter = diskann_sorter_create(sorter_kilobytes());
	else
		diskann_sorter_reset(state->sorter);
	MemoryContextSwitchTo(caller);
}

static void
sort_put(void *context, const int64 *keys, const uint64 *values, int count)
{
	for (int i = 0; i < count; i++)
		diskann_sorter_put(((DiskannScan *) context)->sorter, keys[i], values[i]);
}

static void
sort_finish(void *context)
{
	diskann_sorter_finish(((DiskannScan *) context)->sorter);
}

static bool
sort_next(void *context, int64 *key, uint64 *value)
{
	return diskann_sorter_next(((DiskannScan *) context)->sorter, key, value);
}

/* The access method's callbacks */

static void
free_core_scan(void *state)
{
	core_scan_free(((DiskannScan *) state)->core);
}

IndexScanDesc
diskann_begin_scan(Relation index, int key_count, int order_count)
{
	IndexScanDesc scan = RelationGetIndexScan(index, key_count, order_count);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "diskann scan", ALLOCSET_SMALL_SIZES);
	DiskannScan *state = MemoryContextAllocZero(context, sizeof(DiskannScan));
	CoreScanHost host = {
		.context = state,
		.exact_distance = exact_distance,
		.prefetch_rows = prefetch_rows,
		.sort_begin = sort_begin,
		.sort_put = sort_put,
		.sort_finish = sort_finish,
		.sort_next = sort_next,
	};

	diskann_attach_totals();
	scan->opaque = state;
	scan->xs_recheck = key_count > 0; /* the core knows only the keys' hashes */
	scan->xs_recheckorderby = false;
	scan->xs_orderbyvals = NULL;
	scan->xs_orderbynulls = NULL;

	state->scan = scan;
	state->context = context;
	if (key_count > 0)
		state->key_context = AllocSetContextCreate(context, "diskann keys", ALLOCSET_SMALL_SIZES);
	state->every_row.query.order = CORE_ORDER_EXACT;
	state->demand = &state->every_row;
	diskann_store_held_rows(index);
	diskann_init_pages(&state->pages, index, NULL);
	diskann_free_with_context(context, free_core_scan, state);
	diskann_check_core(index, core_scan_create(&state->pages.core, &host, &state->core));
	return scan;
}

static void
end_search(DiskannScan *state)
{
	const CoreScanCounts *before = &state->counts_at_start;
	CoreScanCounts now;
	DiskannTotals own = {.searches = 1};
	bool has_left_graph;

	if (!state->started)
		return;
	state->started = false;

	now = diskann_scan_counts(state->scan);
	own.hops = now.hops - before->hops;
	own.pages_missed = now.pages_missed - before->pages_missed;
	own.passes = now.sequential_passes - before->sequential_passes;
	has_left_graph =
		own.hops > 0 && (own.passes > 0 || now.searches_filtered > before->searches_filtered);
	own.plan_changes = has_left_graph || state->has_given_up;
	diskann_add_to_totals(RelationGetRelid(state->scan->indexRelation), &own);
}

void
diskann_rescan(IndexScanDesc scan, ScanKey keys, int key_count, ScanKey orders, int order_count)
{
	if (keys != NULL && scan->numberOfKeys > 0)
		memmove(scan->keyData, keys, scan->numberOfKeys * sizeof(ScanKeyData));
	if (orders != NULL && scan->numberOfOrderBys > 0)
		memmove(scan->orderByData, orders, scan->numberOfOrderBys * sizeof(ScanKeyData));
	end_search(scan->opaque);
}

static void
check_scan_is_supported(IndexScanDesc scan)
{
	if (scan->numberOfOrderBys != 1)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("index \"%s\" can only be scanned in order of one distance",
					   RelationGetRelationName(scan->indexRelation)),
				errhint("Let the planner choose another plan, with enable_seqscan = on."));

	/* We hold no pins, so VACUUM may recycle a TID that we return. MVCC hides the new row. */
	if (!IsMVCCSnapshot(scan->xs_snapshot))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("index \"%s\" can only be scanned with an MVCC snapshot",
					   RelationGetRelationName(scan->indexRelation)));
}

/* Detoasts the query once, rather than in each call of the operator. */
static void
take_query(DiskannScan *state, ScanKey order)
{
	MemoryContext caller;

	if (state->query_copy != NULL)
		pfree(state->query_copy);
	state->query = state->query_copy = NULL;
	if (order->sk_flags & SK_ISNULL)
		return;

	caller = MemoryContextSwitchTo(state->context);
	state->query = PG_DETOAST_DATUM(order->sk_argument);
	MemoryContextSwitchTo(caller);
	if (PointerGetDatum(state->query) != order->sk_argument)
		state->query_copy = state->query;
}

static void
take_keys(DiskannScan *state, CoreQuery *query)
{
	MemoryContext caller;

	if (state->key_context == NULL)
		return;
	MemoryContextReset(state->key_context);
	caller = MemoryContextSwitchTo(state->key_context);
	diskann_choose_keys(state->scan, query);
	MemoryContextSwitchTo(caller);
}

static void
start_search(DiskannScan *state)
{
	IndexScanDesc scan = state->scan;
	Relation index = scan->indexRelation;
	DiskannColumn column = diskann_index_column(index);
	const DiskannDemand *demand = state->demand;
	CoreQuery query = demand->query;
	CoreFilter filter;

	check_scan_is_supported(scan);
	state->pages.snapshot = scan->xs_snapshot;
	take_query(state, &scan->orderByData[0]);
	if (state->query != NULL)
		query.vector = diskann_query_elements(index, &column, state->query);
	take_keys(state, &query);
	query.pool = diskann_l_value_is;
	query.target_recall = diskann_search_target();
	query.beam_width = diskann_beam_width;
	query.held_out = diskann_held_out_row;
	query.memory_bytes = (size_t) (work_mem - sorter_kilobytes()) * 1024;
	if (state->filter != NULL)
	{
		filter = *state->filter;
		filter.limit = demand->rows_wanted;
		query.filter = &filter;
	}
	query.resume =
		diskann_iterative_search != DISKANN_ITERATIVE_OFF || query.order == CORE_ORDER_EXACT;
	if (demand->row_budget > 0)
		query.most_hops = core_effort(query.target_recall) *
						  (CORE_FIRST_ROW_HOPS + core_search_hops(demand->row_budget));

	compat_count_index_search(scan);
	state->counts_at_start = diskann_scan_counts(scan);
	state->rows_read = 0;
	state->has_given_up = false;
	diskann_check_core(index, core_scan_start(state->core, &query));
	state->started = true;
}

/* If rows go on passing as often as they have, and this scan keeps its share of them. */
static double
further_rows(const DiskannScan *state)
{
	const DiskannDemand *demand = state->demand;

	return (double) Max(demand->rows_wanted - demand->rows_kept, 1) * (state->rows_read + 1) /
		   (demand->rows_kept + 1);
}

bool
diskann_get_tuple(IndexScanDesc scan, ScanDirection direction)
{
	DiskannScan *state = scan->opaque;
	DiskannDemand *demand = state->demand;
	bool previous_used = demand->row_used || !demand->sees_each_row;
	CoreScanCounts counts;
	CoreRow row;

	Assert(ScanDirectionIsForward(direction));
	if (demand->row_budget > 0 && demand->rows_read >= demand->row_budget)
		state->has_given_up = demand->is_over_budget = true;
	if (demand->is_over_budget)
		return false;
	if (!state->started)
		start_search(state);

	core_scan_expect(state->core, further_rows(state));
	diskann_check_core(scan->indexRelation, core_scan_next(state->core, previous_used, &row));
	diskann_last_scan_counts = counts = diskann_scan_counts(scan);
	if (row == 0)
	{
		demand->is_over_budget =
			counts.searches_abandoned > state->counts_at_start.searches_abandoned;
		demand->ran_short |= counts.rows_dropped > state->counts_at_start.rows_dropped;
		state->has_given_up = demand->is_over_budget || demand->ran_short;
		return false;
	}

	demand->row_used = false;
	demand->rows_read++;
	state->rows_read++;
	scan->xs_heaptid = diskann_checked_tid(scan->indexRelation, row);
	return true;
}

void
diskann_steer_scan(IndexScanDesc scan, DiskannDemand *demand, const CoreFilter *filter,
				   PlanState *guard)
{
	DiskannScan *state = scan->opaque;

	state->demand = demand;
	state->filter = filter;
	state->guard = guard;
}

bool
diskann_has_row_codes(Relation index)
{
	return diskann_read_summary(index).has_row_codes;
}

CoreScanCounts
diskann_scan_counts(IndexScanDesc scan)
{
	return core_scan_counts(((DiskannScan *) scan->opaque)->core);
}

void
diskann_end_scan(IndexScanDesc scan)
{
	DiskannScan *state = scan->opaque;

	end_search(state);
	if (state->measurer != NULL)
		diskann_measurer_end(state->measurer);
	if (state->sorter != NULL)
		diskann_sorter_end(state->sorter);
	MemoryContextDelete(state->context);
	scan->opaque = NULL;
}
