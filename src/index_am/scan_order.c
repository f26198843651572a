/*
 * Chooses each diskann scan's order from the plan nodes above it.
 *
 * A graph search may find a nearer row after it has returned a farther one. What to do with that
 * row depends on who reads the scan, and the server tells an access method nothing about that:
 *
 * - Under a Limit whose rows a Sort puts right, the scan is relaxed and returns the row late.
 * - Under any other Limit it is strict and drops the row, so that a farther one stands in. Should
 *   the scan run out of rows to stand in, the Limit's input is run again with an exact scan.
 * - Under a cursor it is strict too, with no second run.
 * - Everywhere else all rows are needed, and it is exact.
 *
 * Only the running plan is consulted, so cached plans and parallel workers need nothing more.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "tcop/pquery.h"

#include "index_am/callbacks.h"
#include "index_am/fallback.h"
#include "index_am/holdback.h"
#include "index_am/node_wrapper.h"
#include "index_am/row_flow.h"
#include "index_am/scan_counts.h"
#include "index_am/scan_order.h"
#include "planner/planner.h"
#include "server/compat.h"
#include "server/settings.h"

/* A scan that need not be exact. */
typedef struct Demand
{
	/* The highest node that returns a row only if the scan's latest row is of use. */
	DiskannNodeWrapper witness;
	bool row_used;

	IndexScanState *scan;
	CoreOrder order;
	LimitState *limit;     /* the nearest that counts rows; NULL under a cursor alone */
	uint64 fetch_size;     /* of that cursor */
	DiskannBudget *budget; /* NULL if there is no plan to fall back on */

	bool started;          /* in the current run of the Limit's input */
	uint64 dropped_before; /* the scan's count of dropped rows when it started */
	bool rerun_exactly;
} Demand;

/* Who reads a plan's topmost node. */
typedef struct Reader
{
	uint64 fetch_size;
	bool may_stop_early; /* a cursor that asked for a fast start */
	bool has_position;   /* a portal that WHERE CURRENT OF could name between fetches */
} Reader;

/* A plan node and its ancestors. */
typedef struct Lineage
{
	PlanState *node;
	const struct Lineage *parent;
	const Reader *reader;
} Lineage;

/* How far up the plan a node's rows stream. */
typedef struct Stream
{
	const Lineage *end; /* the node that blocks or counts them; NULL if they reach the reader */
	DiskannRowFlow weakest_flow;
	PlanState *witness;
} Stream;

static dlist_head demands = DLIST_STATIC_INIT(demands);
static ExecutorRun_hook_type next_executor_run;

/* What a scan asks */

static Demand *
find_demand(IndexScanDesc scan)
{
	dlist_iter iter;

	dlist_foreach(iter, &demands)
	{
		Demand *demand = dlist_container(Demand, witness.link, iter.cur);

		if (demand->scan->iss_ScanDesc == scan)
			return demand;
	}
	return NULL;
}

static uint64
rows_to_limit(const LimitState *limit)
{
	if (limit->noCount)
		return PG_INT64_MAX;
	return Min((uint64) limit->offset + (uint64) limit->count, PG_INT64_MAX);
}

void
diskann_scan_demand(IndexScanDesc scan, CoreOrder *order, uint64 *expected_rows)
{
	Demand *demand = find_demand(scan);

	*order = CORE_ORDER_EXACT;
	*expected_rows = 0;
	if (demand == NULL || demand->rerun_exactly)
		return;

	/* A Limit computes its count before it asks for a row, after each rescan too. */
	if (demand->limit != NULL && demand->limit->noCount && demand->order == CORE_ORDER_STRICT)
		return;

	*order = demand->order;
	*expected_rows = demand->limit != NULL ? rows_to_limit(demand->limit) : demand->fetch_size;
	demand->row_used = false;
	demand->started = true;
	demand->dropped_before = diskann_scan_counts(scan).rows_dropped;
}

bool
diskann_previous_row_used(IndexScanDesc scan)
{
	Demand *demand = find_demand(scan);
	bool used;

	if (demand == NULL)
		return true;
	used = demand->row_used;
	demand->row_used = false;
	return used;
}

bool
diskann_scan_abandoned(IndexScanDesc scan)
{
	Demand *demand = find_demand(scan);

	if (demand == NULL || demand->budget == NULL)
		return false;
	demand->budget->exceeded = --demand->budget->rows_left < 0;
	return demand->budget->exceeded;
}

uint64
diskann_scan_hop_budget(IndexScanDesc scan)
{
	Demand *demand = find_demand(scan);

	if (demand == NULL || demand->budget == NULL)
		return 0;
	return 2 * DISKANN_FIRST_ROW_HOPS + DISKANN_HOPS_PER_ROW * Max(demand->budget->rows_left, 0);
}

void
diskann_abandon_scan(IndexScanDesc scan)
{
	DiskannBudget *budget = find_demand(scan)->budget;

	budget->rows_left = 0;
	budget->exceeded = true;
}

static TupleTableSlot *
next_witnessed_row(PlanState *node)
{
	Demand *demand = (Demand *) diskann_find_wrapper(&demands, node);
	TupleTableSlot *row = demand->witness.next_row(node);

	demand->row_used = true;
	return row;
}

/* Second runs */

static bool
ended_incomplete(const Demand *demand)
{
	return demand->started && demand->scan->iss_ReachedEnd &&
		   diskann_scan_counts(demand->scan->iss_ScanDesc).rows_dropped > demand->dropped_before;
}

/* A scan that is run again has read the whole index already, so this at most doubles its work. */
static bool
needs_rerun(LimitState *limit)
{
	bool rerun = false;
	dlist_iter iter;

	dlist_foreach(iter, &demands)
	{
		Demand *demand = dlist_container(Demand, witness.link, iter.cur);

		if (demand->limit == limit && ended_incomplete(demand))
			rerun = demand->rerun_exactly = true;
	}
	dlist_foreach(iter, &demands)
	{
		Demand *demand = dlist_container(Demand, witness.link, iter.cur);

		if (demand->limit == limit)
		{
			demand->started = false;
			demand->rerun_exactly &= rerun;
		}
	}
	return rerun;
}

/* Reading the plan */

static bool
counts_rows(const PlanState *node)
{
	return IsA(node, LimitState) && ((LimitState *) node)->limitCount != NULL;
}

static DiskannRowFlow
flow_to_parent(const Lineage *child)
{
	PlanState *parent = child->parent->node;

	if (child->node == innerPlanState(parent) || counts_rows(parent))
		return DISKANN_FLOW_BLOCKS;
	if (IsA(parent, LimitState))
		return DISKANN_FLOW_TOLERANT;
	return diskann_row_flow(nodeTag(parent->plan));
}

static Stream
follow_rows(const Lineage *source)
{
	Stream stream = {.weakest_flow = DISKANN_FLOW_ROW_BY_ROW, .witness = source->node};

	for (; source->parent != NULL; source = source->parent)
	{
		DiskannRowFlow flow = flow_to_parent(source);

		if (flow == DISKANN_FLOW_BLOCKS)
			break;
		stream.weakest_flow = Min(stream.weakest_flow, flow);
		if (stream.weakest_flow == DISKANN_FLOW_ROW_BY_ROW)
			stream.witness = source->parent->node;
	}
	stream.end = source->parent;
	return stream;
}

static bool
takes_rows_in_any_order(const Lineage *limit)
{
	const Limit *plan = castNode(Limit, limit->node->plan);

	return limit->parent != NULL && IsA(limit->parent->node, SortState) &&
		   plan->limitOffset == NULL && plan->limitOption == LIMIT_OPTION_COUNT;
}

/* WHERE CURRENT OF takes the row that a scan or LockRows is on: these must not run ahead. */
static bool
gives_cursor_position(const Lineage *limit, bool tolerant_input)
{
	const Lineage *end = limit;

	if (!limit->reader->has_position || !tolerant_input)
		return false;
	do
		end = follow_rows(end).end;
	while (end != NULL && counts_rows(end->node));
	return end == NULL;
}

static Demand *
add_demand(const Lineage *scan, PlanState *witness)
{
	Demand *demand = palloc0(sizeof(Demand));

	demand->scan = castNode(IndexScanState, scan->node);
	demand->order = CORE_ORDER_STRICT;
	demand->fetch_size = scan->reader->fetch_size;
	diskann_wrap_node(&demands, &demand->witness, witness, next_witnessed_row);
	return demand;
}

static void
classify_scan(const Lineage *scan)
{
	Stream stream = follow_rows(scan);
	bool tolerant = stream.weakest_flow >= DISKANN_FLOW_TOLERANT;

	if (stream.end == NULL)
	{
		if (scan->reader->may_stop_early && tolerant)
			add_demand(scan, stream.witness);
	}
	else if (counts_rows(stream.end->node))
	{
		Demand *demand = add_demand(scan, stream.witness);

		demand->limit = castNode(LimitState, stream.end->node);
		if (tolerant && takes_rows_in_any_order(stream.end))
		{
			const Lineage *sort = stream.end->parent;

			demand->order = CORE_ORDER_RELAXED;
			if (sort->parent != NULL)
				demand->budget = diskann_budget_of(sort->parent->node);
		}
		else if (diskann_iterative_search != DISKANN_ITERATIVE_OFF &&
				 !gives_cursor_position(stream.end, tolerant))
			diskann_hold_back(demand->limit, needs_rerun);
	}
}

static bool visit_child(PlanState *node, void *parent);

static void
visit(Lineage *lineage)
{
	PlanState *node = lineage->node;

	if (IsA(node, IndexScanState) && ((IndexScanState *) node)->iss_NumOrderByKeys > 0 &&
		diskann_is_index(((IndexScanState *) node)->iss_RelationDesc))
		classify_scan(lineage);
	planstate_tree_walker(node, visit_child, lineage);
}

static bool
visit_child(PlanState *node, void *parent)
{
	Lineage lineage = {.node = node, .parent = parent, .reader = ((Lineage *) parent)->reader};

	/* A subplan may hang from several nodes. classify_scans visits it once. */
	if (!list_member_ptr(node->state->es_subplanstates, node))
		visit(&lineage);
	return false;
}

static Reader
describe_reader(QueryDesc *query, uint64 fetch_size)
{
	Reader reader = {.fetch_size = fetch_size};

	if (fetch_size > 0 && ActivePortal != NULL && ActivePortal->queryDesc == query)
	{
		bool is_cursor = ActivePortal->cursorOptions & CURSOR_OPT_FAST_PLAN;

		/* A held cursor is read to its end at commit. */
		reader.may_stop_early = is_cursor && !(ActivePortal->cursorOptions & CURSOR_OPT_HOLD);
		reader.has_position = is_cursor || query->dest->mydest == DestRemoteExecute;
	}
	return reader;
}

static void
classify_scans(QueryDesc *query, uint64 fetch_size)
{
	/* A row that ARRAY(), IN or a CTE misses is a wrong answer, not a farther one. */
	static const Reader reads_everything = {0};
	Reader reader = describe_reader(query, fetch_size);
	MemoryContext caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	ListCell *cell;

	visit(&(Lineage) {.node = query->planstate, .reader = &reader});
	foreach(cell, query->estate->es_subplanstates)
	{
		if (lfirst(cell) != NULL)
			visit(&(Lineage) {.node = lfirst(cell), .reader = &reads_everything});
	}
	MemoryContextSwitchTo(caller);
}

/* The first run, rather than the start, shows the portal and how many rows it fetches. */
static void
executor_run(COMPAT_EXECUTOR_RUN_PARAMETERS)
{
	if (!query->already_executed && !ScanDirectionIsNoMovement(direction))
		classify_scans(query, count);
	next_executor_run(COMPAT_EXECUTOR_RUN_ARGUMENTS);
}

void
diskann_install_executor_hook(void)
{
	next_executor_run = ExecutorRun_hook != NULL ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = executor_run;
}
