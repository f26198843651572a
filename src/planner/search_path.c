/*
 * Prices the search against the server's paths, and if it wins puts the search node in its place.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/subselect.h"
#include "optimizer/tlist.h"

#include "planner/cost.h"
#include "planner/filter_paths.h"
#include "planner/node_path.h"
#include "planner/scan_paths.h"
#include "planner/search_path.h"
#include "planner/upper_paths.h"
#include "server/compat.h"

/* Rows taken to be read from a cursor, and at most within a cutoff. */
#define LIKELY_FETCH 100

/* Rows taken to be read for each group. */
#define ROWS_PER_GROUP 2

/* Of the exact plan's cost. Under 1, so that running both takes less than twice its time. */
#define BUDGET_SHARE 0.8

/* Where the two plans cost much the same, chance alone should seldom make us run both. */
#define LEAST_BUDGET_PER_EXPECTED_ROW 1.3

/* One of the search's ordered paths, as the node would run it. */
typedef struct Candidate
{
	Path *path;
	DiskannTrace trace;
	bool is_strict; /* the rows must be sorted before they reach the node */
	List *filters;
	Cost cost;
} Candidate;

/* Prices */

double
diskann_likely_rows(const FinalPathExtraData *estimates)
{
	return (double) (estimates->count_est > 0 ? estimates->count_est : DISKANN_LIKELY_LIMIT) +
		   Max(estimates->offset_est, 0);
}

static double
rows_to_read(PlannerInfo *root, const DiskannSearch *search, const FinalPathExtraData *estimates)
{
	double rows = diskann_likely_rows(estimates);

	if (search->reader != DISKANN_READ_BY_LIMIT)
		return LIKELY_FETCH;
	if (!estimates->limit_needed && root->parent_root->limit_tuples > 0)
		rows = root->parent_root->limit_tuples;
	if (search->group_clauses != NIL)
		rows *= ROWS_PER_GROUP;

	/* Whoever asks for all rows within a distance expects few. */
	return search->cutoffs != NIL ? Min(rows, LIKELY_FETCH) : rows;
}

static Path *
below_limit(Path *path)
{
	return IsA(path, LimitPath) ? ((LimitPath *) path)->subpath : path;
}

Cost
diskann_cost_of_final_path(Path *path, double rows)
{
	return diskann_cost_of_first_rows(below_limit(path), rows);
}

/* Only now, after every filter and join, is it known for how many rows a distance is computed. */
static void
charge_for_distances(const DiskannSearch *search, Path *final_path, double rows)
{
	Path *path = below_limit(final_path);
	int processes = IsA(path, GatherMergePath) ? ((GatherMergePath *) path)->num_workers + 1 : 1;
	bool streams =
		diskann_cost_of_first_rows(path, 0) < diskann_cost_of_first_rows(path, path->rows) / 2;
	double measured = streams ? Min(rows, path->rows) : search->joined_rel->rows;
	Cost cost = diskann_distances_cost(search->index, measured) / processes;

	path->startup_cost += cost;
	path->total_cost += cost;
	if (path != final_path)
	{
		final_path->startup_cost += cost;
		final_path->total_cost += cost;
	}
}

static Cost
cost_of_first_searches(const Candidate *candidate)
{
	Cost cost = 0;
	ListCell *cell;

	foreach(cell, candidate->trace.scans)
		cost += diskann_first_search_cost(lfirst_node(IndexPath, cell)->indexinfo);
	return cost;
}

/* What the scans save by leaving their graphs for a pass, if so many rows are read. */
static Cost
saving_by_passes(const Candidate *candidate, double rows)
{
	double share = Min(rows / Max(candidate->path->rows, 1), 1);
	Cost saving = 0;
	ListCell *cell;

	foreach(cell, candidate->trace.scans)
		saving += diskann_saving_by_pass(lfirst_node(IndexPath, cell), share);
	return saving;
}

/* The scans choose among their graphs, a pass and their filters as they run, and find the best. */
static Cost
cost_of_candidate(const DiskannSearch *search, const Candidate *candidate, double rows)
{
	double returned = Min(rows, candidate->path->rows);
	Cost cost = cost_of_first_searches(candidate) +
				diskann_cost_of_first_rows(candidate->path, rows) -
				saving_by_passes(candidate, rows);

	if (list_length(candidate->filters) == list_length(candidate->trace.scans))
	{
		Cost filter_first = diskann_fetches_cost(search->index, returned);
		ListCell *cell;

		foreach(cell, candidate->filters)
			filter_first += diskann_filter_cost(search, lfirst(cell));
		cost = Min(cost, filter_first);
	}

	/* A strict scan measures each row itself. */
	return cost + diskann_distances_cost(search->index, returned) * (candidate->is_strict ? 2 : 1);
}

/* Candidates */

static const char *
strict_order_obstacle(PlannerInfo *root, const DiskannSearch *search)
{
	const Query *query = root->parse;

	if (!search->is_plain_order || search->group_clauses != NIL ||
		search->reader == DISKANN_READ_BY_CURSOR || query->rowMarks != NIL ||
		(query->hasWindowFuncs && search->reader == DISKANN_READ_BY_LIMIT) ||
		(search->vector_source != NULL && search->reader == DISKANN_READ_BY_OUTER_LIMIT) ||
		!diskann_is_repeatable(root, root->processed_tlist))
		return "Under DISTINCT, a set-returning function, another extension's plan node or an outer "
			   "LIMIT, a search needs a plain ascending distance, and no volatile function, row "
			   "lock or window.";
	return NULL;
}

static const char *
candidate_obstacle(PlannerInfo *root, const DiskannSearch *search, const Candidate *candidate)
{
	bool reads_kinds_apart = search->options.nulls_first || search->options.nans_first;

	if (expression_returns_set((Node *) search->joined_rel->reltarget->exprs))
		return "A set-returning function has to be computed before the rows are sorted.";
	if (reads_kinds_apart && candidate->trace.has_other_sources)
		return "An order that puts NULL or NaN first needs the index on every partition.";
	if (reads_kinds_apart && search->group_clauses != NIL &&
		!diskann_is_repeatable(root, search->joined_rel->reltarget->exprs))
		return "The groups' order puts NULL or NaN first, and the query has a volatile function.";
	return candidate->is_strict ? strict_order_obstacle(root, search) : NULL;
}

/* False, with an obstacle, if there is none. */
static bool
choose_candidate(PlannerInfo *root, DiskannSearch *search, double rows, Candidate *best)
{
	const Query *query = root->parse;
	ListCell *cell;

	best->path = NULL;
	foreach(cell, search->ordered_paths)
	{
		Candidate candidate = {.path = lfirst(cell),
							   .trace = diskann_trace_path(search, lfirst(cell))};
		const char *obstacle;
		ListCell *scan;

		candidate.is_strict = candidate.trace.weakest_flow < DISKANN_FLOW_TOLERANT ||
							  search->reader == DISKANN_READ_BY_OUTER_LIMIT ||
							  query->hasTargetSRFs ||
							  (query->distinctClause != NIL && search->group_clauses == NIL);
		obstacle = candidate_obstacle(root, search, &candidate);
		if (obstacle != NULL)
		{
			search->why_no_scan = obstacle;
			continue;
		}
		foreach(scan, candidate.trace.scans)
		{
			DiskannFilterPath *filter = diskann_filter_of(search, ((Path *) lfirst(scan))->parent);

			if (filter != NULL)
				candidate.filters = lappend(candidate.filters, filter);
		}
		candidate.cost = cost_of_candidate(search, &candidate, rows);
		if (best->path == NULL || candidate.cost < best->cost)
			*best = candidate;
	}
	return best->path != NULL;
}

static bool
beats_every_rival(const DiskannSearch *search, const Candidate *candidate, List *rivals,
				  double rows)
{
	int disabled_nodes = compat_disabled_nodes(candidate->path);
	ListCell *cell;

	/*
	 * A guessed filter may pass every row. Then the search is far better, and if the guess was
	 * right it is hardly worse, since it can go filter first. So it is with a key's size.
	 */
	bool is_safer = (candidate->filters != NIL || (search->names_keys && !search->lacks_filter)) &&
					cost_of_first_searches(candidate) <
						diskann_fetches_cost(search->index, search->doubtful_rows) +
							diskann_distances_cost(search->index, search->doubtful_rows);

	foreach(cell, rivals)
	{
		Path *rival = lfirst(cell);

		if (compat_disabled_nodes(rival) < disabled_nodes ||
			(compat_disabled_nodes(rival) == disabled_nodes && !is_safer &&
			 diskann_cost_of_final_path(rival, rows) < candidate->cost))
			return false;
	}
	return true;
}

/* The exact plan */

/*
 * A filter that passes one row in a hundred makes a search read a hundred rows for each that it
 * returns, if the two are unrelated. If the matching rows all lie far from the query, it reads most
 * of the table. So scans that cannot go filter first get nearly as much work as the exact plan
 * would need, and then that plan takes over. Returns 0 if it never should.
 */
static double
row_budget(const DiskannSearch *search, const Candidate *candidate, const Path *exact, double rows)
{
	Cost distances = diskann_distances_cost(search->index, exact->rows);
	Cost exact_cost = diskann_cost_of_first_rows(exact, exact->rows) + distances;
	Cost search_cost =
		diskann_cost_of_first_rows(candidate->path, candidate->path->rows) + distances;
	double indexed_rows = 0;
	ListCell *cell;

	if (!search->lacks_filter || exact_cost >= search_cost)
		return 0;
	foreach(cell, candidate->trace.scans)
	{
		const IndexPath *scan = lfirst(cell);

		indexed_rows += scan->indexselectivity * scan->path.parent->tuples;
	}
	return indexed_rows * Max(BUDGET_SHARE * exact_cost / search_cost,
							  LEAST_BUDGET_PER_EXPECTED_ROW * rows / candidate->path->rows);
}

static Path *
choose_exact_path(PlannerInfo *root, DiskannSearch *search, const Candidate *candidate, double rows)
{
	DiskannSearchOptions *options = &search->options;
	Path *exact = search->joined_rel->cheapest_total_path;
	bool depends_on_data =
		search->group_clauses != NIL && (options->nulls_first || options->nans_first);

	if (!(search->lacks_filter || depends_on_data) || options->mode != DISKANN_COLLECT ||
		!search->has_exact_path || !diskann_can_plan_twice(root) ||
		!diskann_is_repeatable(root, search->joined_rel->reltarget->exprs))
		return NULL;
	options->row_budget = row_budget(search, candidate, exact, rows);
	return options->row_budget > 0 || depends_on_data ? exact : NULL;
}

/* The finished path */

/* Makes a volatile count or offset an InitPlan's result, so that two nodes may ask for it. */
static Node *
evaluated_once(PlannerInfo *root, Node *expression)
{
	Query *query;
	SubLink *link;

	if (!contain_volatile_functions(expression))
		return expression;
	query = makeNode(Query);
	query->commandType = CMD_SELECT;
	query->jointree = makeFromExpr(NIL, NULL);
	query->targetList = list_make1(makeTargetEntry((Expr *) expression, 1, "count", false));
	link = makeNode(SubLink);
	link->subLinkType = EXPR_SUBLINK;
	link->subselect = (Node *) query;
	link->location = -1;
	return SS_process_sublinks(root, (Node *) link, false);
}

static Path *
add_limit(PlannerInfo *root, const DiskannSearch *search, RelOptInfo *rel, Path *path,
		  const FinalPathExtraData *estimates)
{
	bool is_own = search->reader == DISKANN_READ_BY_LIMIT;

	if (!estimates->limit_needed)
		return path;
	return (Path *) create_limit_path(
		root, rel, path, is_own ? search->offset : root->parse->limitOffset, search->count,
		root->parse->limitOption, estimates->offset_est, estimates->count_est);
}

static Path *
project(PlannerInfo *root, const DiskannSearch *search, Path *path)
{
	PathTarget *target = search->joined_rel->reltarget;

	/* The aggregate above finds its argument among the node's columns. */
	if (search->group_key != NULL)
	{
		target = copy_pathtarget(target);
		add_new_column_to_pathtarget(target, search->group_key);
	}
	return (Path *) create_projection_path(root, search->joined_rel, path, target);
}

/* The query's rows, from strict scans, with no node. */
static Path *
create_strict_path(PlannerInfo *root, const DiskannSearch *search, RelOptInfo *final_rel,
				   const Candidate *candidate)
{
	Path *path = project(root, search, candidate->path);

	path->pathkeys = list_copy_head(search->node_keys, 1);
	return diskann_add_upper_paths(root, search, final_rel, path, true);
}

static DiskannSearchMode
mode_for(const PlannerInfo *root, const DiskannSearch *search, const Candidate *candidate)
{
	if (candidate->is_strict)
		return DISKANN_HOLD_BACK;
	if (search->reader == DISKANN_READ_BY_CURSOR)
		return DISKANN_STREAM;
	return root->parse->rowMarks != NIL ? DISKANN_COLLECT_FOR_LOCKS : DISKANN_COLLECT;
}

static Path *
create_search_path(PlannerInfo *root, DiskannSearch *search, RelOptInfo *final_rel,
				   const Candidate *candidate, const FinalPathExtraData *estimates, double rows)
{
	DiskannSearchOptions *options = &search->options;
	Path *exact;
	Path *path;

	search->count = evaluated_once(root, search->count);
	search->offset = evaluated_once(root, search->offset);
	search->filters = candidate->filters;
	options->mode = mode_for(root, search, candidate);
	options->joins_above = candidate->trace.joins_above;
	if (options->mode == DISKANN_HOLD_BACK)
	{
		path = create_strict_path(root, search, final_rel, candidate);
		path = add_limit(root, search, final_rel, path, estimates);
		return diskann_create_node_path(root, search, path, NULL, path->rows, candidate->cost);
	}

	/* A further batch must not begin with a row that was only a little out of place. */
	options->with_ties |= options->mode != DISKANN_COLLECT;
	options->feeds_limit = options->mode == DISKANN_COLLECT && search->group_clauses == NIL &&
						   !root->parse->hasWindowFuncs &&
						   root->parse->limitOption != LIMIT_OPTION_WITH_TIES;

	exact = choose_exact_path(root, search, candidate, rows);
	path = diskann_create_node_path(root, search, project(root, search, candidate->path),
									exact != NULL ? project(root, search, exact) : NULL,
									Min(rows, candidate->path->rows), candidate->cost);
	path = diskann_add_upper_paths(root, search, final_rel, path, false);
	return add_limit(root, search, final_rel, path, estimates);
}

/* The outer query chooses. If it takes this path, outer_limit.c gives it a node. */
static void
offer_stream(PlannerInfo *root, DiskannSearch *search, RelOptInfo *final_rel,
			 const Candidate *candidate)
{
	Path *path = create_strict_path(root, search, final_rel, candidate);
	Cost first_searches = cost_of_first_searches(candidate);

	if (IsA(path, ProjectionPath))
		path->pathkeys = root->sort_pathkeys;
	path->startup_cost = candidate->path->startup_cost + first_searches;
	path->total_cost = candidate->path->total_cost + first_searches +
					   2 * diskann_distances_cost(search->index, path->rows);
	compat_set_disabled_nodes(path, compat_disabled_nodes(candidate->path));
	final_rel->pathlist = lappend(final_rel->pathlist, path);
	search->stream = path;
}

bool
diskann_choose_search(PlannerInfo *root, DiskannSearch *search, RelOptInfo *final_rel,
					  const FinalPathExtraData *estimates)
{
	double rows = rows_to_read(root, search, estimates);
	Candidate candidate;
	Path *path;
	ListCell *cell;

	if (!choose_candidate(root, search, rows, &candidate))
	{
		search->obstacle =
			search->why_no_scan != NULL
				? search->why_no_scan
				: "No diskann index has this operator and this column or expression, "
				  "with a predicate that the query implies.";
		return false;
	}

	foreach(cell, final_rel->pathlist)
		charge_for_distances(search, lfirst(cell), rows);
	if (search->reader == DISKANN_READ_BY_OUTER_LIMIT)
	{
		offer_stream(root, search, final_rel, &candidate);
		return false;
	}
	if (!beats_every_rival(search, &candidate, final_rel->pathlist, rows))
	{
		search->obstacle = "Another plan was estimated to be faster.";
		return false;
	}

	/* Priced for one row, a generic plan gets chosen whatever counts its custom plans saw. */
	if (estimates->count_est < 0)
		candidate.cost = cost_of_candidate(search, &candidate, 1);
	path = create_search_path(root, search, final_rel, &candidate, estimates, rows);

	/* Our sorts and aggregates are not one choice among others, so no setting is against them. */
	compat_set_disabled_nodes(path, compat_disabled_nodes(candidate.path));
	final_rel->pathlist = list_make1(path);
	final_rel->partial_pathlist = NIL;
	return true;
}
