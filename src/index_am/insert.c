/*
 * Takes a row for the index, and tells its statement's inserter what the server knows of it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/tableam.h"
#include "storage/bufmgr.h"

#include "index_am/callbacks.h"
#include "index_am/column.h"
#include "index_am/inserter.h"
#include "index_am/keys.h"
#include "server/row.h"
#include "server/settings.h"

typedef struct RowOrigin
{
	bool is_update;
	bool is_speculative;
} RowOrigin;

/* Only the tuple tells. Of a table that is no heap, we assume the worst. */
static RowOrigin
origin_of_row(Relation table, ItemPointer tid)
{
	RowOrigin origin = {.is_update = true, .is_speculative = true};
	Buffer buffer;
	Page page;
	ItemId item;

	if (table->rd_tableam != GetHeapamTableAmRoutine())
		return origin;

	buffer = ReadBuffer(table, ItemPointerGetBlockNumber(tid));
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	page = BufferGetPage(buffer);
	item = PageGetItemId(page, ItemPointerGetOffsetNumber(tid));

	/* A concurrent build gives the root of a HOT chain, which may be a redirect. */
	if (ItemIdIsNormal(item))
	{
		HeapTupleHeader tuple = (HeapTupleHeader) PageGetItem(page, item);

		origin.is_update = (tuple->t_infomask & HEAP_UPDATED) != 0;
		origin.is_speculative = HeapTupleHeaderIsSpeculative(tuple);
	}
	UnlockReleaseBuffer(buffer);
	return origin;
}

bool
diskann_insert(Relation index, Datum *values, bool *isnull, ItemPointer tid, Relation table,
			   IndexUniqueCheck check_unique, bool index_unchanged, IndexInfo *index_info)
{
	int position = diskann_key_count(index);
	CoreKey key = diskann_key_of_row(index, values, isnull);
	RowOrigin origin = {0};
	CoreArrival arrival = CORE_ROW_URGENT;
	struct varlena *vector = NULL;
	const void *elements = NULL;

	if (!isnull[position])
	{
		DiskannColumn column = diskann_index_column(index);

		vector = PG_DETOAST_DATUM_PACKED(values[position]);
		elements = diskann_row_elements(index, &column, vector);
	}

	/* An unchanged vector joins its old version's node, after a short search. */
	if (diskann_defer_linking && !index_unchanged)
	{
		origin = origin_of_row(table, tid);
		arrival = origin.is_update ? CORE_ROW_UPDATED : CORE_ROW_NEW;
	}
	diskann_inserter_add(diskann_inserter_of(index, index_info), index, diskann_row_from_tid(tid),
						 key, elements, arrival, origin.is_speculative);
	if (vector != NULL && PointerGetDatum(vector) != values[position])
		pfree(vector);
	return false;
}
