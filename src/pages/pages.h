/*
 * The core's pages, on the buffer manager.
 */
#ifndef PGDISK_PAGES_H
#define PGDISK_PAGES_H

#include "storage/bufmgr.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "api/core.h"

/* Heavyweight locks on an index go by block numbers, though they have nothing to do with pages. */
typedef enum DiskannLockBlock
{
	DISKANN_WRITERS_LOCK,
	DISKANN_MERGE_LOCK,
	DISKANN_WORKER_LOCK,      /* held by the one background worker of an index */
	DISKANN_SPECULATION_LOCK, /* see inserter.c */
	DISKANN_FIRST_KEY_LOCK
} DiskannLockBlock;

/* Must stay in place for as long as the core may use it. */
typedef struct DiskannPages
{
	CorePages core;
	Relation index;

	/* For sequential passes only, or NULL. Pages read at random are likely to be wanted again. */
	BufferAccessStrategy strategy;
	BlockNumber pass_end; /* the block after the latest run that was prefetched */

	Snapshot snapshot; /* of a scan, or NULL */
	bool vacuuming;
	bool map_cannot_grow;
	bool offered_last_block;
} DiskannPages;

extern void diskann_init_pages(DiskannPages *pages, Relation index, BufferAccessStrategy strategy);

/* Reads only the metapage. */
extern CoreSummary diskann_read_summary(Relation index);

#endif
