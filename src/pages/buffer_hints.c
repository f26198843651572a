/*
 * A direct-mapped table from (relation, block) to shared buffer.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "storage/buf_internals.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "pages/buffer_hints.h"
#include "server/compat.h"

/* 4 MB for each backend at most, which covers 8 GB of pages. */
#define MAX_HINTS (1 << 20)

/*
 * ReadRecentBuffer does not raise the usage count, so pages pinned only that way would be evicted
 * however hot they are. Below this count a page takes the ordinary way, which raises it.
 */
#define MIN_USAGE_COUNT 3

static Buffer *hints;
static uint32 hint_mask;

void
diskann_prepare_hints(void)
{
	uint32 count;

	if (hints != NULL)
		return;

	/* Unlike palloc0, calloc touches no memory, so a first query pays for little of it. */
	count = pg_nextpower2_32(Min(NBuffers, MAX_HINTS));
	hints = calloc(count, sizeof(Buffer));
	if (hints == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	hint_mask = count - 1;
}

/* One relation's blocks take consecutive places, so they never collide while they fit. */
static inline Buffer *
hint_for(Relation index, BlockNumber block)
{
	return &hints[(murmurhash32(index->rd_locator.relNumber) + block) & hint_mask];
}

/* Reads the tag without its lock, so the answer is only likely. */
static inline bool
buffer_holds(Buffer buffer, Relation index, BlockNumber block)
{
	const BufferTag *tag;

	if (buffer == InvalidBuffer)
		return false;
	tag = &GetBufferDescriptor(buffer - 1)->tag;
	return tag->blockNum == block && BufTagMatchesRelFileLocator(tag, &index->rd_locator);
}

void
diskann_set_hint(Relation index, BlockNumber block, Buffer buffer)
{
	*hint_for(index, block) = buffer;
}

const uint8 *
diskann_hinted_address(Relation index, BlockNumber block)
{
	Buffer buffer = *hint_for(index, block);

	if (buffer == InvalidBuffer)
		return NULL;

	/* The caller is about to warm the page in the CPU's cache. Pinning will write its header. */
	__builtin_prefetch(GetBufferDescriptor(buffer - 1), 1);
	return (const uint8 *) BufferGetBlock(buffer);
}

bool
diskann_hint_holds(Relation index, BlockNumber block)
{
	return buffer_holds(*hint_for(index, block), index, block);
}

bool
diskann_refresh_hint(Relation index, BlockNumber block)
{
	BufferTag tag;
	uint32 hash;
	int buffer_id;

	InitBufferTag(&tag, &index->rd_locator, MAIN_FORKNUM, block);
	hash = BufTableHashCode(&tag);
	LWLockAcquire(BufMappingPartitionLock(hash), LW_SHARED);
	buffer_id = BufTableLookup(&tag, hash);
	LWLockRelease(BufMappingPartitionLock(hash));

	if (buffer_id < 0)
		return false;
	diskann_set_hint(index, block, buffer_id + 1);
	return true;
}

Buffer
diskann_pin_hinted(Relation index, BlockNumber block)
{
	Buffer buffer = *hint_for(index, block);
	uint64 state;

	if (!buffer_holds(buffer, index, block))
		return InvalidBuffer;
	state = compat_buffer_state(GetBufferDescriptor(buffer - 1));
	if (BUF_STATE_GET_USAGECOUNT(state) < MIN_USAGE_COUNT ||
		!ReadRecentBuffer(index->rd_locator, MAIN_FORKNUM, block, buffer))
		return InvalidBuffer;

	/* ReadRecentBuffer counts the hit for EXPLAIN, but not for the statistics views. */
	pgstat_count_buffer_read(index);
	pgstat_count_buffer_hit(index);
	compat_count_io_hit();
	return buffer;
}
