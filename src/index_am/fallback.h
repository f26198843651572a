/*
 * A plan node that runs a filtered search, and an exact plan instead if the search takes too long.
 */
#ifndef PGDISK_FALLBACK_H
#define PGDISK_FALLBACK_H

#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"

/* The rows that the scans of one search may read between them. */
typedef struct DiskannBudget
{
	int64 rows_left;
	bool exceeded; /* a scan has ended early, so the search's rows are worthless */
} DiskannBudget;

extern void diskann_register_fallback(void);

/*
 * Both paths must have the same target and order. The search must have a Sort on top, so that it
 * has done all its work before it returns a row, and it must have no side effects.
 */
extern Path *diskann_create_fallback_path(RelOptInfo *rel, Path *search, Path *exact,
										  double budget_rows);

/* NULL for any other kind of node. */
extern DiskannBudget *diskann_budget_of(PlanState *node);

#endif
