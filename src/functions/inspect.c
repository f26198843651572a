/*
 * The SQL functions that only read: diskann_stats, diskann_prewarm and diskann_last_scan.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "miscadmin.h"

#include "functions/open.h"
#include "index_am/scan_counts.h"
#include "pages/guard.h"
#include "pages/pages.h"

PG_FUNCTION_INFO_V1(diskann_stats);
PG_FUNCTION_INFO_V1(diskann_prewarm);
PG_FUNCTION_INFO_V1(diskann_last_scan);

/* The result of an SQL function that has OUT parameters. An older version's has the first few. */
static Datum
result_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls, int count)
{
	TupleDesc columns;

	if (get_call_result_type(fcinfo, NULL, &columns) != TYPEFUNC_COMPOSITE ||
		columns->natts > count)
		elog(ERROR, "function must return a row of at most %d columns", count);
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(columns), values, nulls));
}

static Datum
ratio(double total, uint64 count)
{
	return Float8GetDatum(count > 0 ? total / count : 0);
}

static Datum
stats_row(FunctionCallInfo fcinfo, const CoreStats *stats, BlockNumber blocks)
{
	Datum values[] = {
		Int32GetDatum(stats->format_version),
		Int32GetDatum(stats->options.dimensions),
		Int64GetDatum(stats->rows),
		Int64GetDatum(stats->rows_outside_graph),
		Int64GetDatum(stats->nodes),
		Int64GetDatum(stats->tombstones),
		Int64GetDatum(stats->free_slots),
		ratio(stats->edges, stats->nodes),
		ratio((double) blocks * BLCKSZ, stats->rows),
		Int32GetDatum(stats->shape.max_neighbors),
		Int32GetDatum(stats->options.build_pool),
		Float4GetDatum(stats->options.alpha),
		BoolGetDatum(stats->options.train_codebook),
		Int32GetDatum(stats->shape.chunks),
		Int32GetDatum(stats->shape.vector_bits),
		Int32GetDatum(stats->shape.slots_per_page),
		BoolGetDatum(stats->shape.update_combining),
		Int64GetDatum(stats->keys),
		Int64GetDatum(stats->learned_edges),
		Int64GetDatum(stats->sample_queries),
		Int64GetDatum(stats->unlinked_rows),
	};
	bool nulls[lengthof(values)] = {0};

	return result_row(fcinfo, values, nulls, lengthof(values));
}

Datum
diskann_stats(PG_FUNCTION_ARGS)
{
	Relation table;
	Relation index = diskann_open_index(PG_GETARG_OID(0), AccessShareLock, &table);
	DiskannPages pages;
	CoreStats stats;
	BlockNumber blocks;

	diskann_init_pages(&pages, index, GetAccessStrategy(BAS_BULKREAD));
	diskann_check_core(index, core_stats(&pages.core, &stats));
	blocks = RelationGetNumberOfBlocks(index);
	diskann_close_index(index, table, AccessShareLock);
	return stats_row(fcinfo, &stats, blocks);
}

Datum
diskann_prewarm(PG_FUNCTION_ARGS)
{
	int64 max_bytes = PG_ARGISNULL(1) ? (int64) NBuffers * BLCKSZ / 4 : PG_GETARG_INT64(1);
	Relation table;
	Relation index;
	DiskannPages pages;
	uint32 pages_read;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	if (max_bytes < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("max_bytes must not be negative"));

	index = diskann_open_index(PG_GETARG_OID(0), AccessShareLock, &table);
	diskann_init_pages(&pages, index, NULL);

	/* More than fits would push out the pages read first, which matter most. */
	diskann_check_core(index,
					   core_prewarm(&pages.core, Min(max_bytes / BLCKSZ, NBuffers), &pages_read));
	diskann_close_index(index, table, AccessShareLock);
	PG_RETURN_INT64(pages_read);
}

Datum
diskann_last_scan(PG_FUNCTION_ARGS)
{
	const CoreScanCounts *counts = &diskann_last_scan_counts;
	Datum values[] = {
		Int64GetDatum(counts->hops),
		Int64GetDatum(counts->pages_read),
		Int64GetDatum(counts->pages_missed),
		Int64GetDatum(counts->rechecks),
		Int64GetDatum(counts->sequential_passes),
	};
	bool nulls[lengthof(values)] = {0};

	return result_row(fcinfo, values, nulls, lengthof(values));
}
