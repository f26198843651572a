/*
 * Shows a scan's counts: in diskann_last_scan(), and in EXPLAIN ANALYZE where the server allows.
 */
#include "postgres.h"

#include "index_am/callbacks.h"
#include "index_am/scan_counts.h"
#include "server/compat.h"

CoreScanCounts diskann_last_scan_counts;
CoreRow diskann_held_out_row;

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
		ExplainPropertyUInteger("Filter-First Searches", NULL, counts.searches_filtered, explain);
		ExplainPropertyUInteger("Codes Ranked", NULL, counts.rows_ranked, explain);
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
