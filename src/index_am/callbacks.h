/*
 * The access method's callbacks, but for the planner's.
 */
#ifndef PGDISK_CALLBACKS_H
#define PGDISK_CALLBACKS_H

#include "access/amapi.h"
#include "nodes/execnodes.h"
#include "utils/rel.h"

extern IndexBuildResult *diskann_build(Relation table, Relation index, IndexInfo *index_info);
extern void diskann_build_empty(Relation index);
extern char *diskann_build_phase_name(int64 phase);
extern bool diskann_insert(Relation index, Datum *values, bool *isnull, ItemPointer tid,
						   Relation table, IndexUniqueCheck check_unique, bool index_unchanged,
						   IndexInfo *index_info);
extern void diskann_insert_cleanup(Relation index, IndexInfo *index_info);
extern IndexBulkDeleteResult *diskann_bulk_delete(IndexVacuumInfo *info,
												  IndexBulkDeleteResult *stats,
												  IndexBulkDeleteCallback is_dead,
												  void *is_dead_state);
extern IndexBulkDeleteResult *diskann_vacuum_cleanup(IndexVacuumInfo *info,
													 IndexBulkDeleteResult *stats);
extern IndexScanDesc diskann_begin_scan(Relation index, int key_count, int order_count);
extern void diskann_rescan(IndexScanDesc scan, ScanKey keys, int key_count, ScanKey orders,
						   int order_count);
extern bool diskann_get_tuple(IndexScanDesc scan, ScanDirection direction);
extern void diskann_end_scan(IndexScanDesc scan);
extern bool diskann_validate(Oid opclass_oid);

static inline bool
diskann_is_index(Relation relation)
{
	return relation->rd_indam != NULL && relation->rd_indam->ambuild == diskann_build;
}

#endif
