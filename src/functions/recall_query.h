/*
 * The queries that diskann_recall runs, over the rows that an index covers.
 */
#ifndef PGDISK_RECALL_QUERY_H
#define PGDISK_RECALL_QUERY_H

#include "nodes/params.h"
#include "nodes/plannodes.h"
#include "storage/itemptr.h"
#include "utils/relcache.h"

/* The caller keeps both relations open for as long as it uses a plan. */
typedef struct DiskannRecallSubject
{
	Relation table;
	Relation index;
	Oid reader;            /* the user whose right to read the table is checked */
	const char *filter;    /* a condition of every search, or NULL */
	bool searches_one_key; /* that of the sample, if the index has keys */
} DiskannRecallSubject;

typedef struct DiskannRecallRow
{
	Datum value;
	ItemPointerData tid;
	Datum *keys; /* of a sample; NULL for a query of the user's */
} DiskannRecallRow;

/* Its values are the vectors of some rows, the same ones each time. */
extern PlannedStmt *diskann_plan_sample(const DiskannRecallSubject *subject, int64 count);

/* Its values are the least distances from a sample, by the index or without it. */
extern PlannedStmt *diskann_plan_search(const DiskannRecallSubject *subject, int64 count,
										bool through_index);

extern ParamListInfo diskann_search_parameters(const DiskannRecallSubject *subject,
											   const DiskannRecallRow *sample);

/* Returns a list of DiskannRecallRow, without the NULLs. Only a search takes parameters. */
extern List *diskann_run_recall_query(PlannedStmt *plan, ParamListInfo parameters);

/* Lasts until the current GUC nesting level ends. */
extern void diskann_override_setting(const char *name, const char *value);

#endif
