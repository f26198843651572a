/*
 * What the search node needs to know of the running plan below it.
 */
#ifndef PGDISK_SCANS_H
#define PGDISK_SCANS_H

#include "nodes/execnodes.h"

#include "search_node/plan.h"

/*
 * The ordered diskann scans whose rows reach the top of `plan` through flows no weaker than
 * `weakest_allowed`. *weakest receives the weakest that they do pass through. See
 * DiskannSearchOptions for `joins_above`.
 */
extern List *diskann_find_scans(PlanState *plan, DiskannRowFlow weakest_allowed, int joins_above,
								DiskannRowFlow *weakest);

/*
 * The table and TID that WHERE CURRENT OF would take for the plan's latest row. NULL, with an
 * invalid TID, if the plan is not a plain scan of one table.
 */
extern Relation diskann_current_position(PlanState *plan, ItemPointer tid);

#endif
