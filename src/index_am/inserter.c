/*
 * The life of an inserter.
 *
 * From version 17 on, the server says when a statement is done with an index. Before that, we learn
 * only that the statement's memory is gone, where nothing may fail. So an inserter lives in the
 * transaction's memory, and one that has outlived its statement is finished at the next safe point:
 * after the executor or a utility statement, and at the latest before the commit.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/predicate.h"
#include "tcop/utility.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "index_am/callbacks.h"
#include "index_am/inserter.h"
#include "index_am/backlog_worker.h"
#include "pages/guard.h"
#include "pages/pages.h"
#include "server/compat.h"
#include "server/settings.h"
#include "server/spill.h"
#include "server/threads.h"

/* In the statement's memory, as its IndexInfo's ii_AmCache. */
typedef struct Handle
{
	MemoryContextCallback at_end;
	DiskannInserter *inserter; /* or NULL */
} Handle;

struct DiskannInserter
{
	dlist_node link;
	MemoryContext context; /* owns this struct and the core's inserter */
	Handle *handle;        /* NULL once the statement has ended */
	Oid index_oid;

	/* A reader may flush us from within a subtransaction, so our files and lock belong to these. */
	SubTransactionId subtransaction;
	ResourceOwner owner;

	DiskannPages pages; /* its relation is valid only during a call */
	CoreInserter *core;
	bool holds_rows;
	bool holds_speculation_lock;
	bool has_failed;
};

static dclist_head inserters = DCLIST_STATIC_INIT(inserters);

/* Past the last safe point, though another module's callback may still insert. */
static bool is_committing;

static ExecutorStart_hook_type next_executor_start;
static ExecutorEnd_hook_type next_executor_end;
static ProcessUtility_hook_type next_process_utility;

/* CoreInsertHost */

static void
yield(void *context)
{
	CHECK_FOR_INTERRUPTS();
}

static void
ignore_progress(void *context, CoreBuildPhase phase, uint64 done, uint64 total)
{
}

static int
create_file(void *context)
{
	ResourceOwner caller = CurrentResourceOwner;
	int file;

	CurrentResourceOwner = ((DiskannInserter *) context)->owner;
	file = diskann_spill_create(context);
	CurrentResourceOwner = caller;
	return file;
}

static int
count_threads(void *context)
{
	Relation index = ((DiskannInserter *) context)->pages.index;
	Relation table = table_open(index->rd_index->indrelid, NoLock);
	int threads = diskann_thread_count(table);

	table_close(table, NoLock);
	return threads;
}

static bool
wake_worker(void *context)
{
	return diskann_wake_backlog_worker(((DiskannInserter *) context)->pages.index);
}

/* The speculation lock */

/*
 * A row of INSERT ... ON CONFLICT that loses a race is dead before its statement ends. If VACUUM
 * freed its TID while we held it, we would later store it as another row's. So VACUUM waits for
 * this lock. Nobody waits behind VACUUM: without the lock, a row is just not held.
 */
static void
set_speculation_lock(DiskannInserter *inserter, Relation index, bool is_wanted)
{
	ResourceOwner caller = CurrentResourceOwner;

	if (is_wanted == inserter->holds_speculation_lock)
		return;
	CurrentResourceOwner = inserter->owner;
	if (!is_wanted)
		UnlockPage(index, DISKANN_SPECULATION_LOCK, ShareLock);
	inserter->holds_speculation_lock =
		is_wanted && ConditionalLockPage(index, DISKANN_SPECULATION_LOCK, ShareLock);
	CurrentResourceOwner = caller;
}

void
diskann_wait_for_speculative_rows(Relation index)
{
	LockPage(index, DISKANN_SPECULATION_LOCK, ExclusiveLock);
	UnlockPage(index, DISKANN_SPECULATION_LOCK, ExclusiveLock);
}

/* Calls into the core */

/* An error in a reader's flush may have been caught, by an exception block in a trigger. */
static void
begin_call(DiskannInserter *inserter, Relation index)
{
	if (inserter->has_failed)
		ereport(ERROR, errcode(ERRCODE_TRANSACTION_ROLLBACK),
				errmsg("could not store the statement's rows in index \"%s\"",
					   RelationGetRelationName(index)),
				errdetail("An earlier attempt failed, and its error was caught."));
	inserter->has_failed = true;
	inserter->pages.index = index;
}

static void
end_call(DiskannInserter *inserter, Relation index, bool succeeded)
{
	diskann_check_core(index, succeeded);
	inserter->has_failed = false;
}

static void
flush(DiskannInserter *inserter)
{
	Relation index;

	if (!inserter->holds_rows)
		return;
	index = index_open(inserter->index_oid, RowExclusiveLock);
	begin_call(inserter, index);
	end_call(inserter, index, core_inserter_flush(inserter->core));
	inserter->holds_rows = false;
	set_speculation_lock(inserter, index, false);

	/* The server asked when it gave us each row. Readers since then have not seen those. */
	CheckForSerializableConflictIn(index, NULL, InvalidBlockNumber);
	index_close(index, RowExclusiveLock);
}

void
diskann_inserter_add(DiskannInserter *inserter, Relation index, CoreRow row, CoreKey key,
					 const void *elements, CoreArrival arrival, bool is_speculative)
{
	if (is_speculative)
		set_speculation_lock(inserter, index, true);
	begin_call(inserter, index);
	end_call(inserter, index,
			 core_insert(inserter->core, row, key, elements, arrival, &inserter->holds_rows));
	if (!inserter->holds_rows)
		set_speculation_lock(inserter, index, false);
	else if (is_committing || (is_speculative && !inserter->holds_speculation_lock))
		flush(inserter);
}

/* Beginning and end */

static void
destroy(DiskannInserter *inserter)
{
	if (inserter->handle != NULL)
		inserter->handle->inserter = NULL;
	dclist_delete_from(&inserters, &inserter->link);
	MemoryContextDelete(inserter->context);
}

static void
finish(DiskannInserter *inserter)
{
	flush(inserter);
	destroy(inserter);
}

static void
note_end_of_statement(void *handle)
{
	DiskannInserter *inserter = ((Handle *) handle)->inserter;

	if (inserter != NULL)
		inserter->handle = NULL;
}

static void
finish_those_of_ended_statements(void)
{
	dlist_mutable_iter each;

	dclist_foreach_modify(each, &inserters)
	{
		DiskannInserter *inserter = dclist_container(DiskannInserter, link, each.cur);

		if (inserter->handle == NULL)
			finish(inserter);
	}
}

static void
free_core_inserter(void *inserter)
{
	core_inserter_free(((DiskannInserter *) inserter)->core);
}

/* Another process can link an index's rows only if it can see the index. */
static bool
can_have_worker(Relation index)
{
	return !RelationUsesLocalBuffers(index) && index->rd_createSubid == InvalidSubTransactionId &&
		   index->rd_firstRelfilelocatorSubid == InvalidSubTransactionId;
}

static DiskannInserter *
create_inserter(Relation index)
{
	MemoryContext context =
		AllocSetContextCreate(TopTransactionContext, "diskann inserter", ALLOCSET_SMALL_SIZES);
	DiskannInserter *inserter = MemoryContextAllocZero(context, sizeof(DiskannInserter));
	CoreInsertHost host = {
		.build = {.context = inserter,
				  .guard = diskann_guard,
				  .yield = yield,
				  .report_progress = ignore_progress,
				  .spill_create = create_file,
				  .spill_write = diskann_spill_write,
				  .spill_read = diskann_spill_read,
				  .spill_remove = diskann_spill_remove},
		/* A statement may write to many partitions. Together they hold twice work_mem. */
		.held_bytes = (size_t) work_mem * 1024 >> Min(dclist_count(&inserters), 30),
		.merge_bytes = (size_t) maintenance_work_mem * 1024,
		.file_bytes = temp_file_limit < 0 ? PG_UINT64_MAX
										  : (uint64) temp_file_limit * 1024 >>
												Min(dclist_count(&inserters) + 1, 63),
		.beam_width = diskann_beam_width,
		.count_threads = count_threads,
		.wake_worker = can_have_worker(index) ? wake_worker : NULL,
	};

	inserter->context = context;
	inserter->index_oid = RelationGetRelid(index);
	inserter->subtransaction = GetCurrentSubTransactionId();
	inserter->owner = CurTransactionResourceOwner;
	diskann_init_pages(&inserter->pages, index, NULL);
	diskann_free_with_context(context, free_core_inserter, inserter);
	dclist_push_tail(&inserters, &inserter->link);
	diskann_check_core(index, core_inserter_create(&inserter->pages.core, &host, &inserter->core));
	return inserter;
}

DiskannInserter *
diskann_inserter_of(Relation index, IndexInfo *index_info)
{
	Handle *handle = index_info->ii_AmCache;

	if (handle == NULL)
	{
		handle = MemoryContextAllocZero(index_info->ii_Context, sizeof(Handle));
		handle->at_end = (MemoryContextCallback){.func = note_end_of_statement, .arg = handle};
		MemoryContextRegisterResetCallback(index_info->ii_Context, &handle->at_end);
		index_info->ii_AmCache = handle;
	}
	if (handle->inserter == NULL)
	{
		/* Logical replication makes a statement of each row, and passes no hook. */
		finish_those_of_ended_statements();
		handle->inserter = create_inserter(index);
		handle->inserter->handle = handle;
	}
	return handle->inserter;
}

void
diskann_insert_cleanup(Relation index, IndexInfo *index_info)
{
	Handle *handle = index_info->ii_AmCache;

	if (handle != NULL && handle->inserter != NULL)
		finish(handle->inserter);
}

/* InvalidOid stands for all indexes. */
static void
flush_those_of(Oid index_oid)
{
	dlist_iter each;

	dclist_foreach(each, &inserters)
	{
		DiskannInserter *inserter = dclist_container(DiskannInserter, link, each.cur);

		if (!OidIsValid(index_oid) || inserter->index_oid == index_oid)
			flush(inserter);
	}
}

void
diskann_store_held_rows(Relation index)
{
	flush_those_of(RelationGetRelid(index));
}

void
diskann_drop_held_rows(Relation index)
{
	dlist_mutable_iter each;

	dclist_foreach_modify(each, &inserters)
	{
		DiskannInserter *inserter = dclist_container(DiskannInserter, link, each.cur);

		if (inserter->index_oid == RelationGetRelid(index))
			destroy(inserter);
	}
}

/* Hooks */

/* For the inserters that were made in this subtransaction, or within it. */
static void
end_those_since(SubTransactionId subtransaction, void (*end)(DiskannInserter *))
{
	dlist_mutable_iter each;

	dclist_foreach_modify(each, &inserters)
	{
		DiskannInserter *inserter = dclist_container(DiskannInserter, link, each.cur);

		if (inserter->subtransaction >= subtransaction)
			end(inserter);
	}
}

static void
transaction_callback(XactEvent event, void *argument)
{
	is_committing = event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE;
	end_those_since(TopSubTransactionId, is_committing ? finish : destroy);
}

static void
subtransaction_callback(SubXactEvent event, SubTransactionId own, SubTransactionId parent,
						void *argument)
{
	if (event == SUBXACT_EVENT_PRE_COMMIT_SUB)
		end_those_since(own, finish);
	else if (event == SUBXACT_EVENT_ABORT_SUB)
		end_those_since(own, destroy);
}

static void
executor_start_callback(QueryDesc *query, int flags)
{
	/* Parallel workers read the index, and cannot flush for us. */
	if (query->plannedstmt->parallelModeNeeded)
		flush_those_of(InvalidOid);
	(next_executor_start != NULL ? next_executor_start : standard_ExecutorStart)(query, flags);
}

static void
executor_end_callback(QueryDesc *query)
{
	(next_executor_end != NULL ? next_executor_end : standard_ExecutorEnd)(query);
	finish_those_of_ended_statements();
}

static void
process_utility_callback(PlannedStmt *statement, const char *text, bool is_read_only,
						 ProcessUtilityContext context, ParamListInfo parameters,
						 QueryEnvironment *environment, DestReceiver *receiver,
						 QueryCompletion *completion)
{
	/* It may drop or rewrite the index. */
	finish_those_of_ended_statements();
	(next_process_utility != NULL ? next_process_utility : standard_ProcessUtility)(
		statement, text, is_read_only, context, parameters, environment, receiver, completion);
	finish_those_of_ended_statements();
}

void
diskann_install_inserter_hooks(void)
{
	RegisterXactCallback(transaction_callback, NULL);
	RegisterSubXactCallback(subtransaction_callback, NULL);
	next_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = executor_start_callback;
	next_executor_end = ExecutorEnd_hook;
	ExecutorEnd_hook = executor_end_callback;
	next_process_utility = ProcessUtility_hook;
	ProcessUtility_hook = process_utility_callback;
}
