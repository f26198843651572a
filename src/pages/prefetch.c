/*
 * Decides which blocks need reading, and in which of three ways: the server's asynchronous I/O, our
 * own io_uring, or advice to the kernel. Advice also takes whatever the other two refuse.
 */
#include "postgres.h"

#include "storage/fd.h"
#include "utils/rel.h"

#include "api/core.h"
#include "pages/buffer_hints.h"
#include "pages/prefetch.h"
#include "server/settings.h"

#define REQUEST_SLOTS (4 * CORE_MAX_BEAM_WIDTH)

/* Whether the current call into the core has missed a page. If not, it has nothing to finish. */
static bool reading;

/* The blocks that it missed lately, plus one. A collision only repeats a request. */
static BlockNumber requested[REQUEST_SLOTS];

static DiskannIoMethod
chosen_method(void)
{
	/* The other two fill the kernel's cache, which direct I/O never looks at. */
	if (io_direct_flags & IO_DIRECT_DATA)
		return DISKANN_IO_AIO;
	return diskann_io_method == DISKANN_IO_AUTO ? DISKANN_IO_FADVISE : diskann_io_method;
}

static void
start_reads(Relation index, const BlockNumber *blocks, int count, bool sequential,
			BufferAccessStrategy strategy)
{
	DiskannIoMethod method = chosen_method();
	int started = 0;

	if (method == DISKANN_IO_AIO)
		started = diskann_aio_start(index, blocks, count, strategy);

	/* The kernel reads ahead in large pieces, unless we ask it for single pages. */
	if (sequential)
		return;

	if (method == DISKANN_IO_URING)
		started = diskann_ring_start(index, blocks, count);
	for (int i = started; i < count; i++)
		PrefetchBuffer(index, MAIN_FORKNUM, blocks[i]);
}

static bool
is_requested(BlockNumber block)
{
	return requested[block % REQUEST_SLOTS] == block + 1;
}

/* A block that is still being read may be in the mapping table already. */
static bool
is_absent(Relation index, BlockNumber block)
{
	if (diskann_hint_holds(index, block))
		return false;
	return is_requested(block) || !diskann_refresh_hint(index, block);
}

void
diskann_prefetch(Relation index, const BlockNumber *blocks, int count, bool sequential,
				 BufferAccessStrategy strategy, bool *missed)
{
	BlockNumber absent[CORE_MAX_BEAM_WIDTH];
	int absent_count = 0;

	Assert(count <= CORE_MAX_BEAM_WIDTH);
	for (int i = 0; i < count; i++)
	{
		BlockNumber block = blocks[i];

		if (RelationUsesLocalBuffers(index))
		{
			missed[i] = !BufferIsValid(PrefetchBuffer(index, MAIN_FORKNUM, block).recent_buffer);
			continue;
		}
		missed[i] = is_absent(index, block);
		if (missed[i] && !is_requested(block))
		{
			reading = true;
			requested[block % REQUEST_SLOTS] = block + 1;
			absent[absent_count++] = block;
		}
	}
	if (absent_count > 0)
		start_reads(index, absent, absent_count, sequential, strategy);
}

Buffer
diskann_claim_read(BlockNumber block)
{
	return reading ? diskann_aio_claim(block) : InvalidBuffer;
}

static void
stop_reading(void)
{
	reading = false;
	memset(requested, 0, sizeof(requested));
	diskann_ring_finish();
}

void
diskann_finish_reads(void)
{
	if (!reading)
		return;
	stop_reading();
	diskann_aio_finish();
}

void
diskann_abandon_reads(void)
{
	stop_reading();
	diskann_aio_abandon();
}
