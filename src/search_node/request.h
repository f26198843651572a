/*
 * What one run of the search node is asked for: its plan's expressions, evaluated.
 */
#ifndef PGDISK_REQUEST_H
#define PGDISK_REQUEST_H

#include "nodes/execnodes.h"

#include "search_node/plan.h"

typedef struct DiskannRequest
{
	int64 count; /* PG_INT64_MAX if there is no limit */
	int64 offset;
	bool is_in_order; /* false if a parameter has made the order other than the distance's */
	bool has_cutoff;
	double cutoff;
	bool nans_may_pass; /* the conditions on the distance */
	bool nulls_may_pass;
	bool numbers_may_pass;
} DiskannRequest;

/* Returns what diskann_evaluate_request takes. */
extern List *diskann_prepare_request(CustomScanState *node);
extern DiskannRequest diskann_evaluate_request(CustomScanState *node, List *expressions,
											   CoreMetric metric);

#endif
