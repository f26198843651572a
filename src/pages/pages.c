/*
 * The core's pages, on the buffer manager.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/freespace.h"
#include "storage/indexfsm.h"
#include "storage/lmgr.h"
#include "storage/smgr.h"
#include "utils/rel.h"

#include "pages/buffer_hints.h"
#include "pages/free_space_map.h"
#include "pages/guard.h"
#include "pages/page_write.h"
#include "pages/pages.h"
#include "pages/prefetch.h"
#include "server/compat.h"

StaticAssertDecl(BLCKSZ == CORE_PAGE_BYTES, "pgdisk needs a server with 8 kB pages");
StaticAssertDecl(SizeOfPageHeaderData == CORE_PAGE_HEADER_BYTES, "unexpected page header");
StaticAssertDecl(InvalidBlockNumber == CORE_NO_BLOCK, "block numbers pass unconverted");

/* A prefetch of this many consecutive blocks is taken for part of a sequential pass. */
#define MIN_RUN_BLOCKS 8

/* How far a pass may lock behind what it has prefetched. */
#define PASS_WINDOW_BLOCKS (2 * CORE_MAX_BEAM_WIDTH)

/* Reading */

static void
yield(void *context)
{
	DiskannPages *pages = context;

	if (pages->vacuuming)
		compat_vacuum_delay_point();
	else
		CHECK_FOR_INTERRUPTS();
}

static uint32
block_count(void *context)
{
	return RelationGetNumberOfBlocks(((DiskannPages *) context)->index);
}

static Buffer
pin_page(DiskannPages *pages, BlockNumber block)
{
	Relation index = pages->index;
	bool in_pass = block < pages->pass_end && pages->pass_end - block <= PASS_WINDOW_BLOCKS;
	Buffer buffer;

	if (RelationUsesLocalBuffers(index))
		return ReadBuffer(index, block);

	/* A pin by hint would escape VACUUM's cost accounting. */
	buffer = VacuumCostActive ? InvalidBuffer : diskann_pin_hinted(index, block);
	if (buffer != InvalidBuffer)
		return buffer;

	buffer = diskann_claim_read(block);
	if (buffer == InvalidBuffer)
		buffer = ReadBufferExtended(index, MAIN_FORKNUM, block, RBM_NORMAL,
									in_pass ? pages->strategy : NULL);
	diskann_set_hint(index, block, buffer);
	return buffer;
}

static CorePage
lock_page(void *context, uint32 block, bool exclusive)
{
	DiskannPages *pages = context;
	Buffer buffer;

	/* To the buffer manager this number would mean "extend the relation". */
	if (unlikely(block == P_NEW))
		diskann_report_damage(pages->index, "it refers to an invalid block");

	buffer = pin_page(pages, block);
	LockBuffer(buffer, exclusive ? BUFFER_LOCK_EXCLUSIVE : BUFFER_LOCK_SHARE);
	compat_test_for_old_snapshot(pages->snapshot, pages->index, BufferGetPage(buffer));
	return (CorePage){.bytes = (const uint8 *) BufferGetPage(buffer), .handle = buffer};
}

static void
unlock_page(void *context, int handle)
{
	UnlockReleaseBuffer(handle);
}

static bool
is_run(const uint32 *blocks, int count)
{
	if (count < MIN_RUN_BLOCKS)
		return false;
	for (int i = 1; i < count; i++)
		if (blocks[i] != blocks[0] + i)
			return false;
	return true;
}

static void
prefetch(void *context, const uint32 *blocks, int count, bool *missed)
{
	DiskannPages *pages = context;
	bool sequential = is_run(blocks, count);

	if (sequential)
		pages->pass_end = blocks[0] + count;
	diskann_prefetch(pages->index, blocks, count, sequential, sequential ? pages->strategy : NULL,
					 missed);
}

static const uint8 *
last_address(void *context, uint32 block)
{
	Relation index = ((DiskannPages *) context)->index;

	return RelationUsesLocalBuffers(index) ? NULL : diskann_hinted_address(index, block);
}

/* Writing */

static void
write_pages(void *context, const CoreWrite *writes, int count)
{
	diskann_write_pages(((DiskannPages *) context)->index, writes, count);
}

/* Free space. Each backend fills one page at a time, its target block, as in a heap. */

static uint32
extend(void *context)
{
	Relation index = ((DiskannPages *) context)->index;
	Buffer buffer = ExtendBufferedRel(BMR_REL(index), MAIN_FORKNUM, NULL, 0);
	BlockNumber block = BufferGetBlockNumber(buffer);

	ReleaseBuffer(buffer);

	/* While the target has room, the core wants the page for something other than records. */
	if (RelationGetTargetBlock(index) == InvalidBlockNumber)
		RelationSetTargetBlock(index, block);
	return block;
}

static uint32
find_room(void *context)
{
	DiskannPages *pages = context;
	Relation index = pages->index;
	BlockNumber block = RelationGetTargetBlock(index);

	if (block == InvalidBlockNumber)
		block = GetPageWithFreeSpace(index, BLCKSZ / 2);

	/* Without this, every short session would leave a page with one record behind. */
	if (block == InvalidBlockNumber && !pages->offered_last_block)
	{
		pages->offered_last_block = true;
		block = RelationGetNumberOfBlocks(index) - 1;
	}
	RelationSetTargetBlock(index, block);
	return block;
}

/* After one failure we ask no more. A later VACUUM notes the room again. */
static bool
can_record(DiskannPages *pages, BlockNumber block)
{
	if (!pages->map_cannot_grow)
		pages->map_cannot_grow = !diskann_try_to_map_block(pages->index, block);
	return !pages->map_cannot_grow;
}

static void
note_room(void *context, uint32 block, bool has_room)
{
	DiskannPages *pages = context;
	Relation index = pages->index;
	bool is_target = block == RelationGetTargetBlock(index);

	if (is_target && !has_room)
		RelationSetTargetBlock(index, InvalidBlockNumber);

	/* An inserter keeps its target to itself, so that writers do not queue for one page. */
	if (is_target && has_room && !pages->vacuuming)
		return;

	/* Looking first spares an index that only grows from having a map at all. */
	if (has_room == (GetRecordedFreeSpace(index, block) > 0))
		return;
	if (has_room && !can_record(pages, block))
		return;
	if (has_room)
		RecordFreeIndexPage(index, block);
	else
		RecordUsedIndexPage(index, block);

	/* Searches see new room only once the map's upper levels do. VACUUM updates them at its end. */
	if (has_room && !pages->vacuuming)
		FreeSpaceMapVacuumRange(index, block, block + 1);
}

/* The core's long locks */

static BlockNumber
block_of_lock(CoreLock lock, CoreKey key)
{
	if (lock == CORE_KEY_LOCK)
		return DISKANN_FIRST_KEY_LOCK + key % (MaxBlockNumber - DISKANN_FIRST_KEY_LOCK);
	return lock == CORE_MERGE_LOCK ? DISKANN_MERGE_LOCK : DISKANN_WRITERS_LOCK;
}

static LOCKMODE
mode_of_lock(CoreLock lock)
{
	return lock == CORE_WRITERS_SHARED ? ShareLock : ExclusiveLock;
}

static bool
acquire(void *context, CoreLock lock, CoreKey key, bool may_wait)
{
	Relation index = ((DiskannPages *) context)->index;

	if (!may_wait)
		return ConditionalLockPage(index, block_of_lock(lock, key), mode_of_lock(lock));
	LockPage(index, block_of_lock(lock, key), mode_of_lock(lock));
	return true;
}

static void
release(void *context, CoreLock lock, CoreKey key)
{
	UnlockPage(((DiskannPages *) context)->index, block_of_lock(lock, key), mode_of_lock(lock));
}

void
diskann_init_pages(DiskannPages *pages, Relation index, BufferAccessStrategy strategy)
{
	diskann_prepare_hints();
	*pages = (DiskannPages){.index = index, .strategy = strategy};
	pages->core = (CorePages){
		.context = pages,
		.guard = diskann_guard,
		.yield = yield,
		.block_count = block_count,
		.lock = lock_page,
		.unlock = unlock_page,
		.prefetch = prefetch,
		.last_address = last_address,
		.write = write_pages,
		.extend = extend,
		.find_room = find_room,
		.note_room = note_room,
		.acquire = acquire,
		.release = release,
	};
}

CoreSummary
diskann_read_summary(Relation index)
{
	DiskannPages pages;
	CoreSummary summary;

	diskann_init_pages(&pages, index, NULL);
	diskann_check_core(index, core_summary(&pages.core, &summary));
	return summary;
}
