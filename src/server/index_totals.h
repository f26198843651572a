/*
 * Running totals of each index's searches, which all backends share.
 */
#ifndef PGDISK_INDEX_TOTALS_H
#define PGDISK_INDEX_TOTALS_H

#include "datatype/timestamp.h"

typedef struct DiskannTotals
{
	uint64 searches;
	uint64 hops;
	uint64 pages_missed;
	uint64 passes;
	uint64 plan_changes;
} DiskannTotals;

/*
 * Call it before the other two, while holding no page. Returns false if totals cannot be kept: on
 * PostgreSQL 16, or for want of shared memory.
 */
extern bool diskann_attach_totals(void);

/* Raises no error. It does nothing if totals cannot be kept, or track_counts is off. */
extern void diskann_add_to_totals(Oid index, const DiskannTotals *more);

/* If the index has no search on record, the totals are zero and so is *since. */
extern DiskannTotals diskann_read_totals(Oid index, TimestampTz *since);

#endif
