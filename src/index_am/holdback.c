/*
 * A strict scan can tell only at its end that it has left rows out. Collecting the Limit's rows
 * first lets the plan below it run again, whatever that plan is, before anyone has seen them.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/tuplestore.h"

#include "index_am/holdback.h"
#include "index_am/node_wrapper.h"

typedef struct Holdback
{
	DiskannNodeWrapper limit;
	DiskannRerunTest needs_rerun;
	Tuplestorestate *rows; /* NULL until the first row is asked for, and after a rescan */
	TupleTableSlot *stored_row;
	TupleTableSlot *result; /* of the kind that the parent's expressions were compiled for */
} Holdback;

static dlist_head holdbacks = DLIST_STATIC_INIT(holdbacks);

static void
discard_rows(Datum argument)
{
	Holdback *holdback = (Holdback *) DatumGetPointer(argument);

	ExecClearTuple(holdback->stored_row);
	tuplestore_end(holdback->rows);
	holdback->rows = NULL;
}

/* Unlike a rescan of the Limit, this keeps its count and offset, which may be volatile. */
static void
rewind_limit(LimitState *limit)
{
	limit->position = 0;
	limit->subSlot = NULL;
	limit->lstate = LIMIT_RESCAN;
	ExecReScan(outerPlanState(limit));
}

static void
collect_rows(Holdback *holdback)
{
	PlanState *node = holdback->limit.node;
	LimitState *limit = castNode(LimitState, node);
	MemoryContext caller = MemoryContextSwitchTo(node->state->es_query_cxt);

	holdback->rows = tuplestore_begin_heap(false, false, work_mem);
	MemoryContextSwitchTo(caller);

	/* Runs at the next rescan, or at the end of the query. */
	RegisterExprContextCallback(node->ps_ExprContext, discard_rows, PointerGetDatum(holdback));

	for (;;)
	{
		TupleTableSlot *row = holdback->limit.next_row(node);

		if (!TupIsNull(row))
			tuplestore_puttupleslot(holdback->rows, row);
		else if (holdback->needs_rerun(limit))
		{
			tuplestore_clear(holdback->rows);
			rewind_limit(limit);
		}
		else
			return;
	}
}

static TupleTableSlot *
next_held_row(PlanState *node)
{
	Holdback *holdback = (Holdback *) diskann_find_wrapper(&holdbacks, node);

	/* No plan that streams from a diskann scan can run backwards. */
	Assert(ScanDirectionIsForward(node->state->es_direction));
	CHECK_FOR_INTERRUPTS();

	if (holdback->rows == NULL)
		collect_rows(holdback);
	if (!tuplestore_gettupleslot(holdback->rows, true, false, holdback->stored_row))
		return NULL;
	return ExecCopySlot(holdback->result, holdback->stored_row);
}

void
diskann_hold_back(LimitState *limit, DiskannRerunTest needs_rerun)
{
	PlanState *node = &limit->ps;
	TupleDesc row_type = ExecGetResultType(node);
	Holdback *holdback;

	if (diskann_find_wrapper(&holdbacks, node) != NULL)
		return;

	holdback = palloc0(sizeof(Holdback));
	holdback->needs_rerun = needs_rerun;
	holdback->stored_row = ExecInitExtraTupleSlot(node->state, row_type, &TTSOpsMinimalTuple);
	holdback->result =
		ExecInitExtraTupleSlot(node->state, row_type, ExecGetResultSlotOps(node, NULL));
	diskann_wrap_node(&holdbacks, &holdback->limit, node, next_held_row);
}
