/*
 * The search node's input: the search, or else the exact plan that takes over from it.
 */
#ifndef PGDISK_INPUT_H
#define PGDISK_INPUT_H

#include "nodes/execnodes.h"

#include "index_am/scan.h"
#include "search_node/plan.h"
#include "search_node/request.h"

/* The kinds of distance, as bits. */
typedef enum DiskannDistanceKinds
{
	DISKANN_NUMBERS = 1,
	DISKANN_NANS = 2,
	DISKANN_NULLS = 4
} DiskannDistanceKinds;

typedef struct DiskannInput
{
	DiskannDemand demand;
	bool is_exact;      /* every row is coming, in any order */
	PlanState *current; /* the plan that gave the latest row */

	/* private */
	CustomScanState *node;
	const DiskannSearchOptions *options;
	int executor_flags;
	bool is_steering;
	bool needs_rescan; /* the search has been read since it last began */
	List *filters;
	PlanState *exact_plan; /* NULL until it is needed */
	int kinds_left;
	int kinds_now;
} DiskannInput;

extern void diskann_input_init(DiskannInput *input, CustomScanState *node,
							   const DiskannSearchOptions *options, int executor_flags);

/* These begin the rows anew. The caller sets the demand's order and counts after the first. */
extern void diskann_input_search(DiskannInput *input, const DiskannRequest *request);
extern void diskann_input_exactly(DiskannInput *input);

/* NULL at the end. The rows so far are then worthless if the demand says so. */
extern TupleTableSlot *diskann_input_next(DiskannInput *input);

/* Whether the latest row is one of those that are read before the numbers. */
extern bool diskann_input_is_before_numbers(const DiskannInput *input);

extern void diskann_input_rescan(DiskannInput *input);
extern void diskann_input_end(DiskannInput *input);

#endif
