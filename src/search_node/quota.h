/*
 * Tells when a sorted stream has given enough rows: so many rows or groups, and perhaps their ties.
 */
#ifndef PGDISK_QUOTA_H
#define PGDISK_QUOTA_H

#include "nodes/execnodes.h"
#include "utils/sortsupport.h"

/* A copy of one row's first sort key. */
typedef struct DiskannKey
{
	bool is_set;
	bool is_null;
	Datum value;
} DiskannKey;

typedef struct DiskannQuota
{
	int64 wanted;
	int64 counted;

	/* private */
	bool with_ties;
	TupleDesc row_type;
	SortSupportData first_key;
	DiskannKey worst_counted;
	TupleHashTable groups; /* NULL if rows are counted */
	MemoryContext group_context;
} DiskannQuota;

/* `row_type` describes the node's outer plan. `keys` is needed for ties, and for the comparisons.
 */
extern void diskann_quota_init(DiskannQuota *quota, PlanState *node, TupleDesc row_type,
							   const Sort *keys, List *group_clauses, bool with_ties);
extern void diskann_quota_reset(DiskannQuota *quota, int64 wanted);

/* True if no row after this one is needed. */
extern bool diskann_quota_count(DiskannQuota *quota, TupleTableSlot *row);

/* These need with_ties. The result is below zero if the row sorts before the key. */
extern void diskann_quota_copy_key(DiskannQuota *quota, TupleTableSlot *row, DiskannKey *key);
extern int diskann_quota_compare(DiskannQuota *quota, TupleTableSlot *row, const DiskannKey *key);

#endif
