/*
 * What the planner tells the search node. docs/planner.md explains the whole.
 */
#ifndef PGDISK_SEARCH_PLAN_H
#define PGDISK_SEARCH_PLAN_H

#include "nodes/extensible.h"
#include "nodes/plannodes.h"
#include "varatt.h"

#include "api/core.h"

#define DISKANN_NODE_NAME "DiskANN Search"

typedef enum DiskannSearchMode
{
	/* Collects the rows wanted, sorts them and returns them. */
	DISKANN_COLLECT,
	/* The same, with further batches for as long as row locks above it skip rows. */
	DISKANN_COLLECT_FOR_LOCKS,
	/* The same for a cursor, which has no limit. A row that comes too late is an error. */
	DISKANN_STREAM,
	/* Lies above a Limit whose input must arrive sorted, and holds its rows back. */
	DISKANN_HOLD_BACK
} DiskannSearchMode;

/* Holds no pointer, so that it can lie in a plan as bytes. */
typedef struct DiskannSearchOptions
{
	DiskannSearchMode mode;
	CoreMetric metric;
	bool with_ties;     /* rows that tie with the last one wanted are needed too */
	bool feeds_limit;   /* only a plain Limit reads the rows, so no others are */
	bool nulls_first;   /* rows whose distance is NULL come before all others */
	bool nans_first;    /* those whose distance is NaN come before the numbers */
	bool may_hide_rows; /* a policy does, from an index expression */
	int joins_above;    /* the join that supplies the query vector; -1 if none does */
	double row_budget;  /* rows that the scans may read before the exact plan takes over, or 0 */
} DiskannSearchOptions;

typedef enum DiskannFilterSource
{
	DISKANN_FROM_INDEX,  /* a lone bitmap index scan, whose index can give its TIDs one by one */
	DISKANN_FROM_BITMAP, /* any tree of bitmap index scans */
	DISKANN_FROM_ROWS    /* a plan whose one column is the table's ctid */
} DiskannFilterSource;

/* The planner's estimates for a plan that tells which rows of one table can pass. */
typedef struct DiskannFilterOptions
{
	DiskannFilterSource source;
	Index table;         /* its number in the query, counted from the node's first table */
	bool is_incremental; /* it can be abandoned part-way at little loss */
	bool is_trusted;
	double rows;
	double start_time;
	double row_time;
} DiskannFilterOptions;

/*
 * The node's outer plan is the search. The other plans lie in custom_plans, in this order.
 *
 * The first is a Result that is never run. Its target list holds our own expressions: in
 * custom_exprs, the planner would replace any that equals a column of the search by that column.
 */
enum
{
	DISKANN_EXPRESSIONS_PLAN,
	DISKANN_FIRST_FILTER_PLAN /* one for each of DISKANN_FILTERS, and then the exact plan, if any */
};

/* That target list: these, and then the operand of each step of each formula. */
enum
{
	DISKANN_COUNT_EXPRESSION,
	DISKANN_OFFSET_EXPRESSION,
	DISKANN_FIRST_OPERAND
};

/* The members of custom_private */
enum
{
	DISKANN_OPTIONS,       /* a Const with the bytes of a DiskannSearchOptions */
	DISKANN_SORT,          /* a Sort with no input, for its keys; NULL under DISKANN_HOLD_BACK */
	DISKANN_GROUP_CLAUSES, /* SortGroupClauses, if the count is one of groups and not of rows */
	DISKANN_ORDERS,  /* formulas that must rise with the distance, each a list of step kinds */
	DISKANN_CUTOFFS, /* formulas that are conditions on every row */
	DISKANN_FILTERS, /* Consts with the bytes of a DiskannFilterOptions */
	DISKANN_FILTER_INDEXES /* the OIDs of the indexes that they read, for EXPLAIN */
};

extern const CustomScanMethods diskann_search_methods;

static inline const void *
diskann_bytes_of(const Const *constant)
{
	return VARDATA(DatumGetPointer(constant->constvalue));
}

/* How a kind of plan node treats the order of its rows. Each promises more than the one before. */
typedef enum DiskannRowFlow
{
	/* May read its whole input before it returns a row. */
	DISKANN_FLOW_BLOCKS,
	/* Streams, but a row that is out of order may change other rows. */
	DISKANN_FLOW_NEEDS_ORDER,
	/* Nearly sorted input gives nearly sorted output, with the same rows. */
	DISKANN_FLOW_TOLERANT,
	/* Also has one input, and is done with each row before it asks for the next. */
	DISKANN_FLOW_ROW_BY_ROW
} DiskannRowFlow;

/* For a join, this describes the outer side. */
static inline DiskannRowFlow
diskann_row_flow(NodeTag plan_type)
{
	switch (plan_type)
	{
		case T_NestLoop:
		case T_ProjectSet:
		case T_Result:
		case T_SubqueryScan:
			return DISKANN_FLOW_ROW_BY_ROW;
		case T_Append:
		case T_MergeAppend:
			return DISKANN_FLOW_TOLERANT;
		case T_CustomScan:
		case T_HashJoin:
		case T_IncrementalSort:
		case T_MergeJoin:
		case T_Unique:
		case T_WindowAgg:
			return DISKANN_FLOW_NEEDS_ORDER;
		default:
			return DISKANN_FLOW_BLOCKS;
	}
}

#endif
