/*
 * How each kind of plan node treats the order of the rows that it reads. The planner and the
 * executor must agree on this, so both ask here.
 */
#ifndef PGDISK_ROW_FLOW_H
#define PGDISK_ROW_FLOW_H

#include "nodes/nodes.h"

/* Each value promises more than the one before. */
typedef enum DiskannRowFlow
{
	/* May read its whole input before it returns a row. */
	DISKANN_FLOW_BLOCKS,
	/* Streams, but a row that is missing or out of order changes other rows. */
	DISKANN_FLOW_NEEDS_ORDER,
	/* Nearly sorted input gives nearly sorted output, with the same rows. */
	DISKANN_FLOW_TOLERANT,
	/* Also has one input, and is done with each row before it asks for the next. */
	DISKANN_FLOW_ROW_BY_ROW
} DiskannRowFlow;

/* For a join, this describes the outer side. The inner side always counts as blocked. */
static inline DiskannRowFlow
diskann_row_flow(NodeTag plan_type)
{
	switch (plan_type)
	{
		case T_LockRows:
		case T_NestLoop:
		case T_ProjectSet:
		case T_Result:
		case T_SubqueryScan:
			return DISKANN_FLOW_ROW_BY_ROW;
		case T_Append:
		case T_IncrementalSort:
		case T_Material:
		case T_MergeAppend:
			return DISKANN_FLOW_TOLERANT;
		case T_Group:
		case T_HashJoin:
		case T_MergeJoin:
		case T_Unique:
		case T_WindowAgg:
			return DISKANN_FLOW_NEEDS_ORDER;
		default:
			return DISKANN_FLOW_BLOCKS;
	}
}

#endif
