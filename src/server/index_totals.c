/*
 * The totals lie in a named segment of dynamic shared memory, which needs no preloading.
 *
 * Without preloading, nothing tells us of a dropped database, or of an index that a standby drops.
 * So the table has a fixed size, and an index whose bucket is full takes the place of the one that
 * was searched longest ago. That of a dropped index soon is.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "storage/spin.h"
#include "utils/resowner.h"

#include "server/compat.h"
#include "server/index_totals.h"

/* Change it with the layout: backends with the older library may still be running. */
#define SEGMENT_NAME "pgdisk totals 1"

/* 512 kB. With 2,000 indexes in use, about one bucket in a million overflows. */
#define BUCKETS 512
#define BUCKET_ENTRIES 16

typedef struct Entry
{
	Oid database;
	Oid index; /* InvalidOid if the entry has never been used */
	TimestampTz since;
	TimestampTz last_search;
	DiskannTotals totals;
} Entry;

typedef struct Bucket
{
	slock_t mutex; /* guards the entries */
	Entry entries[BUCKET_ENTRIES];
} Bucket;

static Bucket *buckets;

#if HAVE_NAMED_SEGMENTS

static void
initialize_buckets(COMPAT_SEGMENT_INIT_PARAMETERS)
{
	Bucket *new_buckets = segment;

	memset(new_buckets, 0, BUCKETS * sizeof(Bucket));
	for (int i = 0; i < BUCKETS; i++)
		SpinLockInit(&new_buckets[i].mutex);
}

/*
 * A full /dev/shm must not make searches fail, so this runs in a subtransaction. That is always
 * rolled back, which leaves the mapping in place: a commit would start a new command.
 */
static void
try_to_attach(void)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		buckets = compat_named_segment(SEGMENT_NAME, BUCKETS * sizeof(Bucket), initialize_buckets);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;

	if (error == NULL)
		return;
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION ||
		ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_TRANSACTION_ROLLBACK)
		ReThrowError(error);
	ereport(LOG, errmsg("this session's diskann searches will not be counted: %s", error->message));
	FreeErrorData(error);
}

#endif

bool
diskann_attach_totals(void)
{
#if HAVE_NAMED_SEGMENTS
	static bool has_tried = false;

	if (!has_tried)
		try_to_attach();
	has_tried = true;
#endif
	return buckets != NULL;
}

static Bucket *
bucket_of(Oid index)
{
	return &buckets[murmurhash32(hash_combine(MyDatabaseId, index)) % BUCKETS];
}

static bool
is_entry_of(const Entry *entry, Oid index)
{
	return entry->index == index && entry->database == MyDatabaseId;
}

/* The index's entry, or else the one that it should replace. The caller holds the mutex. */
static Entry *
find_entry(Bucket *bucket, Oid index)
{
	Entry *oldest = bucket->entries;

	for (Entry *entry = bucket->entries; entry < bucket->entries + BUCKET_ENTRIES; entry++)
	{
		if (is_entry_of(entry, index) || entry->index == InvalidOid)
			return entry;
		if (entry->last_search < oldest->last_search)
			oldest = entry;
	}
	return oldest;
}

void
diskann_add_to_totals(Oid index, const DiskannTotals *more)
{
	TimestampTz now = GetCurrentStatementStartTimestamp();
	Bucket *bucket;
	Entry *entry;

	if (buckets == NULL || !pgstat_track_counts)
		return;

	bucket = bucket_of(index);
	SpinLockAcquire(&bucket->mutex);
	entry = find_entry(bucket, index);
	if (!is_entry_of(entry, index))
		*entry = (Entry){.database = MyDatabaseId, .index = index, .since = now};
	entry->last_search = Max(entry->last_search, now);
	entry->totals.searches += more->searches;
	entry->totals.hops += more->hops;
	entry->totals.pages_missed += more->pages_missed;
	entry->totals.passes += more->passes;
	entry->totals.plan_changes += more->plan_changes;
	SpinLockRelease(&bucket->mutex);
}

DiskannTotals
diskann_read_totals(Oid index, TimestampTz *since)
{
	Bucket *bucket = bucket_of(index);
	Entry entry;

	SpinLockAcquire(&bucket->mutex);
	entry = *find_entry(bucket, index);
	SpinLockRelease(&bucket->mutex);

	if (!is_entry_of(&entry, index))
		entry = (Entry){0};
	*since = entry.since;
	return entry.totals;
}
