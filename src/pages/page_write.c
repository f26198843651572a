/*
 * Writes generic WAL records, which the server replays with no help from us.
 *
 * GenericXLogFinish would copy each page twice and compare all of it, byte by byte, to find a
 * change of some thirty bytes. Inserts would take a quarter longer, and merges a tenth to a fifth
 * longer, with half as much WAL again. The core says where it writes, so the records are put
 * together here, in the form that generic_redo reads: for each page, a series of fragments, each a
 * 16-bit offset, a 16-bit length and that many bytes. On a server for which that form has not been
 * checked, GenericXLogFinish does the work.
 */
#include "postgres.h"

#include "access/generic_xlog.h"
#include "access/xloginsert.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "pages/guard.h"
#include "pages/page_write.h"
#include "server/compat.h"

StaticAssertDecl(MAX_GENERIC_XLOG_PAGES >= CORE_MAX_CHANGED_PAGES, "a change must be one record");

/* Bytes are compared this many at a time. A run of equal ones this long ends a fragment. */
#define WORD_BYTES ((int) sizeof(uint64))

void
diskann_format_page(Page page, const uint8 *bytes)
{
	const uint64 *words = (const uint64 *) page;
	int end = BLCKSZ;

	PageInit(page, BLCKSZ, 0);
	memcpy(page + SizeOfPageHeaderData, bytes + SizeOfPageHeaderData,
		   BLCKSZ - SizeOfPageHeaderData);
	while (end > SizeOfPageHeaderData && words[end / WORD_BYTES - 1] == 0)
		end -= WORD_BYTES;
	((PageHeader) page)->pd_lower = end;
}

static void
check_page_header(Relation index, Buffer buffer)
{
	PageHeader header = (PageHeader) BufferGetPage(buffer);

	if (!PageIsNew((Page) header) &&
		(header->pd_upper != BLCKSZ || header->pd_lower < SizeOfPageHeaderData))
		diskann_report_damage(
			index, psprintf("block %u has a bad page header", BufferGetBlockNumber(buffer)));
}

#if GENERIC_WAL_IS_CHECKED

typedef struct FragmentHeader
{
	uint16 offset;
	uint16 length;
} FragmentHeader;

typedef struct PageChange
{
	Buffer buffer;
	const CoreWrite *writes;
	int write_count;
	bool was_new;
	char *fragments;
	int fragment_bytes;
} PageChange;

/* Changes the page, and notes the change for WAL. */
static void
put_fragment(PageChange *change, int offset, const void *bytes, int length)
{
	FragmentHeader header = {.offset = offset, .length = length};
	char *out = change->fragments + change->fragment_bytes;

	memcpy(BufferGetPage(change->buffer) + offset, bytes, length);
	memcpy(out, &header, sizeof(header));
	memcpy(out + sizeof(header), bytes, length);
	change->fragment_bytes += sizeof(header) + length;
}

static inline bool
starts_with_equal_word(const uint8 *left, const uint8 *right, int length)
{
	return length >= WORD_BYTES && memcmp(left, right, WORD_BYTES) == 0;
}

/* Puts the runs of bytes that differ from the page's. Returns the offset past the last one. */
static int
put_differences(PageChange *change, const CoreWrite *write)
{
	const uint8 *old = (const uint8 *) BufferGetPage(change->buffer) + write->offset;
	const uint8 *new = write->bytes;
	int length = write->length;
	int changed_to = 0;

	for (int start = 0, end;; start = end)
	{
		while (starts_with_equal_word(old + start, new + start, length - start))
			start += WORD_BYTES;
		while (start < length && old[start] == new[start])
			start++;
		if (start == length)
			return changed_to;

		end = start;
		while (end < length && !starts_with_equal_word(old + end, new + end, length - end))
			end = Min(end + WORD_BYTES, length);
		while (old[end - 1] == new[end - 1])
			end--;
		put_fragment(change, write->offset + start, new + start, end - start);
		changed_to = write->offset + end;
	}
}

static void
apply_writes(PageChange *change)
{
	Page page = BufferGetPage(change->buffer);
	LocationIndex lower = 0;

	if (change->was_new)
		PageInit(page, BLCKSZ, 0);
	for (int i = 0; i < change->write_count; i++)
	{
		int end = put_differences(change, &change->writes[i]);

		lower = Max(lower, MAXALIGN(end));
	}
	if (lower > ((PageHeader) page)->pd_lower)
		put_fragment(change, offsetof(PageHeaderData, pd_lower), &lower, sizeof(lower));
	MarkBufferDirty(change->buffer);
}

static void
log_changes(const PageChange *changes, int count)
{
	XLogRecPtr lsn;

	XLogBeginInsert();
	for (int i = 0; i < count; i++)
	{
		/* Extension is not logged, so replay may have no page to apply fragments to. */
		XLogRegisterBuffer(i, changes[i].buffer,
						   REGBUF_STANDARD | (changes[i].was_new ? REGBUF_FORCE_IMAGE : 0));
		XLogRegisterBufData(i, changes[i].fragments, changes[i].fragment_bytes);
	}
	lsn = XLogInsert(RM_GENERIC_ID, 0);
	for (int i = 0; i < count; i++)
		PageSetLSN(BufferGetPage(changes[i].buffer), lsn);
}

/* For the first of the writes, and those after it that are to the same page. */
static PageChange
prepare_change(Relation index, const CoreWrite *writes, int count)
{
	Buffer buffer = writes[0].handle;
	Page page = BufferGetPage(buffer);
	PageChange change = {.buffer = buffer, .writes = writes, .was_new = PageIsNew(page)};
	Size room = sizeof(FragmentHeader) + sizeof(LocationIndex);

	check_page_header(index, buffer);

	/* A write is split only where that saves more than a header. */
	for (; change.write_count < count && writes[change.write_count].handle == buffer;
		 change.write_count++)
		room += sizeof(FragmentHeader) + writes[change.write_count].length;
	change.fragments = palloc(room);
	return change;
}

void
diskann_write_pages(Relation index, const CoreWrite *writes, int count)
{
	PageChange changes[CORE_MAX_CHANGED_PAGES];
	int page_count = 0;
	bool is_logged = RelationNeedsWAL(index);

	for (int taken = 0; taken < count; page_count++)
	{
		changes[page_count] = prepare_change(index, writes + taken, count - taken);
		taken += changes[page_count].write_count;
	}

	START_CRIT_SECTION();
	for (int i = 0; i < page_count; i++)
		apply_writes(&changes[i]);
	if (is_logged)
		log_changes(changes, page_count);
	END_CRIT_SECTION();

	for (int i = 0; i < page_count; i++)
		pfree(changes[i].fragments);
}

#else

void
diskann_write_pages(Relation index, const CoreWrite *writes, int count)
{
	GenericXLogState *record = GenericXLogStart(index);
	Page copy = NULL;

	for (int i = 0; i < count; i++)
	{
		const CoreWrite *write = &writes[i];
		int end = write->offset + write->length;

		if (i == 0 || write->handle != writes[i - 1].handle)
		{
			bool is_new = PageIsNew(BufferGetPage(write->handle));

			check_page_header(index, write->handle);
			copy = GenericXLogRegisterBuffer(record, write->handle,
											 is_new ? GENERIC_XLOG_FULL_IMAGE : 0);
			if (is_new)
				PageInit(copy, BLCKSZ, 0);
		}
		memcpy(copy + write->offset, write->bytes, write->length);

		/* The server zeroes whatever lies past pd_lower, and leaves it out of page images. */
		while (end > write->offset && copy[end - 1] == 0)
			end--;
		if (end > write->offset)
			((PageHeader) copy)->pd_lower = Max(((PageHeader) copy)->pd_lower, MAXALIGN(end));
	}
	GenericXLogFinish(record);
}

#endif
