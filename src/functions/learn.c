/*
 * diskann_learn: gives an index, or each of its partitions, a sample of the queries that it serves.
 *
 * It changes the index as inserts do, and takes the same locks.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "functions/open.h"
#include "index_am/callbacks.h"
#include "index_am/column.h"
#include "index_am/keys.h"
#include "pages/guard.h"
#include "pages/pages.h"
#include "server/threads.h"

PG_FUNCTION_INFO_V1(diskann_learn);

static void
check_owner(Oid index_oid)
{
	if (!object_ownercheck(RelationRelationId, index_oid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_INDEX, get_rel_name(index_oid));
}

static void
check_type(Relation index, ArrayType *queries)
{
	Oid type = index->rd_opcintype[diskann_key_count(index)];

	if (ARR_ELEMTYPE(queries) != type)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("index \"%s\" is searched with type %s, not %s",
					   RelationGetRelationName(index), format_type_be(type),
					   format_type_be(ARR_ELEMTYPE(queries))),
				errhint("Cast the array to %s[].", format_type_be(type)));
}

static void
check_format(Relation index)
{
	if (diskann_read_summary(index).format_version == 1)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("index \"%s\" cannot learn from queries", RelationGetRelationName(index)),
				errdetail("It has disk format 1."),
				errhint("Rebuild it with REINDEX INDEX CONCURRENTLY."));
}

/* Locks and checks all that have storage, so that a fault in the last leaves the first unchanged.
 */
static List *
open_indexes(Oid index_oid, ArrayType *queries)
{
	Oid table_oid = diskann_table_of_index(index_oid);
	List *indexes = NIL;
	ListCell *cell;

	/* Before the locks, so that a stranger cannot hold up the table by waiting for them. */
	check_owner(index_oid);
	LockRelationOid(table_oid, RowExclusiveLock);
	if (get_rel_relkind(index_oid) == RELKIND_PARTITIONED_INDEX)
		(void) find_all_inheritors(table_oid, RowExclusiveLock, NULL);
	LockRelationOid(index_oid, RowExclusiveLock);
	if (diskann_table_of_index(index_oid) != table_oid)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("index with OID %u was dropped concurrently", index_oid));
	check_owner(index_oid);

	foreach(cell, find_all_inheritors(index_oid, NoLock, NULL))
	{
		Relation index;

		/* A partition may have been attached since. */
		LockRelationOid(diskann_table_of_index(lfirst_oid(cell)), RowExclusiveLock);
		index = index_open(lfirst_oid(cell), RowExclusiveLock);
		if (index->rd_rel->relkind == RELKIND_PARTITIONED_INDEX && diskann_is_index(index))
		{
			index_close(index, NoLock);
			continue;
		}
		diskann_check_can_read_index(index);
		check_type(index, queries);
		check_format(index);
		indexes = lappend(indexes, index);
	}
	return indexes;
}

/* Pointers into the array, without its NULLs. */
static const void **
elements_of(Relation index, ArrayType *queries, size_t *count)
{
	DiskannColumn column = diskann_index_column(index);
	const void **elements =
		palloc(ArrayGetNItems(ARR_NDIM(queries), ARR_DIMS(queries)) * sizeof(void *));
	ArrayIterator iterator = array_create_iterator(queries, 0, NULL);
	Datum query;
	bool is_null;

	*count = 0;
	while (array_iterate(iterator, &query, &is_null))
	{
		CHECK_FOR_INTERRUPTS();
		if (!is_null)
			elements[(*count)++] =
				diskann_query_elements(index, &column, PG_DETOAST_DATUM_PACKED(query));
	}
	array_free_iterator(iterator);
	return elements;
}

static uint64
learn(Relation index, ArrayType *queries)
{
	Relation table = RelationIdGetRelation(index->rd_index->indrelid);
	int threads = diskann_thread_count(table);
	size_t count;
	const void **elements = elements_of(index, queries, &count);
	DiskannPages pages;
	uint64_t used;

	RelationClose(table);
	diskann_init_pages(&pages, index, NULL);
	diskann_check_core(index, core_learn(&pages.core, elements, count,
										 (size_t) maintenance_work_mem * 1024, threads, &used));
	if (used == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the sample has no query to learn from"),
				errdetail("NULLs do not count, nor do vectors that the graph cannot be searched "
						  "with, such as zero under cosine distance."));
	pfree(elements);
	return used;
}

Datum
diskann_learn(PG_FUNCTION_ARGS)
{
	ArrayType *queries = PG_GETARG_ARRAYTYPE_P(1);
	uint64 used = 0;
	ListCell *cell;

	PreventCommandDuringRecovery("diskann_learn()");
	PreventCommandIfReadOnly("diskann_learn()");

	foreach(cell, open_indexes(PG_GETARG_OID(0), queries))
	{
		used = learn(lfirst(cell), queries);
		index_close(lfirst(cell), NoLock);
	}

	/* Only a transaction that has an ID waits at its commit until the log is safe. */
	(void) GetCurrentTransactionId();
	PG_RETURN_INT64(used);
}
