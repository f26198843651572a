/*
 * Opens an index for an SQL function, on behalf of a user who may pass any OID.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xlog.h"
#include "catalog/index.h"
#include "catalog/objectaddress.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "functions/open.h"
#include "index_am/callbacks.h"
#include "index_am/inserter.h"

Oid
diskann_table_of_index(Oid index_oid)
{
	Oid table_oid = IndexGetRelation(index_oid, true);
	char *name;

	if (OidIsValid(table_oid))
		return table_oid;
	name = get_rel_name(index_oid);
	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("index with OID %u does not exist", index_oid));
	ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not an index", name));
}

bool
diskann_may_read_table(Oid table_oid)
{
	bool is_missing = false;

	return pg_class_aclcheck_ext(table_oid, GetUserId(), ACL_SELECT, &is_missing) == ACLCHECK_OK &&
		   check_enable_rls(table_oid, InvalidOid, true) != RLS_ENABLED;
}

void
diskann_check_may_read_table(Oid table_oid)
{
	AclResult result;

	if (diskann_may_read_table(table_oid))
		return;
	result = pg_class_aclcheck(table_oid, GetUserId(), ACL_SELECT);
	if (result != ACLCHECK_OK)
		aclcheck_error(result, get_relkind_objtype(get_rel_relkind(table_oid)),
					   get_rel_name(table_oid));
	ereport(
		ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
		errmsg("permission denied to examine an index of table \"%s\"", get_rel_name(table_oid)),
		errdetail("Row-level security applies to the current user."),
		errhint("Use a role that bypasses row-level security."));
}

void
diskann_check_kind_of_index(Oid index_oid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(index_oid));
	Form_pg_class index;

	if (!HeapTupleIsValid(tuple))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("index with OID %u was dropped concurrently", index_oid));
	index = (Form_pg_class) GETSTRUCT(tuple);
	if (index->relam != get_index_am_oid("diskann", false))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a diskann index", NameStr(index->relname)));
	if (index->relkind == RELKIND_PARTITIONED_INDEX)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is a partitioned index", NameStr(index->relname)),
				errhint("Pass the index of each partition. pg_partition_tree lists them."));
	ReleaseSysCache(tuple);
}

bool
diskann_can_read_index(Relation index)
{
	return diskann_is_index(index) && !RELATION_IS_OTHER_TEMP(index) &&
		   index->rd_index->indisvalid && (RelationIsPermanent(index) || !RecoveryInProgress());
}

void
diskann_check_can_read_index(Relation index)
{
	const char *name = RelationGetRelationName(index);

	diskann_check_kind_of_index(RelationGetRelid(index));
	if (diskann_can_read_index(index))
		return;
	if (RELATION_IS_OTHER_TEMP(index))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot access temporary indexes of other sessions"));
	if (!index->rd_index->indisvalid)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("index \"%s\" is not valid", name),
				errhint("Wait for its build to finish, or rebuild it with REINDEX."));
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot access unlogged index \"%s\" during recovery", name));
}

Relation
diskann_open_index(Oid index_oid, LOCKMODE lock_mode, Relation *table)
{
	Oid table_oid = diskann_table_of_index(index_oid);
	Relation index;

	/* Before the lock, so that a stranger cannot hold up the table by waiting for it. */
	diskann_check_may_read_table(table_oid);
	*table = table_open(table_oid, lock_mode);
	index = index_open(index_oid, AccessShareLock);

	/* Both answers may have changed while we waited. */
	if (index->rd_index->indrelid != table_oid)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("index with OID %u was dropped concurrently", index_oid));
	diskann_check_may_read_table(table_oid);

	diskann_check_can_read_index(index);
	diskann_store_held_rows(index);
	return index;
}

void
diskann_close_index(Relation index, Relation table, LOCKMODE lock_mode)
{
	index_close(index, AccessShareLock);
	table_close(table, lock_mode);
}
