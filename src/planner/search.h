/*
 * What the planner's hooks know of one query level that may be a search.
 *
 * It is filled in three steps: shape.c reads the query, scan_paths.c and filter_paths.c follow the
 * planning of its tables and joins, and search_path.c builds the finished path.
 */
#ifndef PGDISK_SEARCH_H
#define PGDISK_SEARCH_H

#include "nodes/pathnodes.h"

#include "planner/monotone.h"
#include "search_node/plan.h"

/* Rows taken to be read under LIMIT $1. */
#define DISKANN_LIKELY_LIMIT 10

/* Who decides how many rows are read. */
typedef enum DiskannReader
{
	DISKANN_READ_BY_LIMIT,       /* `count` */
	DISKANN_READ_BY_OUTER_LIMIT, /* the outer query, whose own search node will steer the scans */
	DISKANN_READ_BY_CURSOR
} DiskannReader;

/* A plan that tells which rows of one table can pass. */
typedef struct DiskannFilterPath
{
	RelOptInfo *table;
	Path *path;
	DiskannFilterOptions options;
} DiskannFilterPath;

typedef struct DiskannSearch
{
	/* Why no search can serve, for the user; NULL while one still may. */
	const char *obstacle;
	RelOptInfo *node_rel; /* the parent of the node's path */

	/* From the query */
	Expr *distance;      /* the operator's call, or a column of a UNION ALL that stands for one */
	bool is_plain_order; /* by the distance itself, ascending, NULLs last */
	DiskannSearchOptions options;
	DiskannReader reader;
	Node *count;
	Node *offset;
	List *orders;    /* DiskannFormulas that must rise with the distance */
	List *node_keys; /* the pathkeys by which the node sorts */
	List *group_clauses;
	Expr *group_key; /* the value that is least, or greatest, in each group's best row */

	/*
	 * The order of the scans. The pathkey is a private copy, which the server takes for an order
	 * that nobody asked for. It therefore never plans an approximate scan by itself.
	 */
	List *scan_keys;

	/* From the tables and joins */
	Oid access_method;
	const char *why_no_scan;   /* the obstacle, should no path turn out to serve */
	IndexOptInfo *index;       /* one of those that can serve */
	RelOptInfo *table;         /* the base relation that it belongs to, or is a partition of */
	RelOptInfo *vector_source; /* the relation of one row that has the query vector or its key */
	List *cutoffs;             /* DiskannFormulas */
	List *filters;             /* DiskannFilterPaths */
	bool names_keys;           /* some scan selects its graphs by key */
	bool lacks_filter;         /* some condition or join rejects rows, and has no such path */
	double
		doubtful_rows; /* those that may pass, if the estimates that are mere guesses are wrong */
	bool joins_have_ctid;   /* of `table` */
	RelOptInfo *joined_rel; /* of all the tables */
	List *ordered_paths;    /* its paths that stream from search scans */
	bool has_exact_path;    /* its cheapest path is fit to be the exact plan */

	Path *stream; /* what this level offers under DISKANN_READ_BY_OUTER_LIMIT */
} DiskannSearch;

/* NULL if the query level has none. */
extern DiskannSearch *diskann_search_of(const PlannerInfo *root);
extern DiskannSearch *diskann_create_search(PlannerInfo *root);

/* Whether the rows below the search node could be computed twice without anyone noticing. */
extern bool diskann_is_repeatable(PlannerInfo *root, List *columns);

/* Whether two of the level's join paths may both be made into plans. */
extern bool diskann_can_plan_twice(const PlannerInfo *root);

#endif
