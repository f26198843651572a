/*
 * The core's whole interface to C.
 *
 * No exception leaves these functions and no server error passes through them. One that returns
 * false has failed, and core_last_error says why; its object may then only be freed. The free
 * functions never call the host, so they are safe during an abort. Host structs are copied.
 */
#ifndef PGDISK_CORE_H
#define PGDISK_CORE_H

#include "api/core_host.h"

#ifdef __cplusplus
extern "C"
{
#endif

#define CORE_MAX_DIMENSIONS 16000

typedef enum CoreErrorKind
{
	CORE_ERROR_HOST, /* a callback raised it; the host still holds it */
	CORE_ERROR_OUT_OF_MEMORY,
	CORE_ERROR_DAMAGED, /* the message names the block */
	CORE_ERROR_LIMIT,
	CORE_ERROR_INTERNAL
} CoreErrorKind;

typedef struct CoreError
{
	CoreErrorKind kind;
	char message[256];
} CoreError;

const CoreError *core_last_error(void);

/* Parameters */

typedef enum CoreMetric
{
	CORE_METRIC_L2 = 1,
	CORE_METRIC_COSINE = 2,
	CORE_METRIC_INNER_PRODUCT = 3
} CoreMetric;

/* Every `vector` argument below is an array of this type, or NULL for SQL's NULL. */
typedef enum CoreElement
{
	CORE_ELEMENT_FLOAT32 = 1,
	CORE_ELEMENT_FLOAT16 = 2
} CoreElement;

typedef struct CoreOptions
{
	CoreMetric metric;
	CoreElement element;
	int dimensions;
	int max_neighbors;
	int build_pool; /* l_value_ib */
	double alpha;
	bool train_codebook;
	int max_chunks;       /* 0: automatic */
	int training_samples; /* 0: automatic */
	bool update_combining;
} CoreOptions;

/* What the options come to, once a record has to fit a page. */
typedef struct CoreShape
{
	int max_neighbors;
	int chunks;
	int vector_bits;
	int slots_per_page;
	bool update_combining;
} CoreShape;

CoreShape core_shape(const CoreOptions *options);

/* Build. With no rows added, it writes an empty index. */

typedef struct CoreBuild CoreBuild;

/* `threads` counts the caller's own. The others block every signal and only compute. */
bool core_build_create(const CoreBuildHost *host, const CoreOptions *options, size_t memory_bytes,
					   int threads, CoreBuild **build);
bool core_build_add(CoreBuild *build, CoreRow row, const void *vector);
bool core_build_finish(CoreBuild *build);
void core_build_free(CoreBuild *build);

/* Insert. One inserter serves any number of rows. */

typedef struct CoreInserter CoreInserter;

bool core_inserter_create(const CorePages *pages, CoreInserter **inserter);
bool core_insert(CoreInserter *inserter, CoreRow row, const void *vector, int beam_width);
void core_inserter_free(CoreInserter *inserter);

/* Scan. One scan serves any number of queries, and holds no page between calls. */

typedef enum CoreOrder
{
	CORE_ORDER_EXACT,   /* every row, sorted */
	CORE_ORDER_STRICT,  /* sorted; a row found after a farther one was used is dropped */
	CORE_ORDER_RELAXED, /* every row, nearly sorted: the caller sorts the rows it keeps */
} CoreOrder;

typedef struct CoreQuery
{
	const void *vector;
	CoreOrder order;
	uint64_t expected_rows; /* a hint; 0 if unknown */
	int pool;               /* l_value_is; 0 stops by distance */
	int beam_width;
	bool resume; /* false ends the scan with the rows of its first search */
	size_t memory_bytes;

	/* If not 0, a search that would cost more hops than this ends, and counts as abandoned. */
	uint64_t most_hops;

	/*
	 * 0, or a row that the search must neither count nor follow the edges of. A stored vector then
	 * behaves as a query from outside the table, which has no such short cut to its neighbours.
	 */
	CoreRow held_out;
} CoreQuery;

/* Totals over the life of a scan. */
typedef struct CoreScanCounts
{
	uint64_t hops;         /* records expanded by graph search */
	uint64_t pages_read;   /* index pages locked */
	uint64_t pages_missed; /* those that prefetch had to start reading */
	uint64_t rechecks;     /* calls of exact_distance */
	uint64_t sequential_passes;
	uint64_t rows_dropped; /* found too late for strict order */
	uint64_t searches_abandoned;
} CoreScanCounts;

typedef struct CoreScan CoreScan;

bool core_scan_create(const CorePages *pages, const CoreScanHost *host, CoreScan **scan);
bool core_scan_start(CoreScan *scan, const CoreQuery *query);

/*
 * Sets *row, to 0 at the end. `previous_used` may be false if the last row is known to have been
 * filtered out, so that strict order need not be kept against it.
 */
bool core_scan_next(CoreScan *scan, bool previous_used, CoreRow *row);
CoreScanCounts core_scan_counts(const CoreScan *scan);
void core_scan_free(CoreScan *scan);

/* Vacuum. The host runs one at a time on an index. */

typedef struct CoreVacuumCounts
{
	uint64_t rows;         /* left in the index */
	uint64_t rows_removed; /* by this call */
	uint64_t empty_pages;
} CoreVacuumCounts;

/* Shows the visitor every stored row, forgets the dead ones and notes every page's room. */
bool core_remove_rows(const CorePages *pages, const CoreRowVisitor *visitor,
					  CoreVacuumCounts *counts);

/*
 * Repairs the graph around tombstones and frees their slots. If there are too few for that to pay,
 * it sets *examined to false, at once, and leaves counts unset.
 */
bool core_consolidate(const CorePages *pages, size_t memory_bytes, CoreVacuumCounts *counts,
					  bool *examined);

/* Inspection */

typedef struct CoreStats
{
	int format_version;
	CoreOptions options; /* as stored; train_codebook says whether it was trained */
	CoreShape shape;
	uint64_t rows;
	uint64_t rows_outside_graph; /* NULLs, zero vectors and extreme magnitudes */
	uint64_t nodes;
	uint64_t tombstones;
	uint64_t free_slots;
	uint64_t edges; /* of live nodes */
} CoreStats;

bool core_stats(const CorePages *pages, CoreStats *stats);

/*
 * Checks every page and record, and shows the visitor every row. If nothing can change the index
 * meanwhile (`quiescent`), also checks edges, lists and reachability. Fails with
 * CORE_ERROR_DAMAGED.
 */
bool core_verify(const CorePages *pages, const CoreRowVisitor *visitor, bool quiescent);

/* Reads up to max_pages pages, those that searches touch most first. */
bool core_prewarm(const CorePages *pages, uint32_t max_pages, uint32_t *pages_read);

#ifdef __cplusplus
}
#endif

#endif
