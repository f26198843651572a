/*
 * The three ways to read a filter's rows: from one index, from a bitmap, or from a whole plan.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "executor/executor.h"
#include "nodes/tidbitmap.h"

#include "pages/prefetch.h"
#include "search_node/filter.h"
#include "server/compat.h"
#include "server/row.h"

struct DiskannFilter
{
	CoreFilter core;
	CustomScanState *node;
	int executor_flags;
	Plan *plan;
	PlanState *state; /* NULL until it is needed */
	Relation table;
	bool has_ended; /* a scan or plan that was asked for another row might start again */

	/* A lone index is read directly, since a bitmap cannot be abandoned half made. */
	IndexScanDesc index_scan;

	TIDBitmap *bitmap;
	CompatBitmapReader bitmap_reader;
	int next_offset; /* in the reader's page */

	BlockNumber roots_block;
	OffsetNumber roots[MaxHeapTuplesPerPage];
};

PlanState *
diskann_start_child(CustomScanState *node, int executor_flags, Plan *plan)
{
	EState *estate = node->ss.ps.state;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	PlanState *child = ExecInitNode(plan, estate, executor_flags);

	node->custom_ps = lappend(node->custom_ps, child);
	MemoryContextSwitchTo(caller);
	return child;
}

/* The plan may call the core for another index, so our own reads must have ended. */
static MemoryContext
enter_executor(DiskannFilter *filter)
{
	diskann_finish_reads();
	return MemoryContextSwitchTo(filter->node->ss.ps.state->es_query_cxt);
}

static void
rewind_plan(DiskannFilter *filter)
{
	if (filter->state == NULL)
		filter->state = diskann_start_child(filter->node, filter->executor_flags, filter->plan);
	ExecReScan(filter->state);
	filter->has_ended = false;
}

/* One index */

static void
begin_index(void *context)
{
	DiskannFilter *filter = context;
	MemoryContext caller = enter_executor(filter);
	BitmapIndexScanState *keys;

	rewind_plan(filter);
	keys = castNode(BitmapIndexScanState, filter->state);
	if (filter->index_scan == NULL)
		filter->index_scan =
			compat_index_beginscan(filter->table, keys->biss_RelationDesc,
								   keys->ss.ps.state->es_snapshot, keys->biss_NumScanKeys, 0);
	index_rescan(filter->index_scan, keys->biss_ScanKeys, keys->biss_NumScanKeys, NULL, 0);
	MemoryContextSwitchTo(caller);
}

static int
next_from_index(void *context, CoreRow *rows, int room)
{
	DiskannFilter *filter = context;
	PlanState *node = filter->state;
	MemoryContext caller = enter_executor(filter);
	int count = 0;

	if (node->instrument != NULL)
		InstrStartNode(node->instrument);
	while (count < room && !filter->has_ended)
	{
		ItemPointer tid = index_getnext_tid(filter->index_scan, ForwardScanDirection);

		filter->has_ended = tid == NULL;
		if (!filter->has_ended)
			rows[count++] = diskann_row_from_tid(tid);
	}
	if (node->instrument != NULL)
		InstrStopNode(node->instrument, count);
	MemoryContextSwitchTo(caller);
	return count;
}

/* A bitmap */

static void
begin_bitmap(void *context)
{
	DiskannFilter *filter = context;
	MemoryContext caller = enter_executor(filter);

	if (filter->bitmap == NULL)
	{
		rewind_plan(filter);
		filter->bitmap = (TIDBitmap *) MultiExecProcNode(filter->state);
	}
	else
		compat_bitmap_end(&filter->bitmap_reader);
	compat_bitmap_begin(&filter->bitmap_reader, filter->bitmap);
	filter->next_offset = 0;
	MemoryContextSwitchTo(caller);
}

static int
next_from_bitmap(void *context, CoreRow *rows, int room)
{
	DiskannFilter *filter = context;
	CompatBitmapReader *page = &filter->bitmap_reader;
	int count = 0;

	while (count < room)
	{
		if (filter->next_offset >= page->offset_count)
		{
			if (!compat_bitmap_next_page(page))
				break;
			filter->next_offset = 0;
		}
		else
			rows[count++] = diskann_row_at(page->block, page->offsets[filter->next_offset++]);
	}
	return count;
}

/* A whole plan */

static void
begin_plan(void *context)
{
	DiskannFilter *filter = context;
	MemoryContext caller = enter_executor(filter);

	rewind_plan(filter);
	filter->roots_block = InvalidBlockNumber;
	MemoryContextSwitchTo(caller);
}

static int
next_from_plan(void *context, CoreRow *rows, int room)
{
	DiskannFilter *filter = context;
	MemoryContext caller = enter_executor(filter);
	int count = 0;

	while (count < room && !filter->has_ended)
	{
		TupleTableSlot *row = ExecProcNode(filter->state);
		bool is_null;

		filter->has_ended = TupIsNull(row);
		if (!filter->has_ended)
			rows[count++] =
				diskann_row_from_tid(DatumGetItemPointer(slot_getattr(row, 1, &is_null)));
	}
	MemoryContextSwitchTo(caller);
	return count;
}

/* The row is visible to our snapshot, so it was on its chain before the page was first read. */
static CoreRow
root_of_hot_chain(void *context, CoreRow row)
{
	DiskannFilter *filter = context;
	ItemPointerData tid = diskann_tid_from_row(row);
	BlockNumber block = ItemPointerGetBlockNumber(&tid);
	OffsetNumber root;

	if (block != filter->roots_block)
	{
		Buffer buffer;

		diskann_finish_reads();
		buffer = ReadBuffer(filter->table, block);
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		heap_get_root_tuples(BufferGetPage(buffer), filter->roots);
		UnlockReleaseBuffer(buffer);
		filter->roots_block = block;
	}
	root = filter->roots[ItemPointerGetOffsetNumber(&tid) - 1];
	return OffsetNumberIsValid(root) ? diskann_row_at(block, root) : 0;
}

DiskannFilter *
diskann_filter_create(CustomScanState *node, int executor_flags, Plan *plan,
					  const DiskannFilterOptions *options, Relation table)
{
	DiskannFilter *filter = palloc0(sizeof(DiskannFilter));

	filter->node = node;
	filter->executor_flags = executor_flags;
	filter->plan = plan;
	filter->table = table;
	filter->core = (CoreFilter){
		.context = filter,
		.is_incremental = options->is_incremental,
		.is_trusted = options->is_trusted,
		.rows = options->rows,
		.start_time = options->start_time,
		.row_time = options->row_time,
	};
	switch (options->source)
	{
		case DISKANN_FROM_INDEX:
			filter->core.begin = begin_index;
			filter->core.next = next_from_index;
			break;
		case DISKANN_FROM_BITMAP:
			filter->core.begin = begin_bitmap;
			filter->core.next = next_from_bitmap;
			break;
		case DISKANN_FROM_ROWS:
			filter->core.begin = begin_plan;
			filter->core.next = next_from_plan;
			if (table->rd_tableam == GetHeapamTableAmRoutine())
				filter->core.root_of = root_of_hot_chain;
			break;
	}
	return filter;
}

const CoreFilter *
diskann_filter_for_core(const DiskannFilter *filter)
{
	return &filter->core;
}

void
diskann_filter_reset(DiskannFilter *filter)
{
	if (filter->bitmap == NULL)
		return;
	compat_bitmap_end(&filter->bitmap_reader);
	tbm_free(filter->bitmap);
	filter->bitmap = NULL;
}

void
diskann_filter_end(DiskannFilter *filter)
{
	diskann_filter_reset(filter);
	if (filter->index_scan != NULL)
		index_endscan(filter->index_scan);
}
