/*
 * A module that puts a plan node of its own above every Merge Append, as TimescaleDB does.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "fmgr.h"
#include "nodes/extensible.h"
#include "optimizer/paths.h"

PG_MODULE_MAGIC;

#define NODE_NAME "Wrapper"

static set_rel_pathlist_hook_type next_set_rel_pathlist;

static void
begin_node(CustomScanState *node, EState *estate, int flags)
{
	Plan *child = linitial(castNode(CustomScan, node->ss.ps.plan)->custom_plans);

	node->custom_ps = list_make1(ExecInitNode(child, estate, flags));
}

static TupleTableSlot *
next_row(CustomScanState *node)
{
	TupleTableSlot *row = ExecProcNode(linitial(node->custom_ps));

	if (TupIsNull(row))
		return NULL;
	row = ExecCopySlot(node->ss.ss_ScanTupleSlot, row);
	if (node->ss.ps.ps_ProjInfo == NULL)
		return row;
	node->ss.ps.ps_ExprContext->ecxt_scantuple = row;
	return ExecProject(node->ss.ps.ps_ProjInfo);
}

static void
rescan_node(CustomScanState *node)
{
	ExecReScan(linitial(node->custom_ps));
}

static void
end_node(CustomScanState *node)
{
	ExecEndNode(linitial(node->custom_ps));
}

static const CustomExecMethods exec_methods = {
	.CustomName = NODE_NAME,
	.BeginCustomScan = begin_node,
	.ExecCustomScan = next_row,
	.ReScanCustomScan = rescan_node,
	.EndCustomScan = end_node,
};

static Node *
create_state(CustomScan *plan)
{
	CustomScanState *state = makeNode(CustomScanState);

	state->methods = &exec_methods;
	return (Node *) state;
}

static const CustomScanMethods scan_methods = {
	.CustomName = NODE_NAME,
	.CreateCustomScanState = create_state,
};

static Plan *
create_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets, List *clauses,
			List *children)
{
	CustomScan *plan = makeNode(CustomScan);

	plan->scan.plan.targetlist = targets;
	plan->custom_scan_tlist = ((Plan *) linitial(children))->targetlist;
	plan->custom_plans = children;
	plan->methods = &scan_methods;
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {
	.CustomName = NODE_NAME,
	.PlanCustomPath = create_plan,
};

static void
wrap_merge_appends(PlannerInfo *root, RelOptInfo *rel, Index relid, RangeTblEntry *entry)
{
	ListCell *cell;

	if (next_set_rel_pathlist != NULL)
		next_set_rel_pathlist(root, rel, relid, entry);
	foreach(cell, rel->pathlist)
	{
		Path *child = lfirst(cell);
		CustomPath *wrapper;

		if (!IsA(child, MergeAppendPath))
			continue;
		wrapper = makeNode(CustomPath);
		wrapper->path = *child;
		wrapper->path.type = T_CustomPath;
		wrapper->path.pathtype = T_CustomScan;
		wrapper->custom_paths = list_make1(child);
		wrapper->methods = &path_methods;
		lfirst(cell) = wrapper;
	}
}

void
_PG_init(void)
{
	next_set_rel_pathlist = set_rel_pathlist_hook;
	set_rel_pathlist_hook = wrap_merge_appends;
}
