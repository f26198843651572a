/*
 * CREATE INDEX: feeds the table's rows to the core, and writes the pages that come back.
 *
 * The core computes on threads of its own rather than in parallel workers, so a build needs no
 * shared memory.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "commands/progress.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "index_am/callbacks.h"
#include "index_am/column.h"
#include "index_am/inserter.h"
#include "index_am/keys.h"
#include "index_am/options.h"
#include "pages/guard.h"
#include "pages/page_write.h"
#include "pages/pages.h"
#include "server/compat.h"
#include "server/row.h"
#include "server/spill.h"
#include "server/threads.h"

#define PHASE_SCAN_TABLE (PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE + 1)
#define PHASE_OF_CORE(phase) (PHASE_SCAN_TABLE + 1 + (phase))

typedef struct Build
{
	Relation index;
	DiskannColumn column;
	MemoryContext context;     /* owns this struct and the core's build */
	MemoryContext row_context; /* holds one detoasted vector */
	CoreBuild *core;
	CompatPageWriter writer;
	int64 rows;
} Build;

char *
diskann_build_phase_name(int64 phase)
{
	switch (phase)
	{
		case PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE:
			return "initializing";
		case PHASE_SCAN_TABLE:
			return "scanning table";
		case PHASE_OF_CORE(CORE_PHASE_PARTITION):
			return "partitioning vectors";
		case PHASE_OF_CORE(CORE_PHASE_FIND_NEIGHBORS):
			return "finding neighbors";
		case PHASE_OF_CORE(CORE_PHASE_WRITE):
			return "writing pages";
		default:
			return NULL;
	}
}

static void
report_progress(void *context, CoreBuildPhase phase, uint64 done, uint64 total)
{
	static const int fields[] = {PROGRESS_CREATEIDX_SUBPHASE, PROGRESS_CREATEIDX_TUPLES_DONE,
								 PROGRESS_CREATEIDX_TUPLES_TOTAL};
	const int64 values[] = {PHASE_OF_CORE(phase), done, total};

	pgstat_progress_update_multi_param(lengthof(fields), fields, values);
}

static void
yield(void *context)
{
	CHECK_FOR_INTERRUPTS();
}

static void
append_pages(void *context, const uint8 *pages, int count)
{
	CompatPageWriter *writer = &((Build *) context)->writer;

	for (int i = 0; i < count; i++)
	{
		diskann_format_page(compat_writer_next_page(writer), pages + (size_t) i * BLCKSZ);
		compat_writer_put_page(writer);
	}
}

static void
free_core_build(void *build)
{
	core_build_free(((Build *) build)->core);
}

static Build *
begin_build(Relation index, ForkNumber fork, int threads)
{
	CoreOptions options = diskann_index_options(index);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "diskann build", ALLOCSET_SMALL_SIZES);
	Build *build = MemoryContextAllocZero(context, sizeof(Build));
	CoreBuildHost host = {
		.context = build,
		.guard = diskann_guard,
		.yield = yield,
		.report_progress = report_progress,
		.append_pages = append_pages,
		.spill_create = diskann_spill_create,
		.spill_write = diskann_spill_write,
		.spill_read = diskann_spill_read,
		.spill_remove = diskann_spill_remove,
	};

	if (smgrnblocks(RelationGetSmgr(index), fork) != 0)
		elog(ERROR, "index \"%s\" already contains data", RelationGetRelationName(index));

	build->index = index;
	build->column = diskann_index_column(index);
	build->context = context;
	build->row_context = AllocSetContextCreate(context, "diskann row", ALLOCSET_DEFAULT_SIZES);
	compat_writer_begin(&build->writer, index, fork);

	diskann_free_with_context(context, free_core_build, build);
	diskann_check_core(index,
					   core_build_create(&host, &options, (size_t) maintenance_work_mem * 1024,
										 threads, &build->core));
	return build;
}

static void
finish_build(Build *build)
{
	diskann_check_core(build->index, core_build_finish(build->core));
	compat_writer_finish(&build->writer);
	MemoryContextDelete(build->context);
}

static void
add_row(Relation index, ItemPointer tid, Datum *values, bool *isnull, bool alive, void *state)
{
	Build *build = state;
	MemoryContext caller = MemoryContextSwitchTo(build->row_context);
	CoreKey key = diskann_key_of_row(index, values, isnull);
	int position = diskann_key_count(index);
	const void *elements = NULL;

	if (!isnull[position])
		elements =
			diskann_row_elements(index, &build->column, PG_DETOAST_DATUM_PACKED(values[position]));
	MemoryContextSwitchTo(caller);
	diskann_check_core(index,
					   core_build_add(build->core, diskann_row_from_tid(tid), key, elements));
	MemoryContextReset(build->row_context);
	pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_DONE, ++build->rows);
}

/* The build has written its pages, so they can be searched and changed like any index's. */
static void
learn_and_calibrate(Relation index, int threads)
{
	DiskannPages pages;

	diskann_init_pages(&pages, index, NULL);
	diskann_check_core(
		index, core_learn_again(&pages.core, (size_t) maintenance_work_mem * 1024, threads));
	diskann_check_core(index, core_calibrate(&pages.core));
}

IndexBuildResult *
diskann_build(Relation table, Relation index, IndexInfo *index_info)
{
	IndexBuildResult *result = palloc(sizeof(IndexBuildResult));
	int threads = diskann_thread_count(table);
	Build *build = begin_build(index, MAIN_FORKNUM, threads);

	diskann_drop_held_rows(index);
	diskann_report_reduced_options(index);
	ereport(DEBUG1, errmsg_internal("building index \"%s\" on up to %d threads",
									RelationGetRelationName(index), threads));

	/* A synchronized scan could start anywhere, and one table would give different indexes. */
	pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, PHASE_SCAN_TABLE);
	result->heap_tuples =
		table_index_build_scan(table, index, index_info, false, true, add_row, build, NULL);
	result->index_tuples = build->rows;
	finish_build(build);
	learn_and_calibrate(index, threads);
	return result;
}

void
diskann_build_empty(Relation index)
{
	finish_build(begin_build(index, INIT_FORKNUM, 1));
}
