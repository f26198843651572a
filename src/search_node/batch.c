/*
 * A batch is a tuplesort of the rows with two more columns: their position, and their number.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/tuplesort.h"

#include "search_node/batch.h"
#include "server/compat.h"
#include "server/row.h"

struct DiskannBatch
{
	Tuplesortstate *sort;
	TupleTableSlot *input;
	TupleTableSlot *output;
	int columns; /* of the caller's rows */
	int64 size;
	bool is_used;
	bool is_sorted;
};

static Tuplesortstate *
begin_sort(TupleDesc stored_type, const Sort *keys)
{
	AttrNumber number_column = stored_type->natts;
	Oid less = Int8LessOperator;
	Oid collation = InvalidOid;
	bool nulls_first = false;

	if (keys == NULL)
		return tuplesort_begin_heap(stored_type, 1, &number_column, &less, &collation, &nulls_first,
									work_mem, NULL, TUPLESORT_ALLOWBOUNDED);
	return tuplesort_begin_heap(stored_type, keys->numCols, keys->sortColIdx, keys->sortOperators,
								keys->collations, keys->nullsFirst, work_mem, NULL,
								TUPLESORT_ALLOWBOUNDED);
}

DiskannBatch *
diskann_batch_create(EState *estate, TupleDesc row_type, const Sort *keys)
{
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	DiskannBatch *batch = palloc0(sizeof(DiskannBatch));
	int columns = row_type->natts;
	TupleDesc stored_type = CreateTemplateTupleDesc(columns + 2);

	for (int column = 1; column <= columns; column++)
		TupleDescCopyEntry(stored_type, column, row_type, column);
	TupleDescInitBuiltinEntry(stored_type, columns + 1, "position", INT8OID, -1, 0);
	TupleDescInitBuiltinEntry(stored_type, columns + 2, "number", INT8OID, -1, 0);
	compat_finish_row_type(stored_type);

	batch->columns = columns;
	batch->input = ExecInitExtraTupleSlot(estate, stored_type, &TTSOpsVirtual);
	batch->output = ExecInitExtraTupleSlot(estate, stored_type, &TTSOpsMinimalTuple);
	batch->sort = begin_sort(stored_type, keys);
	MemoryContextSwitchTo(caller);
	return batch;
}

void
diskann_batch_end(DiskannBatch *batch)
{
	ExecClearTuple(batch->output);
	tuplesort_end(batch->sort);
}

void
diskann_batch_clear(DiskannBatch *batch, int64 bound)
{
	if (batch->is_used)
	{
		ExecClearTuple(batch->output);
		tuplesort_reset(batch->sort);
	}
	if (bound > 0)
		tuplesort_set_bound(batch->sort, bound);
	batch->size = 0;
	batch->is_used = true;
	batch->is_sorted = false;
}

static void
copy_columns(TupleTableSlot *to, TupleTableSlot *from, int columns)
{
	slot_getallattrs(from);
	ExecClearTuple(to);
	memcpy(to->tts_values, from->tts_values, columns * sizeof(Datum));
	memcpy(to->tts_isnull, from->tts_isnull, columns * sizeof(bool));
	ExecStoreVirtualTuple(to);
}

void
diskann_batch_add(DiskannBatch *batch, TupleTableSlot *row, ItemPointer position)
{
	TupleTableSlot *stored = batch->input;
	int columns = batch->columns;

	copy_columns(stored, row, columns);
	stored->tts_values[columns] =
		UInt64GetDatum(ItemPointerIsValid(position) ? diskann_row_from_tid(position) : 0);
	stored->tts_values[columns + 1] = Int64GetDatum(batch->size++);
	stored->tts_isnull[columns] = stored->tts_isnull[columns + 1] = false;
	tuplesort_puttupleslot(batch->sort, stored);
}

int64
diskann_batch_size(const DiskannBatch *batch)
{
	return batch->size;
}

bool
diskann_batch_take(DiskannBatch *batch, TupleTableSlot *row)
{
	if (!batch->is_sorted)
		tuplesort_performsort(batch->sort);
	batch->is_sorted = true;

	if (batch->size == 0 || !tuplesort_gettupleslot(batch->sort, true, false, batch->output, NULL))
	{
		ExecClearTuple(row);
		return false;
	}
	batch->size--;
	copy_columns(row, batch->output, batch->columns);
	row->tts_tid = diskann_tid_from_row(DatumGetUInt64(batch->output->tts_values[batch->columns]));
	return true;
}
