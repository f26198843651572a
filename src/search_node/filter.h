/*
 * Gives the core the rows of one table that can pass the query's filter, from a plan of their own.
 *
 * They only narrow the search. The index scan still applies every condition to each of its rows.
 */
#ifndef PGDISK_FILTER_H
#define PGDISK_FILTER_H

#include "nodes/execnodes.h"

#include "search_node/plan.h"

typedef struct DiskannFilter DiskannFilter;

/*
 * `plan` gives either a bitmap, or rows whose one column is a ctid. It is started at first need,
 * and then joins the node's custom_ps.
 */
extern DiskannFilter *diskann_filter_create(CustomScanState *node, int executor_flags, Plan *plan,
											const DiskannFilterOptions *options, Relation table);
extern const CoreFilter *diskann_filter_for_core(const DiskannFilter *filter);

/* Forgets the rows, after a change of parameters. */
extern void diskann_filter_reset(DiskannFilter *filter);
extern void diskann_filter_end(DiskannFilter *filter);

/* Starts a plan of the node's that is not always needed. */
extern PlanState *diskann_start_child(CustomScanState *node, int executor_flags, Plan *plan);

#endif
