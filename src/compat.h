/*
 * Every difference between PostgreSQL 16, 17 and 18. No other file looks at PG_VERSION_NUM.
 */
#ifndef PGDISK_COMPAT_H
#define PGDISK_COMPAT_H

#include "access/genam.h"
#include "access/relscan.h"
#include "commands/vacuum.h"
#include "common/relpath.h"
#include "nodes/pathnodes.h"
#include "pgstat.h"
#include "utils/rel.h"

#if PG_VERSION_NUM < 160000
#error "pgdisk needs PostgreSQL 16 or later"
#endif

#define HAVE_BULK_WRITE (PG_VERSION_NUM >= 170000)
#define HAVE_ASYNC_IO (PG_VERSION_NUM >= 180000)
#define HAVE_EXPLAIN_NODE_HOOK (PG_VERSION_NUM >= 180000)
#define HAVE_DISABLED_NODES (PG_VERSION_NUM >= 180000)

static inline void
compat_vacuum_delay_point(void)
{
#if PG_VERSION_NUM >= 180000
	vacuum_delay_point(false);
#else
	vacuum_delay_point();
#endif
}

static inline void
compat_count_index_search(IndexScanDesc scan)
{
	pgstat_count_index_scan(scan->indexRelation);
#if PG_VERSION_NUM >= 180000
	if (scan->instrument)
		scan->instrument->nsearches++;
#endif
}

static inline IndexScanDesc
compat_index_beginscan(Relation table, Relation index, Snapshot snapshot, int key_count,
					   int order_count)
{
#if PG_VERSION_NUM >= 180000
	return index_beginscan(table, index, snapshot, NULL, key_count, order_count);
#else
	return index_beginscan(table, index, snapshot, key_count, order_count);
#endif
}

/* The palloc'd path of a shared relation's first segment. */
static inline char *
compat_relation_path(RelFileLocator locator)
{
#if PG_VERSION_NUM >= 180000
	return pstrdup(relpathperm(locator, MAIN_FORKNUM).str);
#else
	return relpathperm(locator, MAIN_FORKNUM);
#endif
}

#endif
