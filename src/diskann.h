/*
 * What the files of the access method share: its callbacks, its settings and what the catalogs
 * say about one index.
 */
#ifndef PGDISK_DISKANN_H
#define PGDISK_DISKANN_H

#include "access/amapi.h"
#include "access/genam.h"
#include "fmgr.h"
#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"
#include "storage/itemptr.h"
#include "utils/acl.h"
#include "utils/relcache.h"

#include "api/core.h"

/* settings.c */

typedef enum DiskannIterativeSearch
{
	DISKANN_ITERATIVE_RELAXED,
	DISKANN_ITERATIVE_STRICT,
	DISKANN_ITERATIVE_OFF
} DiskannIterativeSearch;

typedef enum DiskannIoMethod
{
	DISKANN_IO_AUTO,
	DISKANN_IO_AIO,
	DISKANN_IO_URING,
	DISKANN_IO_FADVISE
} DiskannIoMethod;

#define DISKANN_MIN_L_VALUE_IS 10
#define DISKANN_MAX_L_VALUE_IS 10000

extern int diskann_l_value_is; /* 0: automatic */
extern int diskann_beam_width;
extern int diskann_iterative_search; /* a DiskannIterativeSearch */
extern int diskann_io_method;        /* a DiskannIoMethod */

extern void diskann_define_settings(void);

/* options.c */

extern void diskann_define_options(void);
extern bytea *diskann_parse_options(Datum reloptions, bool validate);

/*
 * The options that a build would use now. After ALTER INDEX they may differ from those in force,
 * which the core reads from the metapage.
 */
extern CoreOptions diskann_index_options(Relation index);
extern void diskann_report_reduced_options(Relation index);

/* column.c */

typedef struct DiskannColumn
{
	CoreMetric metric; /* also the strategy number of the ordering operator */
	CoreElement element;
	int dimensions;
	Oid ordering_operator;
} DiskannColumn;

extern DiskannColumn diskann_index_column(Relation index);
extern bool diskann_element_of_type(Oid type, CoreElement *element);

/* The elements of a detoasted vector, which need not be aligned. Checks their number. */
extern const void *diskann_row_elements(Relation index, const DiskannColumn *column,
										const struct varlena *vector);
extern const void *diskann_query_elements(Relation index, const DiskannColumn *column,
										  const struct varlena *vector);

/* open.c */

/*
 * For SQL functions: locks the table in the given mode and returns the index, which must be a valid
 * diskann index that this session can read. The user needs SELECT on the table, and row-level
 * security must not apply to them.
 */
extern Relation diskann_open_index(Oid index_oid, LOCKMODE lock_mode, Relation *table);
extern void diskann_close_index(Relation index, Relation table, LOCKMODE lock_mode);

/* inspect.c */

/* The result of an SQL function that has OUT parameters. */
extern Datum diskann_result_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls, int count);

/* recall.c */

/* The row that diskann_recall is using as a query, whose edges would flatter the search, or 0. */
extern CoreRow diskann_held_out_row;

/* The access method's callbacks */

extern IndexBuildResult *diskann_build(Relation table, Relation index, IndexInfo *index_info);
extern void diskann_build_empty(Relation index);
extern char *diskann_build_phase_name(int64 phase);
extern bool diskann_insert(Relation index, Datum *values, bool *isnull, ItemPointer tid,
						   Relation table, IndexUniqueCheck check_unique, bool index_unchanged,
						   IndexInfo *index_info);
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
extern void diskann_costestimate(PlannerInfo *root, IndexPath *path, double loop_count,
								 Cost *startup_cost, Cost *total_cost, Selectivity *selectivity,
								 double *correlation, double *index_pages);

/* handler.c */

extern bool diskann_is_index(Relation relation);

/* planner.c */

extern void diskann_install_planner_hooks(void);

static inline CoreRow
diskann_row_from_tid(ItemPointer tid)
{
	return (CoreRow) ItemPointerGetBlockNumber(tid) << 16 | ItemPointerGetOffsetNumber(tid);
}

static inline ItemPointerData
diskann_tid_from_row(CoreRow row)
{
	ItemPointerData tid;

	ItemPointerSet(&tid, (BlockNumber) (row >> 16), (OffsetNumber) row);
	return tid;
}

#endif
