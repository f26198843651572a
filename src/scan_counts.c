/*
 * Shows a scan's counts: in diskann_last_scan(), and in EXPLAIN ANALYZE where the server allows.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"

#include "compat.h"
#include "diskann.h"
#include "scan_counts.h"

PG_FUNCTION_INFO_V1(diskann_last_scan);

CoreScanCounts diskann_last_scan_counts;

Datum
diskann_last_scan(PG_FUNCTION_ARGS)
{
	const CoreScanCounts *counts = &diskann_last_scan_counts;
	Datum values[] = {
		Int64GetDatum(counts->hops),
		Int64GetDatum(counts->pages_read),
		Int64GetDatum(counts->pages_missed),
		Int64GetDatum(counts->rechecks),
		Int64GetDatum(counts->sequential_passes),
	};
	bool nulls[lengthof(values)] = {0};

	return diskann_result_row(fcinfo, values, nulls, lengthof(values));
}

#if HAVE_EXPLAIN_NODE_HOOK

#include "commands/explain.h"
#include "commands/explain_format.h"
#include "commands/explain_state.h"

static explain_per_node_hook_type previous_explain_hook;

static void
explain_node(PlanState *node, List *ancestors, const char *relationship, const char *plan_name,
			 ExplainState *explain)
{
	IndexScanDesc scan = IsA(node, IndexScanState) ? ((IndexScanState *) node)->iss_ScanDesc : NULL;

	if (previous_explain_hook != NULL)
		previous_explain_hook(node, ancestors, relationship, plan_name, explain);

	if (explain->analyze && scan != NULL && diskann_is_index(scan->indexRelation))
	{
		CoreScanCounts counts = diskann_scan_counts(scan);

		ExplainPropertyUInteger("Hops", NULL, counts.hops, explain);
		ExplainPropertyUInteger("Pages Read", NULL, counts.pages_read, explain);
		ExplainPropertyUInteger("Pages Missed", NULL, counts.pages_missed, explain);
		ExplainPropertyUInteger("Rechecks", NULL, counts.rechecks, explain);
		ExplainPropertyUInteger("Sequential Passes", NULL, counts.sequential_passes, explain);
	}
}

#endif

void
diskann_install_explain_hook(void)
{
#if HAVE_EXPLAIN_NODE_HOOK
	previous_explain_hook = explain_per_node_hook;
	explain_per_node_hook = explain_node;
#endif
}
