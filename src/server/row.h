/*
 * Between the server's TIDs and the core's rows.
 */
#ifndef PGDISK_ROW_H
#define PGDISK_ROW_H

#include "storage/itemptr.h"

#include "api/core.h"

static inline CoreRow
diskann_row_at(BlockNumber block, OffsetNumber offset)
{
	return (CoreRow) block << 16 | offset;
}

static inline CoreRow
diskann_row_from_tid(ItemPointer tid)
{
	return diskann_row_at(ItemPointerGetBlockNumber(tid), ItemPointerGetOffsetNumber(tid));
}

static inline ItemPointerData
diskann_tid_from_row(CoreRow row)
{
	ItemPointerData tid;

	ItemPointerSet(&tid, (BlockNumber) (row >> 16), (OffsetNumber) row);
	return tid;
}

#endif
