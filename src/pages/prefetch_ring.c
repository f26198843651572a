/*
 * Warms the kernel's cache with a batch of reads on our own io_uring: one system call for a whole
 * beam. What they read is thrown away, since shared buffers may be newer than the file.
 */
#include "postgres.h"

#include "api/core.h"
#include "pages/prefetch.h"
#include "server/compat.h"

#ifdef __linux__

#include <fcntl.h>
#include <liburing.h>
#include <unistd.h>

#include "storage/fd.h"

#define RING_ENTRIES (2 * CORE_MAX_BEAM_WIDTH)
#define MAX_OPEN_SEGMENTS CORE_MAX_BEAM_WIDTH

typedef struct OpenSegment
{
	BlockNumber number;
	int descriptor;
} OpenSegment;

static enum
{
	RING_UNTRIED,
	RING_READY,
	RING_REFUSED
} ring_state = RING_UNTRIED;
static struct io_uring ring;
static int reads_in_flight;

/* The server lends no descriptors that last. Ours close with the call, so none outlives its file.
 */
static OpenSegment segments[MAX_OPEN_SEGMENTS];
static int segment_count;

/* Two bytes astride a block's middle bring in both of its kernel pages, with nothing to copy. */
#define PROBE_OFFSET (BLCKSZ / 2 - 1)
static char probe[2];

static bool
ring_is_ready(void)
{
	if (ring_state == RING_UNTRIED && AcquireExternalFD())
	{
		ring_state = io_uring_queue_init(RING_ENTRIES, &ring, 0) == 0 ? RING_READY : RING_REFUSED;
		if (ring_state == RING_REFUSED)
			ReleaseExternalFD();
	}
	return ring_state == RING_READY;
}

static void
give_up_ring(void)
{
	io_uring_queue_exit(&ring);
	ReleaseExternalFD();
	ring_state = RING_REFUSED;
	reads_in_flight = 0;
}

/* Collects completed reads, and waits until at most `most` are left. Their results do not matter.
 */
static void
reap_reads(int most)
{
	while (reads_in_flight > 0)
	{
		struct io_uring_cqe *completion;
		int status = io_uring_wait_cqe_nr(&ring, &completion, reads_in_flight > most ? 1 : 0);

		if (status == 0)
		{
			io_uring_cqe_seen(&ring, completion);
			reads_in_flight--;
		}
		else if (reads_in_flight <= most)
			return;
		else if (status != -EINTR)
			give_up_ring();
	}
}

static void
close_segments(void)
{
	for (; segment_count > 0; segment_count--)
	{
		close(segments[segment_count - 1].descriptor);
		ReleaseExternalFD();
	}
}

/* The descriptor of a segment of the index, or -1. */
static int
open_segment(Relation index, BlockNumber number)
{
	char *first_path;
	char path[MAXPGPATH];
	int descriptor;

	for (int i = 0; i < segment_count; i++)
		if (segments[i].number == number)
			return segments[i].descriptor;

	first_path = compat_relation_path(index->rd_locator);
	snprintf(path, sizeof(path), number == 0 ? "%s" : "%s.%u", first_path, number);
	pfree(first_path);

	if (!AcquireExternalFD())
		return -1;
	descriptor = BasicOpenFile(path, O_RDONLY | O_CLOEXEC);
	if (descriptor < 0)
	{
		ReleaseExternalFD();
		return -1;
	}
	(void) posix_fadvise(descriptor, 0, 0, POSIX_FADV_RANDOM);
	segments[segment_count++] = (OpenSegment){.number = number, .descriptor = descriptor};
	return descriptor;
}

int
diskann_ring_start(Relation index, const BlockNumber *blocks, int count)
{
	int descriptors[CORE_MAX_BEAM_WIDTH];
	int opened = 0;

	reap_reads(RING_ENTRIES - count);
	if (!ring_is_ready())
		return 0;

	/* A submitted read holds its own reference to the file. */
	if (segment_count + count > MAX_OPEN_SEGMENTS)
		close_segments();

	/* Opening may raise an error, which must not leave requests queued. */
	while (opened < count &&
		   (descriptors[opened] = open_segment(index, blocks[opened] / RELSEG_SIZE)) >= 0)
		opened++;
	for (int i = 0; i < opened; i++)
		io_uring_prep_read(io_uring_get_sqe(&ring), descriptors[i], probe, sizeof(probe),
						   (uint64) (blocks[i] % RELSEG_SIZE) * BLCKSZ + PROBE_OFFSET);

	if (io_uring_submit(&ring) != opened)
	{
		give_up_ring();
		return 0;
	}
	reads_in_flight += opened;
	return opened;
}

void
diskann_ring_finish(void)
{
	reap_reads(0);
	close_segments();
}

#else

int
diskann_ring_start(Relation index, const BlockNumber *blocks, int count)
{
	return 0;
}

void
diskann_ring_finish(void)
{
}

#endif
