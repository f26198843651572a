/*
 * Every difference between PostgreSQL 16, 17, 18 and 19. No other file looks at PG_VERSION_NUM.
 */
#ifndef PGDISK_COMPAT_H
#define PGDISK_COMPAT_H

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relscan.h"
#include "access/tableam.h"
#include "access/xloginsert.h"
#include "commands/explain.h"
#include "commands/vacuum.h"
#include "common/relpath.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/pathnodes.h"
#include "nodes/tidbitmap.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "pgstat.h"
#include "postmaster/autovacuum.h"
#include "storage/bufmgr.h"
#include "storage/smgr.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/rel.h"

#if PG_VERSION_NUM < 160000
#error "pgdisk needs PostgreSQL 16 or later"
#endif

#if PG_VERSION_NUM >= 170000
#include "storage/bulk_write.h"
#include "storage/dsm_registry.h"
#endif
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

#define HAVE_ASYNC_IO (PG_VERSION_NUM >= 180000)
#define HAVE_BULK_WRITE (PG_VERSION_NUM >= 170000)
#define HAVE_INSERT_CLEANUP (PG_VERSION_NUM >= 170000)
#define HAVE_EXPLAIN_NODE_HOOK (PG_VERSION_NUM >= 180000)
#define HAVE_NAMED_SEGMENTS (PG_VERSION_NUM >= 170000)

/* No header defines the form of generic WAL records. page_write.c was checked against these. */
#define GENERIC_WAL_IS_CHECKED (PG_VERSION_NUM < 190000)

static inline void
compat_vacuum_delay_point(void)
{
#if PG_VERSION_NUM >= 180000
	vacuum_delay_point(false);
#else
	vacuum_delay_point();
#endif
}

static inline bool
compat_is_autovacuum_worker(void)
{
#if PG_VERSION_NUM >= 170000
	return AmAutoVacuumWorkerProcess();
#else
	return IsAutoVacuumWorkerProcess();
#endif
}

/* New in 16.5 and 17.1. */
#ifdef GUC_ALLOW_IN_PARALLEL
#define COMPAT_GUC_ALLOW_IN_PARALLEL GUC_ALLOW_IN_PARALLEL
#else
#define COMPAT_GUC_ALLOW_IN_PARALLEL 0
#endif

/* Under old_snapshot_threshold, VACUUM may have taken rows from the page that the snapshot sees. */
static inline void
compat_test_for_old_snapshot(Snapshot snapshot, Relation relation, Page page)
{
#if PG_VERSION_NUM < 170000
	TestForOldSnapshot(snapshot, relation, page);
#endif
}

static inline void
compat_executor_run_to_end(QueryDesc *query)
{
#if PG_VERSION_NUM >= 180000
	ExecutorRun(query, ForwardScanDirection, 0);
#else
	ExecutorRun(query, ForwardScanDirection, 0, true);
#endif
}

/* Call it once a descriptor's columns have all been filled in. */
static inline void
compat_finish_row_type(TupleDesc row_type)
{
#if PG_VERSION_NUM >= 190000
	TupleDescFinalize(row_type);
#endif
}

#if PG_VERSION_NUM >= 190000
#define COMPAT_SEGMENT_INIT_PARAMETERS void *segment, void *argument
#else
#define COMPAT_SEGMENT_INIT_PARAMETERS void *segment /* NOLINT(bugprone-macro-parentheses) */
#endif

#if HAVE_NAMED_SEGMENTS
static inline void *
compat_named_segment(const char *name, size_t size,
					 void (*initialize)(COMPAT_SEGMENT_INIT_PARAMETERS))
{
	bool found;

#if PG_VERSION_NUM >= 190000
	return GetNamedDSMSegment(name, size, initialize, &found, NULL);
#else
	return GetNamedDSMSegment(name, size, initialize, &found);
#endif
}
#endif

/* Counts a hit in shared buffers for pg_stat_io. */
static inline void
compat_count_io_hit(void)
{
#if PG_VERSION_NUM >= 180000
	pgstat_count_io_op(IOOBJECT_RELATION, IOCONTEXT_NORMAL, IOOP_HIT, 1, 0);
#else
	pgstat_count_io_op(IOOBJECT_RELATION, IOCONTEXT_NORMAL, IOOP_HIT);
#endif
}

static inline void
compat_count_index_search(IndexScanDesc scan)
{
	pgstat_count_index_scan(scan->indexRelation);
#if PG_VERSION_NUM >= 180000
	if (scan->instrument)
		scan->instrument->nsearches++;
#endif
}

static inline IndexScanDesc
compat_index_beginscan(Relation table, Relation index, Snapshot snapshot, int key_count,
					   int order_count)
{
#if PG_VERSION_NUM >= 190000
	return index_beginscan(table, index, snapshot, NULL, key_count, order_count, SO_NONE);
#elif PG_VERSION_NUM >= 180000
	return index_beginscan(table, index, snapshot, NULL, key_count, order_count);
#else
	return index_beginscan(table, index, snapshot, key_count, order_count);
#endif
}

static inline IndexFetchTableData *
compat_index_fetch_begin(Relation table)
{
#if PG_VERSION_NUM >= 190000
	return table_index_fetch_begin(table, SO_NONE);
#else
	return table_index_fetch_begin(table);
#endif
}

/* Reads the state of a BufferDesc without its lock. */
#if PG_VERSION_NUM >= 190000
#define compat_buffer_state(descriptor) pg_atomic_read_u64(&(descriptor)->state)
#else
#define compat_buffer_state(descriptor) pg_atomic_read_u32(&(descriptor)->state)
#endif

/* The palloc'd path of a shared relation's first segment. */
static inline char *
compat_relation_path(RelFileLocator locator)
{
#if PG_VERSION_NUM >= 180000
	return pstrdup(relpathperm(locator, MAIN_FORKNUM).str);
#else
	return relpathperm(locator, MAIN_FORKNUM);
#endif
}

/*
 * Writes and logs an empty fork from its first page on: begin, then next_page and put_page for each
 * page, then finish. Nothing else may touch the fork meanwhile.
 */
typedef struct CompatPageWriter
{
	Relation relation;
	ForkNumber fork;
	BlockNumber blocks;
#if HAVE_BULK_WRITE
	BulkWriteState *bulk;
	BulkWriteBuffer page;
#else
	Buffer buffer;
#endif
} CompatPageWriter;

static inline void
compat_writer_begin(CompatPageWriter *writer, Relation relation, ForkNumber fork)
{
	*writer = (CompatPageWriter) {.relation = relation, .fork = fork};
#if HAVE_BULK_WRITE
	writer->bulk = smgr_bulk_start_rel(relation, fork);
#endif
}

static inline Page
compat_writer_next_page(CompatPageWriter *writer)
{
#if HAVE_BULK_WRITE
	writer->page = smgr_bulk_get_buf(writer->bulk);
	return (Page) writer->page;
#else
	writer->buffer = ExtendBufferedRel(BMR_REL(writer->relation), writer->fork, NULL,
									   EB_SKIP_EXTENSION_LOCK | EB_LOCK_FIRST);
	return BufferGetPage(writer->buffer);
#endif
}

static inline void
compat_writer_put_page(CompatPageWriter *writer)
{
#if HAVE_BULK_WRITE
	smgr_bulk_write(writer->bulk, writer->blocks, writer->page, true);
#else
	MarkBufferDirty(writer->buffer);
	UnlockReleaseBuffer(writer->buffer);
#endif
	writer->blocks++;
}

static inline void
compat_writer_finish(CompatPageWriter *writer)
{
#if HAVE_BULK_WRITE
	smgr_bulk_finish(writer->bulk);
#else
	if (RelationNeedsWAL(writer->relation) || writer->fork == INIT_FORKNUM)
		log_newpage_range(writer->relation, writer->fork, 0, writer->blocks, true);
#endif
}

/* Opens the node's scan, as it would itself when first asked for a row. */
static inline void
compat_begin_node_scan(IndexScanState *node)
{
	Relation table = node->ss.ss_currentRelation;
	Relation index = node->iss_RelationDesc;
	Snapshot snapshot = node->ss.ps.state->es_snapshot;
	int keys = node->iss_NumScanKeys;
	int orders = node->iss_NumOrderByKeys;

#if PG_VERSION_NUM >= 190000
	node->iss_ScanDesc =
		index_beginscan(table, index, snapshot, node->iss_Instrument, keys, orders,
						ScanRelIsReadOnly(&node->ss) ? SO_HINT_REL_READ_ONLY : SO_NONE);
#elif PG_VERSION_NUM >= 180000
	node->iss_ScanDesc =
		index_beginscan(table, index, snapshot, &node->iss_Instrument, keys, orders);
#else
	node->iss_ScanDesc = index_beginscan(table, index, snapshot, keys, orders);
#endif
	if (node->iss_NumRuntimeKeys == 0 || node->iss_RuntimeKeysReady)
		index_rescan(node->iss_ScanDesc, node->iss_ScanKeys, node->iss_NumScanKeys,
					 node->iss_OrderByKeys, node->iss_NumOrderByKeys);
}

/* A set of rows, in `context`. Its input may be any kind of slot. */
static inline TupleHashTable
compat_create_tuple_table(PlanState *node, TupleDesc row_type, int key_count, AttrNumber *keys,
						  const Oid *equality_functions, FmgrInfo *hash_functions, Oid *collations,
						  MemoryContext context)
{
	MemoryContext per_row = node->ps_ExprContext->ecxt_per_tuple_memory;

#if PG_VERSION_NUM >= 180000
	return BuildTupleHashTable(NULL, row_type, NULL, key_count, keys, equality_functions,
							   hash_functions, collations, 32, 0, CurrentMemoryContext, context,
							   per_row, false);
#else
	return BuildTupleHashTableExt(NULL, row_type, key_count, keys, equality_functions,
								  hash_functions, collations, 32, 0, CurrentMemoryContext, context,
								  per_row, false);
#endif
}

/* Reads a bitmap page by page. A lossy page has the one offset 0. */
typedef struct CompatBitmapReader
{
#if PG_VERSION_NUM >= 180000
	TBMPrivateIterator *iterator;
#else
	TBMIterator *iterator;
#endif
	BlockNumber block;
	int offset_count;
	OffsetNumber offsets[MaxHeapTuplesPerPage];
} CompatBitmapReader;

static inline void
compat_bitmap_begin(CompatBitmapReader *reader, TIDBitmap *bitmap)
{
#if PG_VERSION_NUM >= 180000
	reader->iterator = tbm_begin_private_iterate(bitmap);
#else
	reader->iterator = tbm_begin_iterate(bitmap);
#endif
	reader->offset_count = 0;
}

static inline bool
compat_bitmap_next_page(CompatBitmapReader *reader)
{
#if PG_VERSION_NUM >= 180000
	TBMIterateResult page;

	if (!tbm_private_iterate(reader->iterator, &page))
		return false;
	reader->block = page.blockno;
	reader->offset_count =
		page.lossy ? 0 : tbm_extract_page_tuple(&page, reader->offsets, MaxHeapTuplesPerPage);
#else
	const TBMIterateResult *page = tbm_iterate(reader->iterator);

	if (page == NULL)
		return false;
	reader->block = page->blockno;
	reader->offset_count = Max(page->ntuples, 0);
	memcpy(reader->offsets, page->offsets, reader->offset_count * sizeof(OffsetNumber));
#endif
	if (reader->offset_count == 0)
		reader->offsets[reader->offset_count++] = InvalidOffsetNumber;
	return true;
}

static inline void
compat_bitmap_end(CompatBitmapReader *reader)
{
#if PG_VERSION_NUM >= 180000
	tbm_end_private_iterate(reader->iterator);
#else
	tbm_end_iterate(reader->iterator);
#endif
}

/* The hook that sees a relation as soon as its indexes are known, as `root` and `rel`. */
#if PG_VERSION_NUM >= 190000
#define compat_relation_hook build_simple_rel_hook
#define COMPAT_RELATION_HOOK_PARAMETERS PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *entry
#define COMPAT_RELATION_HOOK_ARGUMENTS root, rel, entry
#else
#define compat_relation_hook get_relation_info_hook
#define COMPAT_RELATION_HOOK_PARAMETERS PlannerInfo *root, Oid oid, bool is_parent, RelOptInfo *rel
#define COMPAT_RELATION_HOOK_ARGUMENTS root, oid, is_parent, rel
#endif
typedef void (*CompatRelationHook)(COMPAT_RELATION_HOOK_PARAMETERS);

/* The path that drops repeats from sorted rows. */
#if PG_VERSION_NUM >= 190000
typedef UniquePath CompatUniquePath;
#define T_CompatUniquePath T_UniquePath
#define compat_create_unique_path create_unique_path
#else
typedef UpperUniquePath CompatUniquePath;
#define T_CompatUniquePath T_UpperUniquePath
#define compat_create_unique_path create_upper_unique_path
#endif

static inline PlannedStmt *
compat_plan_query(Query *query, const char *text, int options)
{
#if PG_VERSION_NUM >= 190000
	return pg_plan_query(query, text, options, NULL, NULL);
#else
	return pg_plan_query(query, text, options, NULL);
#endif
}

/* Whether the relation's own conditions fix every column of a unique index. */
static inline bool
compat_has_unique_row(PlannerInfo *root, RelOptInfo *rel)
{
#if PG_VERSION_NUM >= 190000
	return relation_has_unique_index_for(root, rel, NIL, NULL);
#else
	return relation_has_unique_index_for(root, rel, NIL, NIL, NIL);
#endif
}

static inline void
compat_initial_cost_nestloop(PlannerInfo *root, JoinCostWorkspace *costs, Path *outer, Path *inner,
							 JoinPathExtraData *extra)
{
#if PG_VERSION_NUM >= 190000
	initial_cost_nestloop(root, costs, JOIN_INNER, PGS_NESTLOOP_PLAIN | PGS_CONSIDER_NONPARTIAL,
						  outer, inner, extra);
#else
	initial_cost_nestloop(root, costs, JOIN_INNER, outer, inner, extra);
#endif
}

/* Returns the cost at which a path loses even to a sequential scan that is switched off. */
static inline Cost
compat_forbid_path(Path *path)
{
#if PG_VERSION_NUM >= 180000
	path->disabled_nodes = 2;
#endif
	return 1000 * disable_cost;
}

/* The nodes of a path that are of a kind switched off. Until version 18, its costs include them. */
static inline int
compat_disabled_nodes(const Path *path)
{
#if PG_VERSION_NUM >= 180000
	return path->disabled_nodes;
#else
	return (int) (path->startup_cost / disable_cost);
#endif
}

static inline void
compat_set_disabled_nodes(Path *path, int count)
{
#if PG_VERSION_NUM >= 180000
	path->disabled_nodes = count;
#else
	Cost change = (count - compat_disabled_nodes(path)) * disable_cost;

	path->startup_cost += change;
	path->total_cost += change;
#endif
}

#endif
