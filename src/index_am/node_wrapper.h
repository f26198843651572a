/*
 * Puts a function of ours in front of a running plan node's own, with state beside it.
 */
#ifndef PGDISK_NODE_WRAPPER_H
#define PGDISK_NODE_WRAPPER_H

#include "lib/ilist.h"
#include "nodes/execnodes.h"

/* The first member of a struct that lives in the node's es_query_cxt. */
typedef struct DiskannNodeWrapper
{
	dlist_node link;
	PlanState *node;
	ExecProcNodeMtd next_row; /* the node's own function */
} DiskannNodeWrapper;

/* The wrapper stays in the list until its query ends or fails. */
extern void diskann_wrap_node(dlist_head *wrappers, DiskannNodeWrapper *wrapper, PlanState *node,
							  ExecProcNodeMtd next_row);

/* NULL if the list has none for this node. */
extern DiskannNodeWrapper *diskann_find_wrapper(dlist_head *wrappers, PlanState *node);

#endif
