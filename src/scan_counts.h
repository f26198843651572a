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

extern void diskann_install_explain_hook(void);

#endif
