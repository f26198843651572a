/*
 * Runs the search node's plans, and steers their scans.
 *
 * A scan gives numbers, then NaNs, then NULLs. Where the query puts those last two first, as DESC
 * does, the search runs once for each kind. The scans find NaNs and NULLs without searching.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "search_node/filter.h"
#include "search_node/input.h"
#include "search_node/scans.h"
#include "server/compat.h"

static CustomScan *
plan_of(const DiskannInput *input)
{
	return castNode(CustomScan, input->node->ss.ps.plan);
}

void
diskann_input_init(DiskannInput *input, CustomScanState *node, const DiskannSearchOptions *options,
				   int executor_flags)
{
	*input = (DiskannInput){.node = node, .options = options, .executor_flags = executor_flags};
	outerPlanState(node) =
		ExecInitNode(outerPlan(plan_of(input)), node->ss.ps.state, executor_flags);
}

static const CoreFilter *
create_filter_for(DiskannInput *input, const ScanState *scan)
{
	CustomScan *plan = plan_of(input);
	Index table = ((Scan *) scan->ps.plan)->scanrelid - bms_next_member(plan->custom_relids, -1);
	ListCell *cell;

	foreach(cell, (List *) list_nth(plan->custom_private, DISKANN_FILTERS))
	{
		DiskannFilterOptions options;
		DiskannFilter *filter;

		memcpy(&options, diskann_bytes_of(lfirst(cell)), sizeof(options));
		if (options.table != table)
			continue;
		filter = diskann_filter_create(
			input->node, input->executor_flags,
			list_nth(plan->custom_plans, DISKANN_FIRST_FILTER_PLAN + foreach_current_index(cell)),
			&options, scan->ss_currentRelation);
		input->filters = lappend(input->filters, filter);
		return diskann_filter_for_core(filter);
	}
	return NULL;
}

static void
steer_scans(DiskannInput *input)
{
	MemoryContext caller = MemoryContextSwitchTo(input->node->ss.ps.state->es_query_cxt);
	PlanState *search = outerPlanState(input->node);
	DiskannRowFlow weakest_allowed = DISKANN_FLOW_TOLERANT;
	DiskannRowFlow weakest = DISKANN_FLOW_ROW_BY_ROW;
	ListCell *cell;

	if (input->options->mode == DISKANN_HOLD_BACK)
	{
		search = outerPlanState(castNode(LimitState, search));
		weakest_allowed = DISKANN_FLOW_NEEDS_ORDER;
	}
	foreach(cell,
			diskann_find_scans(search, weakest_allowed, input->options->joins_above, &weakest))
	{
		IndexScanState *scan = lfirst(cell);

		if (scan->iss_ScanDesc == NULL)
			compat_begin_node_scan(scan);
		diskann_steer_scan(scan->iss_ScanDesc, &input->demand, create_filter_for(input, &scan->ss),
						   input->options->may_hide_rows ? &scan->ss.ps : NULL);
	}
	input->demand.sees_each_row = weakest == DISKANN_FLOW_ROW_BY_ROW;
	input->is_steering = true;
	MemoryContextSwitchTo(caller);
}

/* Starts the search again, for the kinds of distance that come next. */
static void
search_next_kinds(DiskannInput *input)
{
	CoreQuery *query = &input->demand.query;
	int kinds = input->kinds_left;

	if (!input->is_exact && input->options->nulls_first && (kinds & DISKANN_NULLS))
		kinds = DISKANN_NULLS;
	else if (!input->is_exact && input->options->nans_first && (kinds & DISKANN_NANS))
		kinds = DISKANN_NANS;
	input->kinds_now = kinds;
	input->kinds_left &= ~kinds;
	query->skip_numbers = !(kinds & DISKANN_NUMBERS);
	query->skip_nans = !(kinds & DISKANN_NANS);
	query->skip_nulls = !(kinds & DISKANN_NULLS);

	input->current = outerPlanState(input->node);
	if (input->needs_rescan)
		ExecReScan(input->current);
	input->needs_rescan = true;
}

static void
start_search(DiskannInput *input, int kinds)
{
	if (!input->is_steering)
		steer_scans(input);
	input->demand = (DiskannDemand){.sees_each_row = input->demand.sees_each_row};
	input->kinds_left = kinds;
	search_next_kinds(input);
}

void
diskann_input_search(DiskannInput *input, const DiskannRequest *request)
{
	input->is_exact = false;
	start_search(input, (request->numbers_may_pass ? DISKANN_NUMBERS : 0) |
							(request->nans_may_pass ? DISKANN_NANS : 0) |
							(request->nulls_may_pass ? DISKANN_NULLS : 0));
	input->demand.query.has_cutoff = request->has_cutoff;
	input->demand.query.cutoff = request->cutoff;
	input->demand.row_budget = input->options->row_budget;
}

/* Without an exact plan, the search itself runs again, with exact scans. */
void
diskann_input_exactly(DiskannInput *input)
{
	CustomScan *plan = plan_of(input);
	int exact_plan_number =
		DISKANN_FIRST_FILTER_PLAN + list_length(list_nth(plan->custom_private, DISKANN_FILTERS));

	input->is_exact = true;
	if (exact_plan_number == list_length(plan->custom_plans))
	{
		start_search(input, DISKANN_NUMBERS | DISKANN_NANS | DISKANN_NULLS);
		input->demand.query.order = CORE_ORDER_EXACT;
		input->demand.rows_wanted = PG_INT64_MAX;
		return;
	}

	if (input->exact_plan == NULL)
		input->exact_plan =
			diskann_start_child(input->node, input->executor_flags, llast(plan->custom_plans));
	else
		ExecReScan(input->exact_plan);
	input->current = input->exact_plan;
	input->demand.is_over_budget = input->demand.ran_short = false;
	input->kinds_left = 0;
}

TupleTableSlot *
diskann_input_next(DiskannInput *input)
{
	for (;;)
	{
		TupleTableSlot *row = ExecProcNode(input->current);

		if (input->demand.is_over_budget)
			return NULL;
		if (!TupIsNull(row))
		{
			input->demand.row_used = true;
			input->demand.rows_kept++;
			return row;
		}
		if (input->kinds_left == 0)
			return NULL;
		search_next_kinds(input);
	}
}

bool
diskann_input_is_before_numbers(const DiskannInput *input)
{
	return !input->is_exact && !(input->kinds_now & DISKANN_NUMBERS);
}

/* Each plan is rescanned when it is next used. The server does so for a changed search. */
void
diskann_input_rescan(DiskannInput *input)
{
	Bitmapset *changed = input->node->ss.ps.chgParam;
	ListCell *cell;

	if (outerPlanState(input->node)->chgParam != NULL)
		input->needs_rescan = false;
	if (changed != NULL)
	{
		foreach(cell, input->node->custom_ps)
			UpdateChangedParamSet(lfirst(cell), changed);
		foreach(cell, input->filters)
			diskann_filter_reset(lfirst(cell));
	}
}

void
diskann_input_end(DiskannInput *input)
{
	ListCell *cell;

	ExecEndNode(outerPlanState(input->node));
	foreach(cell, input->filters)
		diskann_filter_end(lfirst(cell));
	foreach(cell, input->node->custom_ps)
		ExecEndNode(lfirst(cell));
}
