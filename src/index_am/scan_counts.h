/*
 * The work that scans did, as users see it.
 */
#ifndef PGDISK_SCAN_COUNTS_H
#define PGDISK_SCAN_COUNTS_H

#include "access/genam.h"

#include "api/core.h"

/* Totals over all its rescans. In scan.c. */
extern CoreScanCounts diskann_scan_counts(IndexScanDesc scan);

/* Those of the scan that this backend last asked for a row. */
extern CoreScanCounts diskann_last_scan_counts;

/* The row that diskann_recall is using as a query, whose edges would flatter the search, or 0. */
extern CoreRow diskann_held_out_row;

extern void diskann_install_explain_hook(void);

#endif
