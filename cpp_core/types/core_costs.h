/*
 * What a scan's work takes, in microseconds, with every page in memory.
 *
 * The planner prices its paths by this model, and the core chooses between graph and pass by it and
 * reports by it what a scan has spent. So a budget from the one means the same to the other.
 */
#ifndef PGDISK_CORE_COSTS_H
#define PGDISK_CORE_COSTS_H

#include <math.h>

#define CORE_DEFAULT_TARGET_RECALL 0.97

/* The hops of a graph search at that target, on all but the easiest data. */
#define CORE_FIRST_ROW_HOPS 40
#define CORE_HOPS_PER_ROW 2.5

/* A pass over the records, which format 1 needs, through this many in the time of a hop. */
#define CORE_PASS_RECORDS_PER_HOP 6

/* Of locking a page of row codes, and of finding one row there. */
#define CORE_CODE_PAGE_TIME 0.15
#define CORE_CODE_LOOKUP_TIME 0.03

/* What a page that is not in memory adds, with several reads under way. */
#define CORE_PAGE_READ_TIME 20.0

/* From the table, for a row that is not in the processor's cache. */
#define CORE_ROW_FETCH_TIME 1.0

/* Data of this many bytes stays in the processor's cache, and takes this share of the time. */
#define CORE_CPU_CACHE_BYTES (4.0 * 1024 * 1024)
#define CORE_CACHED_TIME_SHARE 0.3

/* Longer vectors are stored outside their rows, unless the table says otherwise. */
#define CORE_TOASTED_VECTOR_BYTES 2000

/* The share of the rows that a search may miss. A target of 0 stands for the default. */
static inline double
core_allowed_misses(double target_recall)
{
	return 1 - (target_recall > 0 ? target_recall : CORE_DEFAULT_TARGET_RECALL);
}

/* The factor on a search's hops for this target. Twice the hops leave an eighth of the misses. */
static inline double
core_effort(double target_recall)
{
	return cbrt(core_allowed_misses(0) / core_allowed_misses(target_recall));
}

static inline double
core_search_hops(double rows)
{
	return CORE_FIRST_ROW_HOPS + CORE_HOPS_PER_ROW * rows;
}

static inline double
core_hop_time(int dimensions)
{
	return 1.3 + 0.002 * dimensions;
}

static inline double
core_pass_time_per_record(int dimensions)
{
	return core_hop_time(dimensions) / CORE_PASS_RECORDS_PER_HOP;
}

/* Of ranking one row by its code, in a run of rows. */
static inline double
core_code_time(int dimensions)
{
	return 0.02 + 0.00005 * dimensions;
}

/* Of ranking every row, whose codes lie on so many pages. */
static inline double
core_code_pass_time(int dimensions, double rows, double code_pages)
{
	return rows * core_code_time(dimensions) + code_pages * CORE_CODE_PAGE_TIME;
}

/* Of ranking the rows that a filter gives, which must first be found among the others. */
static inline double
core_ranking_time(int dimensions, double rows, double code_pages)
{
	return rows * (core_code_time(dimensions) + CORE_CODE_LOOKUP_TIME) +
		   rows * code_pages / (rows + code_pages + 1) * CORE_CODE_PAGE_TIME;
}

/* How many records must be read to tell which of the ranked rows are the nearest `rows`. */
static inline double
core_closer_looks(double rows)
{
	return 30 + 3 * rows;
}

static inline double
core_look_time(int dimensions)
{
	return core_hop_time(dimensions) / 4;
}

/* Of the operator, on a vector at hand. */
static inline double
core_distance_time(int dimensions)
{
	return 0.0005 * dimensions;
}

static inline double
core_detoast_time(double vector_bytes)
{
	return 1.8 + 0.00045 * vector_bytes;
}

/* The factor on the time to fetch or detoast a part of `all_bytes` that queries keep reading. */
static inline double
core_cache_factor(double all_bytes)
{
	double cached = all_bytes > CORE_CPU_CACHE_BYTES ? CORE_CPU_CACHE_BYTES / all_bytes : 1;

	return 1 - cached + cached * CORE_CACHED_TIME_SHARE;
}

/* Of one call of exact_distance. */
static inline double
core_recheck_time(int dimensions, double vector_bytes)
{
	return CORE_ROW_FETCH_TIME + core_distance_time(dimensions) +
		   (vector_bytes > CORE_TOASTED_VECTOR_BYTES ? core_detoast_time(vector_bytes) : 0);
}

#endif
