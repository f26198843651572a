/*
 * What the core needs from the program that hosts it: pages, spill files, a sorter and the table.
 *
 * Callbacks are plain server code and may raise a server error. The core makes every call through
 * `guard`, and only from the thread that called it. After a failure it makes no further call, not
 * even to unlock: the host's own abort releases locks, pins and files.
 */
#ifndef PGDISK_CORE_HOST_H
#define PGDISK_CORE_HOST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CORE_PAGE_BYTES 8192
/* The host owns a page's first bytes and the core the rest, for which all zeros means empty. */
#define CORE_PAGE_HEADER_BYTES 24
#define CORE_MAX_CHANGED_PAGES 4
#define CORE_MAX_BEAM_WIDTH 64
#define CORE_NO_BLOCK UINT32_MAX

/* A table row: not zero, below 2^48, and ordered as rows lie in the table. */
typedef uint64_t CoreRow;

/* Below CORE_KEY_LIMIT. The rows of each key have a graph of their own. */
typedef uint64_t CoreKey;
#define CORE_KEY_LIMIT (UINT64_C(1) << 45)

/* Runs call(argument). False if that raised an error, which the host keeps to raise again. */
typedef bool (*CoreGuard)(void (*call)(void *argument), void *argument);

typedef struct CorePage
{
	const uint8_t *bytes;
	int handle;
} CorePage;

/* New bytes for a part of an exclusively locked page, past its header. */
typedef struct CoreWrite
{
	int handle;
	uint16_t offset;
	uint16_t length;
	const uint8_t *bytes;
} CoreWrite;

/* Locks that may be held for long, in the order in which they are taken. */
typedef enum CoreLock
{
	/* Exclusive. A merge holds it throughout, and VACUUM takes it to wait for one. */
	CORE_MERGE_LOCK,

	/*
	 * The writers' lock, held shared for the length of one insert. Exclusive holders are the first
	 * inserts, and VACUUM waiting for running inserts.
	 */
	CORE_WRITERS_SHARED,
	CORE_WRITERS_EXCLUSIVE,

	/* Exclusive, for the few changes to where a key's graph begins. Keys may share one. */
	CORE_KEY_LOCK
} CoreLock;

/* The pages of one index. The core locks several pages only in one order: see PageLocks. */
typedef struct CorePages
{
	void *context;
	CoreGuard guard;

	/* Called with no page locked: serves cancellation, and the cost delay in VACUUM. */
	void (*yield)(void *context);

	uint32_t (*block_count)(void *context);
	CorePage (*lock)(void *context, uint32_t block, bool exclusive);
	void (*unlock)(void *context, int handle);

	/*
	 * Starts reading those blocks that are not in memory, and sets missed[i] for them. At most
	 * CORE_MAX_BEAM_WIDTH blocks, which may repeat or be under way already. Called with no page
	 * locked. The core may never lock some of them: the host finishes what is still under way
	 * when the call into the core returns.
	 */
	void (*prefetch)(void *context, const uint32_t *blocks, int count, bool *missed);

	/*
	 * Where the block was last seen in memory, or NULL. Only a hint for the CPU's cache: it is
	 * never read. Cannot fail, so it is called without the guard.
	 */
	const uint8_t *(*last_address)(void *context, uint32_t block);

	/*
	 * One atomic, logged change to at most CORE_MAX_CHANGED_PAGES pages. Each page's writes come
	 * together and apply in turn, and the pages come in lock order.
	 */
	void (*write)(void *context, const CoreWrite *writes, int count);

	/* Appends an empty page, unlocked. Others may take its slots first. */
	uint32_t (*extend)(void *context);

	/* Hints about pages with a free slot. They may be wrong either way. */
	uint32_t (*find_room)(void *context); /* or CORE_NO_BLOCK */
	void (*note_room)(void *context, uint32_t block, bool has_room);

	/*
	 * Called with no page locked, and may be cancelled. False if the lock is not free and
	 * `may_wait` is false. `key` is 0 except for CORE_KEY_LOCK.
	 */
	bool (*acquire)(void *context, CoreLock lock, CoreKey key, bool may_wait);
	void (*release)(void *context, CoreLock lock, CoreKey key);
} CorePages;

typedef enum CoreDistanceKind
{
	CORE_DISTANCE_VALUE, /* the operator's result, which may be infinite or NaN */
	CORE_DISTANCE_NULL,
	CORE_DISTANCE_ROW_INVISIBLE
} CoreDistanceKind;

/* What one scan needs beside pages. Called with no page locked. */
typedef struct CoreScanHost
{
	void *context;

	/* The ordering operator applied to the row in the table and the query. */
	CoreDistanceKind (*exact_distance)(void *context, CoreRow row, double *distance);
	void (*prefetch_rows)(void *context, const CoreRow *rows, int count);

	/* One sorter, by key and then value, which spills. sort_begin discards what it held. */
	void (*sort_begin)(void *context);
	void (*sort_put)(void *context, const int64_t *keys, const uint64_t *values, int count);
	void (*sort_finish)(void *context);
	bool (*sort_next)(void *context, int64_t *key, uint64_t *value);
} CoreScanHost;

/*
 * The rows that can pass a query's filter, from the filter's own indexes or plan. They may come in
 * any order, repeat, and include rows that fail. Ascending order is the cheapest. A row is
 * block * 65536 + offset here, and an offset of 0 stands for every row of its block.
 *
 * Called with no page locked, and perhaps never. A scan may leave it half read between rows.
 */
typedef struct CoreFilter
{
	void *context;

	/* Starts, or starts again. */
	void (*begin)(void *context);

	/* Gives between 1 and `room` rows, or 0 at the end. */
	int (*next)(void *context, CoreRow *rows, int room);

	/*
	 * NULL, unless the rows come from the table, which names a row's newest version where indexes
	 * name the first. Gives that first one, or 0, for a row since begin() that the index lacks.
	 */
	CoreRow (*root_of)(void *context, CoreRow row);

	/* How many rows that pass the caller wants; 0 if unknown. */
	uint64_t limit;

	/* Whether the first rows cost little. If not, all the work comes before them. */
	bool is_incremental;

	/* The planner's estimates, with times in microseconds, and whether `rows` has any ground. */
	double rows;
	double start_time;
	double row_time;
	bool is_trusted;
} CoreFilter;

typedef enum CoreBuildPhase
{
	CORE_PHASE_PARTITION,
	CORE_PHASE_FIND_NEIGHBORS,
	CORE_PHASE_WRITE
} CoreBuildPhase;

/* What a build needs. It uses no CorePages. */
typedef struct CoreBuildHost
{
	void *context;
	CoreGuard guard;
	void (*yield)(void *context);
	void (*report_progress)(void *context, CoreBuildPhase phase, uint64_t done, uint64_t total);

	/* Appends whole pages from block 0 on. The host fills in their headers. */
	void (*append_pages)(void *context, const uint8_t *pages, int count);

	/* Temporary files. Reads and writes are complete, or fail. */
	int (*spill_create)(void *context);
	void (*spill_write)(void *context, int file, uint64_t offset, const void *data, size_t bytes);
	void (*spill_read)(void *context, int file, uint64_t offset, void *data, size_t bytes);
	void (*spill_remove)(void *context, int file);
} CoreBuildHost;

/* What an inserter needs beside pages, to write many rows together. */
typedef struct CoreInsertHost
{
	/* For temporary files and for merges, which append no pages. Its context serves below too. */
	CoreBuildHost build;

	size_t held_bytes;   /* for the rows that wait for a flush; more go to a temporary file */
	size_t merge_bytes;  /* of memory */
	uint64_t file_bytes; /* the most for all temporary files */
	int beam_width;

	/* Asked only once a merge is decided on. */
	int (*count_threads)(void *context);

	/*
	 * Sees to it that another process calls core_link_backlog soon, without waiting for that. False
	 * if none can. If this is NULL, no row is left in the backlog.
	 */
	bool (*wake_worker)(void *context);
} CoreInsertHost;

/* Receives stored rows, with no page locked. Only VACUUM looks at dead[], which starts false. */
typedef struct CoreRowVisitor
{
	void *context;
	void (*visit)(void *context, const CoreRow *rows, int count, bool *dead);

	/* May be NULL. Verification tells it the key of the rows that come next. */
	void (*note_key)(void *context, CoreKey key);
} CoreRowVisitor;

#endif
