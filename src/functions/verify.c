/*
 * diskann_verify: the core checks the index against itself, and we check it against the table.
 *
 * The index's rows and the table's go into one sort, in which each row of the table must come
 * straight after its one entry in the index, and have the same key.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "catalog/index.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "functions/open.h"
#include "index_am/keys.h"
#include "pages/guard.h"
#include "pages/pages.h"
#include "server/row.h"
#include "server/sorter.h"

PG_FUNCTION_INFO_V1(diskann_verify);

typedef enum RowSource
{
	FROM_INDEX,
	FROM_TABLE
} RowSource;

typedef struct IndexRows
{
	DiskannSorter *sorter;
	CoreKey key; /* of those that come next */
} IndexRows;

static void
put_row(DiskannSorter *sorter, CoreRow row, CoreKey key, RowSource source)
{
	diskann_sorter_put(sorter, row << 1 | source, key);
}

static void
note_key(void *context, CoreKey key)
{
	((IndexRows *) context)->key = key;
}

static void
put_index_rows(void *context, const CoreRow *rows, int count, bool *dead)
{
	const IndexRows *stored = context;

	for (int i = 0; i < count; i++)
		put_row(stored->sorter, rows[i], stored->key, FROM_INDEX);
}

static void
put_table_row(Relation index, ItemPointer tid, Datum *values, bool *isnull, bool alive,
			  void *sorter)
{
	put_row(sorter, diskann_row_from_tid(tid), diskann_key_of_row(index, values, isnull),
			FROM_TABLE);
}

/* Adds the visible rows that belong in the index, by the TIDs that a build would give them. */
static void
put_table_rows(DiskannSorter *sorter, Relation table, Relation index, Snapshot snapshot)
{
	IndexInfo *index_info = BuildIndexInfo(index);
	int setting_level = NewGUCNestLevel();
	Oid caller;
	int security;

	/* The index's expressions are the owner's code, and must not run with the caller's rights. */
	GetUserIdAndSecContext(&caller, &security);
	SetUserIdAndSecContext(table->rd_rel->relowner, security | SECURITY_RESTRICTED_OPERATION);

	/* Only a concurrent build scans with an MVCC snapshot. It ends the scan itself. */
	index_info->ii_Concurrent = true;
	table_index_build_scan(table, index, index_info, true, false, put_table_row, sorter,
						   table_beginscan_strat(table, snapshot, 0, NULL, true, true));

	AtEOXact_GUC(false, setting_level);
	SetUserIdAndSecContext(caller, security);
}

static void
report_row(Relation index, CoreRow row, const char *fault)
{
	ItemPointerData tid = diskann_tid_from_row(row);

	diskann_report_damage(index, psprintf("table row (%u,%u) is %s",
										  ItemPointerGetBlockNumberNoCheck(&tid),
										  ItemPointerGetOffsetNumberNoCheck(&tid), fault));
}

static void
compare_rows(DiskannSorter *sorter, Relation index, bool quiescent)
{
	CoreRow last_stored = 0;
	CoreKey last_key = 0;
	CoreKey key;
	int64 place;

	diskann_sorter_finish(sorter);
	while (diskann_sorter_next(sorter, &place, &key))
	{
		CoreRow row = place >> 1;

		CHECK_FOR_INTERRUPTS();
		if ((place & 1) == FROM_TABLE)
		{
			if (row != last_stored)
				report_row(index, row, "missing from it");
			if (key != last_key && quiescent)
				report_row(index, row, "stored under another key");
		}
		else
		{
			/* During replay, a TID may be removed behind us and reused ahead of us. */
			if (row == last_stored && quiescent)
				report_row(index, row, "stored twice");
			last_stored = row;
			last_key = key;
		}
	}
}

Datum
diskann_verify(PG_FUNCTION_ARGS)
{
	/* ShareLock keeps out inserts and VACUUM. A standby allows no such lock. */
	bool on_standby = RecoveryInProgress();
	LOCKMODE lock_mode = on_standby ? AccessShareLock : ShareLock;
	Relation table;
	Relation index = diskann_open_index(PG_GETARG_OID(0), lock_mode, &table);
	bool quiescent = !on_standby || GetRecoveryPauseState() == RECOVERY_PAUSED;

	/*
	 * Taken before the index is read, so that the index had every row that it sees. The
	 * transaction's own snapshot may be older than the index, and see rows that the build left out.
	 */
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	DiskannSorter *sorter = diskann_sorter_create(maintenance_work_mem);
	IndexRows stored = {.sorter = sorter};
	CoreRowVisitor visitor = {.context = &stored, .visit = put_index_rows, .note_key = note_key};
	DiskannPages pages;

	diskann_init_pages(&pages, index, GetAccessStrategy(BAS_BULKREAD));
	diskann_check_core(index, core_verify(&pages.core, &visitor, quiescent));
	put_table_rows(sorter, table, index, snapshot);
	compare_rows(sorter, index, quiescent);

	diskann_sorter_end(sorter);
	UnregisterSnapshot(snapshot);
	diskann_close_index(index, table, lock_mode);
	PG_RETURN_VOID();
}
