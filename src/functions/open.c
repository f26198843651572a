/*
 * Opens an index for an SQL function, on behalf of a user who may pass any OID.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xlog.h"
#include "catalog/index.h"
#include "catalog/objectaddress.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "functions/open.h"
#include "index_am/callbacks.h"

/* An index describes every row, so the user must be able to read them all. */
static void
check_may_read_table(Oid table_oid)
{
	AclResult result = pg_class_aclcheck(table_oid, GetUserId(), ACL_SELECT);

	if (result != ACLCHECK_OK)
		aclcheck_error(result, get_relkind_objtype(get_rel_relkind(table_oid)),
					   get_rel_name(table_oid));
	if (check_enable_rls(table_oid, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to examine an index of table \"%s\"",
					   get_rel_name(table_oid)),
				errdetail("Row-level security applies to the current user."),
				errhint("Use a role that bypasses row-level security."));
}

static void
check_index_is_readable(Relation index)
{
	const char *name = RelationGetRelationName(index);

	if (!diskann_is_index(index))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a diskann index", name));
	if (index->rd_rel->relkind == RELKIND_PARTITIONED_INDEX)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is a partitioned index", name),
				errhint("Pass the index of each partition. pg_partition_tree lists them."));
	if (RELATION_IS_OTHER_TEMP(index))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot access temporary indexes of other sessions"));
	if (!index->rd_index->indisvalid)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("index \"%s\" is not valid", name),
				errhint("Wait for its build to finish, or rebuild it with REINDEX."));
	if (!RelationIsPermanent(index) && RecoveryInProgress())
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot access unlogged index \"%s\" during recovery", name));
}

Relation
diskann_open_index(Oid index_oid, LOCKMODE lock_mode, Relation *table)
{
	Oid table_oid = IndexGetRelation(index_oid, true);
	Relation index;

	if (!OidIsValid(table_oid))
	{
		char *name = get_rel_name(index_oid);

		if (name == NULL)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
					errmsg("index with OID %u does not exist", index_oid));
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not an index", name));
	}

	/* Before the lock, so that a stranger cannot hold up the table by waiting for it. */
	check_may_read_table(table_oid);
	*table = table_open(table_oid, lock_mode);
	index = index_open(index_oid, AccessShareLock);

	/* Both answers may have changed while we waited. */
	if (index->rd_index->indrelid != table_oid)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("index with OID %u was dropped concurrently", index_oid));
	check_may_read_table(table_oid);

	check_index_is_readable(index);
	return index;
}

void
diskann_close_index(Relation index, Relation table, LOCKMODE lock_mode)
{
	index_close(index, AccessShareLock);
	table_close(table, lock_mode);
}
