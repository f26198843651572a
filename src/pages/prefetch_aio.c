/*
 * Reads into shared buffers through the server's asynchronous I/O.
 *
 * A read stream would not do: it ramps up slowly, and hands pages back only in the order asked.
 */
#include "postgres.h"

#include "api/core.h"
#include "pages/prefetch.h"
#include "server/compat.h"

#if HAVE_ASYNC_IO

#include "port/pg_bitutils.h"
#include "storage/aio.h"
#include "storage/fd.h"

#define READ_SLOTS 64

typedef struct Read
{
	ReadBuffersOperation operation;
	Buffer buffer;
} Read;

/* Static, because the server writes to an operation until its read ends, even after an error. */
static Read reads[READ_SLOTS];
static uint64 busy_slots;

/* Slots are used in turn, so the oldest read is in the first busy one from here. */
static int next_slot;

static inline uint64
slot_bit(int slot)
{
	return UINT64CONST(1) << slot;
}

static Buffer
complete_read(int slot)
{
	busy_slots &= ~slot_bit(slot);
	WaitReadBuffers(&reads[slot].operation);
	return reads[slot].buffer;
}

/* Completes old reads until the next slot is free and this backend may pin another buffer. */
static bool
make_room(void)
{
	for (int slot = next_slot; (busy_slots & slot_bit(next_slot)) || GetAdditionalPinLimit() == 0;
		 slot = (slot + 1) % READ_SLOTS)
	{
		if (busy_slots == 0)
			return false;
		if (busy_slots & slot_bit(slot))
		{
			/* The read may belong to the open batch. */
			pgaio_submit_staged();
			ReleaseBuffer(complete_read(slot));
		}
	}
	return true;
}

int
diskann_aio_start(Relation index, const BlockNumber *blocks, int count,
				  BufferAccessStrategy strategy)
{
	/* Under io_method = sync, advice is all that starts before the wait. */
	int flags = (io_direct_flags & IO_DIRECT_DATA) ? 0 : READ_BUFFERS_ISSUE_ADVICE;
	int started = 0;

	pgaio_enter_batchmode();
	for (; started < count && make_room(); started++)
	{
		Read *read = &reads[next_slot];

		read->operation = (ReadBuffersOperation){
			.rel = index,
			.smgr = RelationGetSmgr(index),
			.persistence = index->rd_rel->relpersistence,
			.forknum = MAIN_FORKNUM,
			.strategy = strategy,
		};
		if (StartReadBuffer(&read->operation, &read->buffer, blocks[started], flags))
		{
			busy_slots |= slot_bit(next_slot);
			next_slot = (next_slot + 1) % READ_SLOTS;
		}
		else
			ReleaseBuffer(read->buffer);
	}
	pgaio_exit_batchmode();
	return started;
}

Buffer
diskann_aio_claim(BlockNumber block)
{
	for (uint64 left = busy_slots; left != 0; left &= left - 1)
	{
		int slot = pg_rightmost_one_pos64(left);

		if (reads[slot].operation.blocknum == block)
			return complete_read(slot);
	}
	return InvalidBuffer;
}

void
diskann_aio_finish(void)
{
	uint64 left = busy_slots;

	/* If one read fails, the abort takes over the rest. */
	diskann_aio_abandon();
	for (; left != 0; left &= left - 1)
		ReleaseBuffer(complete_read(pg_rightmost_one_pos64(left)));
}

void
diskann_aio_abandon(void)
{
	busy_slots = 0;
}

#else

int
diskann_aio_start(Relation index, const BlockNumber *blocks, int count,
				  BufferAccessStrategy strategy)
{
	return 0;
}

Buffer
diskann_aio_claim(BlockNumber block)
{
	return InvalidBuffer;
}

void
diskann_aio_finish(void)
{
}

void
diskann_aio_abandon(void)
{
}

#endif
