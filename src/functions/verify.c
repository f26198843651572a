/*
 * diskann_verify: the core checks the index against itself, and we check it against the table.
 *
 * The index's rows and the table's go into one sort, in which each row of the table must come
 * straight after its one entry in the index.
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

static void
put_row(DiskannSorter *sorter, CoreRow row, RowSource source)
{
	diskann_sorter_put(sorter, row << 1 | source, row);
}

static void
put_index_rows(void *sorter, const CoreRow *rows, int count, bool *dead)
{
	for (int i = 0; i < count; i++)
		put_row(sorter, rows[i], FROM_INDEX);
}

static void
put_table_row(Relation index, ItemPointer tid, Datum *values, bool *isnull, bool alive,
			  void *sorter)
{
	put_row(sorter, diskann_row_from_tid(tid), FROM_TABLE);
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
	CoreRow row;
	int64 key;

	diskann_sorter_finish(sorter);
	while (diskann_sorter_next(sorter, &key, &row))
	{
		CHECK_FOR_INTERRUPTS();
		if ((key & 1) == FROM_TABLE)
		{
			if (row != last_stored)
				report_row(index, row, "missing from it");
		}
		else
		{
			/* During replay, a TID may be removed behind us and reused ahead of us. */
			if (row == last_stored && quiescent)
				report_row(index, row, "stored twice");
			last_stored = row;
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
	CoreRowVisitor visitor = {.context = sorter, .visit = put_index_rows};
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
