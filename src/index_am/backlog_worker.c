/*
 * It is a dynamic background worker, so it needs no preloading. It reads and writes only
 * the index's pages, and runs none of the user's code. Nothing depends on it for being right: rows
 * that it leaves are found all the same, and linked by later writers or by VACUUM.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "storage/lock.h"
#include "tcop/tcopprot.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "index_am/callbacks.h"
#include "index_am/backlog_worker.h"
#include "pages/guard.h"
#include "pages/pages.h"
#include "server/settings.h"

/* Ours take at most one in so many of the server's workers, which parallel queries need too. */
#define SERVER_WORKERS_PER_PLACE 4

/* A backend that has asked for a worker gives it this long to start. */
#define START_MILLISECONDS 50

/* DDL waits for one transaction of a worker. */
#define ROWS_PER_TRANSACTION 128

/* Having linked all, it waits once. It stays only for rows that come faster than it could restart.
 */
#define PAUSE_MILLISECONDS 20
#define LEAST_ROWS_TO_STAY 16

/* It gives way to those who have locked the table, for up to so many pauses. */
#define MOST_PAUSES_FOR_LOCKS 250

typedef struct WorkerRequest
{
	Oid database;
	Oid table;
} WorkerRequest;

/* Locks that stand for a running worker, which holds them until it exits */

static LOCKTAG
tag_of_index(Oid index_oid)
{
	LOCKTAG tag;

	SET_LOCKTAG_PAGE(tag, MyDatabaseId, index_oid, DISKANN_WORKER_LOCK);
	return tag;
}

/* For all databases. Nobody else locks a page of this catalog. */
static LOCKTAG
tag_of_place(int place)
{
	LOCKTAG tag;

	SET_LOCKTAG_PAGE(tag, InvalidOid, AccessMethodRelationId, place);
	return tag;
}

static int
place_count(void)
{
	return Max(1, max_worker_processes / SERVER_WORKERS_PER_PLACE);
}

static bool
is_free(LOCKTAG tag)
{
	if (LockAcquire(&tag, ShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	LockRelease(&tag, ShareLock, false);
	return true;
}

/* It tries again if it was only a backend looking. */
static bool
try_to_hold(LOCKTAG tag)
{
	while (LockAcquire(&tag, ExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
	{
		CHECK_FOR_INTERRUPTS();
		if (!is_free(tag))
			return false;
	}
	return true;
}

static bool
for_any_place(bool (*test)(LOCKTAG))
{
	for (int place = 0; place < place_count(); place++)
		if (test(tag_of_place(place)))
			return true;
	return false;
}

/* In a backend */

static bool
start_worker(Relation index)
{
	WorkerRequest request = {.database = MyDatabaseId, .table = index->rd_index->indrelid};
	BackgroundWorker worker = {
		.bgw_type = "diskann backlog worker",
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "pgdisk",
		.bgw_function_name = "diskann_backlog_worker_main",
		.bgw_main_arg = ObjectIdGetDatum(RelationGetRelid(index)),
	};

	snprintf(worker.bgw_name, BGW_MAXLEN, "diskann backlog worker for index %u",
			 RelationGetRelid(index));
	memcpy(worker.bgw_extra, &request, sizeof(request));
	return RegisterDynamicBackgroundWorker(&worker, NULL);
}

bool
diskann_wake_backlog_worker(Relation index)
{
	static Oid last_index;
	static TimestampTz last_start;
	TimestampTz now;

	if (!is_free(tag_of_index(RelationGetRelid(index))))
		return true;

	now = GetCurrentTimestamp();
	if (!TimestampDifferenceExceeds(last_start, now, START_MILLISECONDS))
		return last_index == RelationGetRelid(index);
	if (!for_any_place(is_free) || !start_worker(index))
		return false;
	last_index = RelationGetRelid(index);
	last_start = now;
	return true;
}

/* In the worker */

/* The server does not release a session's locks when its process exits. */
static void
release_locks(int code, Datum unused)
{
	AbortOutOfAnyTransaction();
	LockReleaseAll(DEFAULT_LOCKMETHOD, true);
}

static void
pause_briefly(void)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, PAUSE_MILLISECONDS,
					 PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

/*
 * Starts a transaction, and gives NULL if the index is gone or stays locked. It never queues for a
 * lock, so it cannot be part of a user's deadlock.
 */
static Relation
open_index(Oid table_oid, Oid index_oid)
{
	StartTransactionCommand();
	for (int pauses = 0; pauses < MOST_PAUSES_FOR_LOCKS; pauses++)
	{
		if (ConditionalLockRelationOid(table_oid, RowExclusiveLock) &&
			ConditionalLockRelationOid(index_oid, RowExclusiveLock))
			return try_relation_open(index_oid, NoLock);
		CommitTransactionCommand();
		pause_briefly();
		StartTransactionCommand();
	}
	return NULL;
}

/* Returns how many rows the backlog had. */
static uint64
link_some(Oid table_oid, Oid index_oid)
{
	Relation index = open_index(table_oid, index_oid);
	uint64 rows = 0;

	if (index != NULL && diskann_is_index(index) && index->rd_index->indrelid == table_oid)
	{
		DiskannPages pages;

		rows = diskann_read_summary(index).unlinked_rows;
		diskann_init_pages(&pages, index, NULL);
		diskann_check_core(index, core_link_backlog(&pages.core, Min(rows, ROWS_PER_TRANSACTION),
													diskann_beam_width));
	}
	if (index != NULL)
		relation_close(index, NoLock);
	CommitTransactionCommand();
	return rows;
}

void
diskann_backlog_worker_main(Datum index)
{
	Oid index_oid = DatumGetObjectId(index);
	WorkerRequest request;

	memcpy(&request, MyBgworkerEntry->bgw_extra, sizeof(request));
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(request.database, InvalidOid,
											  BGWORKER_BYPASS_ALLOWCONN);
	before_shmem_exit(release_locks, 0);
	if (!try_to_hold(tag_of_index(index_oid)) || !for_any_place(try_to_hold))
		return;

	pgstat_report_activity(STATE_RUNNING, MyBgworkerEntry->bgw_name);
	for (bool has_paused = false;;)
	{
		uint64 rows = link_some(request.table, index_oid);

		if (rows < LEAST_ROWS_TO_STAY && has_paused)
			return;
		has_paused = rows < LEAST_ROWS_TO_STAY;
		if (has_paused)
			pause_briefly();
	}
}
