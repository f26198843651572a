/*
 * Rows that the search node has collected, in work_mem or else on disk.
 */
#ifndef PGDISK_BATCH_H
#define PGDISK_BATCH_H

#include "nodes/execnodes.h"

typedef struct DiskannBatch DiskannBatch;

/* Lives as long as the query. With no keys, rows keep the order in which they were added. */
extern DiskannBatch *diskann_batch_create(EState *estate, TupleDesc row_type, const Sort *keys);
extern void diskann_batch_end(DiskannBatch *batch);

/* Empties the batch. If `bound` is not 0, only that many of the first rows need be kept. */
extern void diskann_batch_clear(DiskannBatch *batch, int64 bound);

/* `position` is the row's TID in the table that a cursor is on, if there is one. */
extern void diskann_batch_add(DiskannBatch *batch, TupleTableSlot *row, ItemPointer position);

/* The rows added and not yet taken. */
extern int64 diskann_batch_size(const DiskannBatch *batch);

/*
 * Ends the adding, and takes the first row left. It is good until the next call, and its position
 * is in tts_tid. False, with `row` cleared, if there is none.
 */
extern bool diskann_batch_take(DiskannBatch *batch, TupleTableSlot *row);

#endif
