/*
 * The server extends the map when a block is first recorded, and fails if the disk is full. That
 * would stop the very VACUUM that is to make room. So we extend the file beforehand, below the
 * buffer manager, where an error leaves nothing to clean up. The server takes zeros for an empty
 * map page.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/fsm_internals.h"
#include "storage/lmgr.h"
#include "storage/smgr.h"
#include "utils/rel.h"

#include "pages/free_space_map.h"

/* The map is a tree of three levels, in which each page precedes those below it. */
static BlockNumber
map_pages_for(BlockNumber block)
{
	BlockNumber leaves = block / SlotsPerFSMPage + 1;
	BlockNumber parents = (leaves - 1) / SlotsPerFSMPage + 1;

	return 1 + parents + leaves;
}

static BlockNumber
map_pages(Relation index)
{
	if (!smgrexists(RelationGetSmgr(index), FSM_FORKNUM))
		return 0;
	return smgrnblocks(RelationGetSmgr(index), FSM_FORKNUM);
}

static void
extend_map(Relation index, BlockNumber wanted)
{
	BlockNumber present;

	if (!smgrexists(RelationGetSmgr(index), FSM_FORKNUM))
		smgrcreate(RelationGetSmgr(index), FSM_FORKNUM, false);
	present = smgrnblocks(RelationGetSmgr(index), FSM_FORKNUM);
	if (present < wanted)
		smgrzeroextend(RelationGetSmgr(index), FSM_FORKNUM, present, (int) (wanted - present),
					   false);
}

bool
diskann_try_to_map_block(Relation index, BlockNumber block)
{
	BlockNumber wanted = map_pages_for(block);
	BlockNumber known = RelationGetSmgr(index)->smgr_cached_nblocks[FSM_FORKNUM];
	MemoryContext caller = CurrentMemoryContext;
	uint32 holdoffs = InterruptHoldoffCount;
	volatile bool succeeded = true;

	/* The map never shrinks, so an old length is good enough. */
	if ((known != InvalidBlockNumber && known >= wanted) || map_pages(index) >= wanted)
		return true;

	LockRelationForExtension(index, ExclusiveLock);
	PG_TRY();
	{
		extend_map(index, wanted);
	}
	PG_CATCH();
	{
		ErrorData *error;

		if (geterrcode() == ERRCODE_QUERY_CANCELED)
			PG_RE_THROW();
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		InterruptHoldoffCount = holdoffs;
		succeeded = false;
		ereport(LOG, errmsg("could not record the free space of index \"%s\": %s",
							RelationGetRelationName(index), error->message));
		FreeErrorData(error);
	}
	PG_END_TRY();
	UnlockRelationForExtension(index, ExclusiveLock);
	return succeeded;
}
