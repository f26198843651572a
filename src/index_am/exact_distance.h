/*
 * The distance that the executor will compute for a row: the scan's own operator, applied to the
 * row in the table. The core asks for it where its rounded vectors cannot settle the order.
 */
#ifndef PGDISK_EXACT_DISTANCE_H
#define PGDISK_EXACT_DISTANCE_H

#include "access/genam.h"
#include "nodes/execnodes.h"

#include "types/core_host.h"

typedef struct DiskannMeasurer DiskannMeasurer;

/* Lives in the current memory context. Rows that fail the conditions of `guard` are invisible. */
extern DiskannMeasurer *diskann_measurer_create(IndexScanDesc scan, PlanState *guard);

/* `query` is NULL for SQL's NULL. Holds no pin afterwards. */
extern CoreDistanceKind diskann_measure(DiskannMeasurer *measurer, CoreRow row,
										const struct varlena *query, double *distance);

extern void diskann_measurer_end(DiskannMeasurer *measurer);

#endif
