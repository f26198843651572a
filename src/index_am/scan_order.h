/*
 * What the plan around a diskann scan needs from it.
 */
#ifndef PGDISK_SCAN_ORDER_H
#define PGDISK_SCAN_ORDER_H

#include "access/genam.h"

#include "api/core.h"

extern void diskann_install_executor_hook(void);

/*
 * To be called at the first amgettuple after each rescan. *expected_rows counts rows that the plan
 * uses, not those that it filters out; it is 0 if unknown, and may exceed the size of the table.
 * A scan that is no part of a known plan is exact.
 */
extern void diskann_scan_demand(IndexScanDesc scan, CoreOrder *order, uint64 *expected_rows);

/*
 * To be called once at each amgettuple. False if the row returned last is known to have been
 * invisible, or to have failed a filter or a join.
 */
extern bool diskann_previous_row_used(IndexScanDesc scan);

/* To be called once at each amgettuple. True if the scan must end, as another plan takes over. */
extern bool diskann_scan_abandoned(IndexScanDesc scan);

/* The hops after which that plan should take over, however few rows they gave; 0 if there is none.
 */
extern uint64 diskann_scan_hop_budget(IndexScanDesc scan);

/* To be called when the core has ended the search for that reason. */
extern void diskann_abandon_scan(IndexScanDesc scan);

#endif
