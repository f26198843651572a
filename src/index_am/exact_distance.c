/*
 * Exact distances, from the table.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "access/tableam.h"
#include "executor/executor.h"

#include "index_am/exact_distance.h"
#include "index_am/keys.h"
#include "pages/guard.h"
#include "server/compat.h"

struct DiskannMeasurer
{
	IndexScanDesc scan;
	PlanState *guard;      /* or NULL */
	AttrNumber attribute;  /* the vector's, in the table */
	ExprState *expression; /* or else what gives it */
	EState *executor;

	/* The scan's own fetch state belongs to the row that the executor is looking at. */
	IndexFetchTableData *fetch;
	TupleTableSlot *slot;
};

DiskannMeasurer *
diskann_measurer_create(IndexScanDesc scan, PlanState *guard)
{
	DiskannMeasurer *measurer = palloc0(sizeof(DiskannMeasurer));
	Relation index = scan->indexRelation;

	measurer->scan = scan;
	measurer->guard = guard;
	measurer->executor = CreateExecutorState();
	measurer->attribute = index->rd_index->indkey.values[diskann_key_count(index)];
	if (measurer->attribute == InvalidAttrNumber)
		measurer->expression =
			ExecPrepareExpr(llast(RelationGetIndexExpressions(index)), measurer->executor);
	measurer->fetch = compat_index_fetch_begin(scan->heapRelation);
	measurer->slot = table_slot_create(scan->heapRelation, NULL);
	GetPerTupleExprContext(measurer->executor)->ecxt_scantuple = measurer->slot;
	return measurer;
}

/* The guard is waiting for the scan's next row, so its conditions are not being evaluated. */
static bool
passes_guard(DiskannMeasurer *measurer)
{
	ExprContext *context;

	if (measurer->guard == NULL)
		return true;
	context = measurer->guard->ps_ExprContext;
	context->ecxt_scantuple = measurer->slot;
	return ExecQualAndReset(castNode(IndexScanState, measurer->guard)->indexqualorig, context) &&
		   ExecQualAndReset(measurer->guard->qual, context);
}

static CoreDistanceKind
measure_fetched_row(DiskannMeasurer *measurer, const struct varlena *query, double *distance)
{
	ScanKey order = &measurer->scan->orderByData[0];
	Datum vector;
	bool is_null;

	if (measurer->expression != NULL)
		vector = ExecEvalExpr(measurer->expression, GetPerTupleExprContext(measurer->executor),
							  &is_null);
	else
		vector = slot_getattr(measurer->slot, measurer->attribute, &is_null);
	if (is_null || query == NULL)
		return CORE_DISTANCE_NULL;
	*distance = DatumGetFloat8(
		FunctionCall2Coll(&order->sk_func, order->sk_collation, vector, PointerGetDatum(query)));
	return CORE_DISTANCE_VALUE;
}

CoreDistanceKind
diskann_measure(DiskannMeasurer *measurer, CoreRow row, const struct varlena *query,
				double *distance)
{
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(measurer->executor));
	ItemPointerData tid = diskann_checked_tid(measurer->scan->indexRelation, row);
	CoreDistanceKind kind = CORE_DISTANCE_ROW_INVISIBLE;
	bool call_again = false; /* stays false: an MVCC snapshot sees one version of a row */

	if (table_index_fetch_tuple(measurer->fetch, &tid, measurer->scan->xs_snapshot, measurer->slot,
								&call_again, NULL) &&
		passes_guard(measurer))
		kind = measure_fetched_row(measurer, query, distance);

	ExecClearTuple(measurer->slot);
	table_index_fetch_reset(measurer->fetch);
	MemoryContextSwitchTo(caller);
	ResetPerTupleExprContext(measurer->executor);
	return kind;
}

void
diskann_measurer_end(DiskannMeasurer *measurer)
{
	ExecDropSingleTupleTableSlot(measurer->slot);
	table_index_fetch_end(measurer->fetch);
	FreeExecutorState(measurer->executor);
}
