/*
 * Finds the scans below the search node. One that is not found stays exact: slow, but never wrong.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "executor/tuptable.h"
#include "miscadmin.h"

#include "index_am/callbacks.h"
#include "search_node/scans.h"

static bool
is_ordered_scan(const PlanState *node)
{
	return IsA(node, IndexScanState) && ((IndexScanState *) node)->iss_NumOrderByKeys > 0 &&
		   diskann_is_index(((IndexScanState *) node)->iss_RelationDesc);
}

static List *
list_of_states(PlanState **states, int count)
{
	List *list = NIL;

	for (int i = 0; i < count; i++)
		list = lappend(list, states[i]);
	return list;
}

/* The inputs whose rows stream through the node. */
static List *
streamed_inputs(PlanState *node)
{
	switch (nodeTag(node))
	{
		case T_AppendState:
			return list_of_states(((AppendState *) node)->appendplans,
								  ((AppendState *) node)->as_nplans);
		case T_MergeAppendState:
			return list_of_states(((MergeAppendState *) node)->mergeplans,
								  ((MergeAppendState *) node)->ms_nplans);
		case T_SubqueryScanState:
			return list_make1(((SubqueryScanState *) node)->subplan);
		case T_CustomScanState:
			/* Another search node steers its own scans. */
			return castNode(CustomScan, node->plan)->methods == &diskann_search_methods
					   ? NIL
					   : ((CustomScanState *) node)->custom_ps;
		default:
			return outerPlanState(node) != NULL ? list_make1(outerPlanState(node)) : NIL;
	}
}

List *
diskann_find_scans(PlanState *plan, DiskannRowFlow weakest_allowed, int joins_above,
				   DiskannRowFlow *weakest)
{
	DiskannRowFlow flow = diskann_row_flow(nodeTag(plan->plan));
	bool is_join = innerPlanState(plan) != NULL;
	List *scans = NIL;
	ListCell *cell;

	check_stack_depth();
	if (is_ordered_scan(plan))
		return list_make1(plan);
	if (flow < weakest_allowed)
		return NIL;

	*weakest = Min(*weakest, flow);
	if (is_join && joins_above == 0)
		return diskann_find_scans(innerPlanState(plan), weakest_allowed, -1, weakest);
	foreach(cell, streamed_inputs(plan))
		scans = list_concat(scans, diskann_find_scans(lfirst(cell), weakest_allowed,
													  joins_above - is_join, weakest));
	return scans;
}

/* Follows search_plan_tree in execCurrent.c. Under a cursor, a Gather has no workers. */
Relation
diskann_current_position(PlanState *plan, ItemPointer tid)
{
	ItemPointerSetInvalid(tid);
	while (plan != NULL)
	{
		switch (nodeTag(plan))
		{
			case T_GatherState:
			case T_LimitState:
			case T_ResultState:
				plan = outerPlanState(plan);
				break;
			case T_SubqueryScanState:
				plan = ((SubqueryScanState *) plan)->subplan;
				break;
			case T_IndexOnlyScanState:
				if (((IndexOnlyScanState *) plan)->ioss_ScanDesc != NULL)
					*tid = ((IndexOnlyScanState *) plan)->ioss_ScanDesc->xs_heaptid;
				return ((ScanState *) plan)->ss_currentRelation;
			case T_BitmapHeapScanState:
			case T_CustomScanState:
			case T_IndexScanState:
			case T_SeqScanState:
			case T_TidRangeScanState:
			case T_TidScanState:
				*tid = ((ScanState *) plan)->ss_ScanTupleSlot->tts_tid;
				return ((ScanState *) plan)->ss_currentRelation;
			default:
				return NULL;
		}
	}
	return NULL;
}
