/*
 * The boundary with the core.
 *
 * A server error is a longjmp, which must not cross C++ frames. The guard stops it and leaves it on
 * the error stack, the core unwinds without calling the server again, and diskann_check_core sends
 * it on its way unchanged.
 */
#include "postgres.h"

#include "storage/ipc.h"
#include "utils/rel.h"

#include "pages/guard.h"
#include "pages/prefetch.h"
#include "server/row.h"

typedef struct OwnedObject
{
	MemoryContextCallback callback;
	void (*free_object)(void *object);
	void *object;
} OwnedObject;

bool
diskann_guard(void (*call)(void *argument), void *argument)
{
	volatile bool succeeded = true;

	PG_TRY();
	{
		call(argument);
	}
	PG_CATCH();
	{
		succeeded = false;
	}
	PG_END_TRY();
	return succeeded;
}

void
diskann_report_damage(Relation index, const char *damage)
{
	ereport(ERROR, errcode(ERRCODE_INDEX_CORRUPTED),
			errmsg("index \"%s\" is damaged: %s", RelationGetRelationName(index), damage),
			errhint("Rebuild it with REINDEX."));
}

ItemPointerData
diskann_checked_tid(Relation index, CoreRow row)
{
	ItemPointerData tid = diskann_tid_from_row(row);
	BlockNumber block = ItemPointerGetBlockNumberNoCheck(&tid);
	OffsetNumber offset = ItemPointerGetOffsetNumberNoCheck(&tid);

	/* To the buffer manager, an invalid block would mean "extend the table". */
	if (unlikely(!BlockNumberIsValid(block) || offset == InvalidOffsetNumber))
		diskann_report_damage(index, psprintf("it holds the invalid TID (%u,%u)", block, offset));
	return tid;
}

static void
raise_core_error(Relation index, const CoreError *error)
{
	const char *name = RelationGetRelationName(index);

	switch (error->kind)
	{
		case CORE_ERROR_HOST:
			PG_RE_THROW();
			break;
		case CORE_ERROR_OUT_OF_MEMORY:
			ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"),
					errdetail("Failed while working on index \"%s\".", name),
					errhint("Lower maintenance_work_mem or work_mem to what the machine has."));
			break;
		case CORE_ERROR_DAMAGED:
			diskann_report_damage(index, error->message);
			break;
		case CORE_ERROR_LIMIT:
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("index \"%s\" exceeds a limit: %s", name, error->message));
			break;
		case CORE_ERROR_INTERNAL:
			break;
	}
	elog(ERROR, "internal error in index \"%s\": %s", name, error->message);
}

void
diskann_check_core(Relation index, bool succeeded)
{
	if (unlikely(!succeeded))
	{
		diskann_abandon_reads();
		raise_core_error(index, core_last_error());
	}
	diskann_finish_reads();
}

static void
free_owned_object(void *argument)
{
	OwnedObject *owned = argument;

	/*
	 * FATAL does not unwind: it aborts the transaction from inside the callback that raised it,
	 * while the core's frames, and perhaps its threads, still use the object.
	 */
	if (!proc_exit_inprogress)
		owned->free_object(owned->object);
}

void
diskann_free_with_context(MemoryContext context, void (*free_object)(void *object), void *object)
{
	OwnedObject *owned = MemoryContextAlloc(context, sizeof(OwnedObject));

	*owned = (OwnedObject){
		.callback = {.func = free_owned_object, .arg = owned},
		.free_object = free_object,
		.object = object,
	};
	MemoryContextRegisterResetCallback(context, &owned->callback);
}
