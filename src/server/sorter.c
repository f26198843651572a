/*
 * The sorter, on tuplesort.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "utils/tuplesort.h"

#include "server/compat.h"
#include "server/sorter.h"

struct DiskannSorter
{
	Tuplesortstate *sort;
	TupleTableSlot *input;
	TupleTableSlot *output;
};

DiskannSorter *
diskann_sorter_create(int kilobytes)
{
	DiskannSorter *sorter = palloc(sizeof(DiskannSorter));
	TupleDesc pair = CreateTemplateTupleDesc(2);
	AttrNumber columns[] = {1, 2};
	Oid less[] = {Int8LessOperator, Int8LessOperator};
	Oid collations[] = {InvalidOid, InvalidOid};
	bool nulls_first[] = {false, false};

	TupleDescInitBuiltinEntry(pair, 1, "key", INT8OID, -1, 0);
	TupleDescInitBuiltinEntry(pair, 2, "value", INT8OID, -1, 0);
	compat_finish_row_type(pair);
	sorter->input = MakeSingleTupleTableSlot(pair, &TTSOpsVirtual);
	sorter->output = MakeSingleTupleTableSlot(pair, &TTSOpsMinimalTuple);
	sorter->sort = tuplesort_begin_heap(pair, lengthof(columns), columns, less, collations,
										nulls_first, kilobytes, NULL, TUPLESORT_NONE);
	return sorter;
}

void
diskann_sorter_put(DiskannSorter *sorter, int64 key, uint64 value)
{
	TupleTableSlot *slot = ExecClearTuple(sorter->input);

	slot->tts_values[0] = Int64GetDatum(key);
	slot->tts_values[1] = UInt64GetDatum(value);
	slot->tts_isnull[0] = slot->tts_isnull[1] = false;
	tuplesort_puttupleslot(sorter->sort, ExecStoreVirtualTuple(slot));
}

void
diskann_sorter_finish(DiskannSorter *sorter)
{
	tuplesort_performsort(sorter->sort);
}

bool
diskann_sorter_next(DiskannSorter *sorter, int64 *key, uint64 *value)
{
	if (!tuplesort_gettupleslot(sorter->sort, true, false, sorter->output, NULL))
		return false;
	slot_getallattrs(sorter->output);
	*key = DatumGetInt64(sorter->output->tts_values[0]);
	*value = DatumGetUInt64(sorter->output->tts_values[1]);
	return true;
}

void
diskann_sorter_reset(DiskannSorter *sorter)
{
	ExecClearTuple(sorter->output);
	tuplesort_reset(sorter->sort);
}

void
diskann_sorter_end(DiskannSorter *sorter)
{
	tuplesort_end(sorter->sort);
}
