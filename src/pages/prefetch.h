/*
 * Overlapped reads of index pages.
 *
 * Reads under way belong to the backend's current call into the core, and so to one index. They end
 * with that call, and before anything in it that may run SQL.
 */
#ifndef PGDISK_PREFETCH_H
#define PGDISK_PREFETCH_H

#include "storage/bufmgr.h"
#include "utils/relcache.h"

/*
 * Starts reading the blocks that are not in memory, and sets missed[] to say which those are. At
 * most CORE_MAX_BEAM_WIDTH blocks. `sequential` says that they are part of a pass over the file.
 */
extern void diskann_prefetch(Relation index, const BlockNumber *blocks, int count, bool sequential,
							 BufferAccessStrategy strategy, bool *missed);

/* The pinned buffer into which the block was being read, now complete, or InvalidBuffer. */
extern Buffer diskann_claim_read(BlockNumber block);

extern void diskann_finish_reads(void);

/* For use on an error, whose abort releases the pins. Raises none itself. */
extern void diskann_abandon_reads(void);

/*
 * The ways to read, for prefetch.c. Each start function returns how many of the blocks it took,
 * from the first on: none where that way is not available.
 */

extern int diskann_aio_start(Relation index, const BlockNumber *blocks, int count,
							 BufferAccessStrategy strategy);
extern Buffer diskann_aio_claim(BlockNumber block);
extern void diskann_aio_finish(void);
extern void diskann_aio_abandon(void);

extern int diskann_ring_start(Relation index, const BlockNumber *blocks, int count);
extern void diskann_ring_finish(void);

#endif
