/* The plain values that pass between the core and its host. */
#ifndef PGDISK_CORE_TYPES_H
#define PGDISK_CORE_TYPES_H

#include "types/core_host.h"

#define CORE_MAX_DIMENSIONS 16000

/* Parameters */

typedef enum CoreMetric
{
	CORE_METRIC_L2 = 1,
	CORE_METRIC_COSINE = 2,
	CORE_METRIC_INNER_PRODUCT = 3
} CoreMetric;

/* Every `vector` is an array of this type, or NULL for SQL's NULL. */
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
	int format_version; /* 0: the newest. Only tests make an index of an older one. */
	bool has_keys;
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

/* Scan */

typedef enum CoreOrder
{
	CORE_ORDER_EXACT,   /* every row, sorted */
	CORE_ORDER_STRICT,  /* sorted; a row found after a farther one was used is dropped */
	CORE_ORDER_RELAXED, /* every row, nearly sorted: the caller sorts the rows it keeps */

	/*
	 * Every row, sorted, except that one which the graph finds late comes when it is found. So rows
	 * at one distance come together, and a caller has seen a tie whole once it sees a farther row.
	 */
	CORE_ORDER_SORTED,
} CoreOrder;

typedef struct CoreQuery
{
	const void *vector;
	CoreOrder order;
	uint64_t expected_rows; /* a hint; 0 if unknown */
	int pool;               /* l_value_is; 0 stops by target_recall */
	double target_recall;   /* below 1; 0 for the default, and with a pool */
	int beam_width;
	bool resume;         /* false ends the scan with the rows of its first search */
	size_t memory_bytes; /* for all that the scan keeps, the host's sorter aside */

	/* If not 0, a search that would cost more hops than this ends, and counts as abandoned. */
	uint64_t most_hops;

	/*
	 * 0, or a row that the search must neither count nor follow the edges of. A stored vector then
	 * behaves as a query from outside the table, which has no such short cut to its neighbours.
	 */
	CoreRow held_out;

	/*
	 * These leave out the rows whose distance is a number (infinities included), NaN, or NULL.
	 * Without numbers, an ordinary query reads only the lists of rows outside the graph.
	 */
	bool skip_numbers;
	bool skip_nans;
	bool skip_nulls;

	/*
	 * Rows whose distance is a number above the cutoff may be left out, and the search ends there
	 * as it would at a last expected row. NaNs and NULLs still follow.
	 */
	bool has_cutoff;
	double cutoff;

	/*
	 * The caller takes each run of expected_rows rows as a page, so the end of every run is settled
	 * as carefully as that of the first. On unchanged data in memory, the rows come in the same
	 * order however many are read.
	 */
	bool in_pages;

	/*
	 * NULL, or the rows that can pass the caller's filter. The scan may then leave out any other.
	 * It is copied. An index without row codes ignores it.
	 */
	const CoreFilter *filter;

	/*
	 * In an index with keys, these leave out the rows of all others, except perhaps for rows that
	 * the filter gives. They may come in any order and repeat, and are copied.
	 */
	bool names_keys;
	const CoreKey *keys;
	size_t key_count;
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
	uint64_t rows_ranked;       /* by their codes */
	uint64_t searches_filtered; /* those that went on with only the filter's rows */
	double time;                /* of all that work, and of reading the filter, by core_costs.h */
} CoreScanCounts;

/* Insert */

typedef enum CoreArrival
{
	CORE_ROW_NEW,
	CORE_ROW_UPDATED, /* the index may well have its vector already */
	CORE_ROW_URGENT   /* to be stored and linked before the call returns */
} CoreArrival;

/* Vacuum */

typedef struct CoreVacuumCounts
{
	uint64_t rows;         /* left in the index */
	uint64_t rows_removed; /* by this call */
	uint64_t empty_pages;
} CoreVacuumCounts;

/* Inspection */

typedef struct CoreStats
{
	int format_version;
	CoreOptions options; /* as stored; train_codebook says whether it was trained */
	CoreShape shape;
	uint64_t rows;
	uint64_t rows_outside_graph; /* NULLs, zero vectors and extreme magnitudes */
	uint64_t unlinked_rows;
	uint64_t nodes;
	uint64_t tombstones;
	uint64_t free_slots;
	uint64_t edges; /* of live nodes */
	uint64_t keys;
	uint64_t learned_edges;
	uint64_t sample_queries;
} CoreStats;

#endif
