/*
 * VACUUM. Bulk deletion only forgets rows, which is all that the table has to wait for. The graph
 * is repaired once, in cleanup, however many rounds of deletion there were.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/indexfsm.h"

#include "index_am/callbacks.h"
#include "index_am/inserter.h"
#include "pages/guard.h"
#include "pages/pages.h"
#include "server/compat.h"

typedef struct DeadRowTest
{
	Relation index;
	IndexBulkDeleteCallback is_dead;
	void *state;
} DeadRowTest;

static void
mark_dead_rows(void *context, const CoreRow *rows, int count, bool *dead)
{
	DeadRowTest *test = context;

	for (int i = 0; i < count; i++)
	{
		ItemPointerData tid = diskann_checked_tid(test->index, rows[i]);

		dead[i] = test->is_dead(&tid, test->state);
	}
}

static void
init_vacuum_pages(DiskannPages *pages, IndexVacuumInfo *info)
{
	diskann_init_pages(pages, info->index, info->strategy);
	pages->vacuuming = true;
}

/* Publishes what a pass over the index found: its room to inserters, its counts to VACUUM. */
static IndexBulkDeleteResult *
finish_pass(IndexBulkDeleteResult *stats, Relation index, const CoreVacuumCounts *counts)
{
	IndexFreeSpaceMapVacuum(index);
	if (stats == NULL)
		stats = palloc0(sizeof(IndexBulkDeleteResult));
	stats->num_pages = RelationGetNumberOfBlocks(index);
	stats->num_index_tuples = counts->rows;
	stats->tuples_removed += counts->rows_removed;
	stats->pages_deleted = stats->pages_free = counts->empty_pages;
	return stats;
}

/* CREATE INDEX CONCURRENTLY calls this too, to list the rows that are in the index. */
IndexBulkDeleteResult *
diskann_bulk_delete(IndexVacuumInfo *info, IndexBulkDeleteResult *stats,
					IndexBulkDeleteCallback is_dead, void *is_dead_state)
{
	DeadRowTest test = {.index = info->index, .is_dead = is_dead, .state = is_dead_state};
	CoreRowVisitor visitor = {.context = &test, .visit = mark_dead_rows};
	CoreVacuumCounts counts = {0};
	DiskannPages pages;

	diskann_wait_for_speculative_rows(info->index);
	init_vacuum_pages(&pages, info);
	diskann_check_core(info->index, core_remove_rows(&pages.core, &visitor, &counts));
	return finish_pass(stats, info->index, &counts);
}

static size_t
vacuum_memory_bytes(void)
{
	bool own_setting = compat_is_autovacuum_worker() && autovacuum_work_mem != -1;

	return (size_t) (own_setting ? autovacuum_work_mem : maintenance_work_mem) * 1024;
}

IndexBulkDeleteResult *
diskann_vacuum_cleanup(IndexVacuumInfo *info, IndexBulkDeleteResult *stats)
{
	bool examined = false;
	CoreVacuumCounts counts = {0};
	DiskannPages pages;

	if (info->analyze_only)
		return stats;

	init_vacuum_pages(&pages, info);
	diskann_check_core(info->index,
					   core_consolidate(&pages.core, vacuum_memory_bytes(), &counts, &examined));
	diskann_check_core(info->index, core_learn_again(&pages.core, vacuum_memory_bytes(), 1));
	if (!examined)
		return stats;
	return finish_pass(stats, info->index, &counts);
}
