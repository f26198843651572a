/*
 * diskann_health: what a monitoring system polls. It reads one page of each index, waits for no
 * lock, and tells nothing of any row.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/relation.h"
#include "access/table.h"
#include "catalog/index.h"
#include "catalog/pg_authid.h"
#include "commands/defrem.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "functions/open.h"
#include "pages/pages.h"
#include "server/index_totals.h"

PG_FUNCTION_INFO_V1(diskann_health);

typedef enum HealthColumn
{
	INDEX,
	FORMAT_VERSION,
	SIZE_BYTES,
	LIVE_RECORDS,
	DEAD_ROWS,
	UNLINKED_ROWS,
	SEARCHES,
	HOPS,
	PAGES_MISSED,
	PASSES,
	PLAN_CHANGES,
	COUNTED_SINCE,
	HEALTH_COLUMNS
} HealthColumn;

typedef struct HealthRow
{
	Datum values[HEALTH_COLUMNS];
	bool nulls[HEALTH_COLUMNS];
} HealthRow;

static void
set_column(HealthRow *row, HealthColumn column, Datum value)
{
	row->values[column] = value;
	row->nulls[column] = false;
}

static void
describe_contents(HealthRow *row, Relation index)
{
	CoreSummary summary = diskann_read_summary(index);

	set_column(row, FORMAT_VERSION, Int32GetDatum(summary.format_version));
	set_column(row, SIZE_BYTES, Int64GetDatum((int64) RelationGetNumberOfBlocks(index) * BLCKSZ));
	set_column(row, LIVE_RECORDS, Int64GetDatum(summary.live_records));
	set_column(row, DEAD_ROWS, Int64GetDatum(summary.dead_records));
	set_column(row, UNLINKED_ROWS, Int64GetDatum(summary.unlinked_rows));
}

static void
describe_searches(HealthRow *row, Oid index_oid)
{
	TimestampTz since;
	DiskannTotals totals = diskann_read_totals(index_oid, &since);

	set_column(row, SEARCHES, Int64GetDatum(totals.searches));
	set_column(row, HOPS, Int64GetDatum(totals.hops));
	set_column(row, PAGES_MISSED, Int64GetDatum(totals.pages_missed));
	set_column(row, PASSES, Int64GetDatum(totals.passes));
	set_column(row, PLAN_CHANGES, Int64GetDatum(totals.plan_changes));
	if (totals.searches > 0)
		set_column(row, COUNTED_SINCE, TimestampTzGetDatum(since));
}

/* What cannot be read at once is NULL. An index that has just been dropped gets no row. */
static void
add_row(ReturnSetInfo *result, Oid index_oid)
{
	HealthRow row = {0};

	memset(row.nulls, true, sizeof(row.nulls));
	set_column(&row, INDEX, ObjectIdGetDatum(index_oid));
	if (ConditionalLockRelationOid(index_oid, AccessShareLock))
	{
		Relation index = try_relation_open(index_oid, NoLock);

		if (index != NULL)
		{
			if (diskann_can_read_index(index))
				describe_contents(&row, index);
			relation_close(index, NoLock);
		}
		UnlockRelationOid(index_oid, AccessShareLock);
		if (index == NULL)
			return;
	}
	if (diskann_attach_totals())
		describe_searches(&row, index_oid);
	tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.nulls);
}

/* Those of this database that have storage, which leaves out partitioned ones. */
static List *
list_indexes(void)
{
	Oid method = get_index_am_oid("diskann", false);
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
	List *indexes = NIL;
	HeapTuple tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_class relation = (Form_pg_class) GETSTRUCT(tuple);

		if (relation->relam == method && relation->relkind == RELKIND_INDEX)
			indexes = lappend_oid(indexes, relation->oid);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	return indexes;
}

Datum
diskann_health(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	bool sees_all = has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	if (result->setDesc->natts != HEALTH_COLUMNS)
		elog(ERROR, "function must return rows of %d columns", HEALTH_COLUMNS);

	if (!PG_ARGISNULL(0))
	{
		Oid table_oid = diskann_table_of_index(PG_GETARG_OID(0));

		if (!sees_all)
			diskann_check_may_read_table(table_oid);
		diskann_check_kind_of_index(PG_GETARG_OID(0));
		add_row(result, PG_GETARG_OID(0));
		return (Datum) 0;
	}

	foreach(cell, list_indexes())
	{
		CHECK_FOR_INTERRUPTS();
		if (sees_all || diskann_may_read_table(IndexGetRelation(lfirst_oid(cell), true)))
			add_row(result, lfirst_oid(cell));
	}
	return (Datum) 0;
}
