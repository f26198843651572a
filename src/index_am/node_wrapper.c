/*
 * A plan node has no room for an extension's state, so wrappers are kept in lists.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "index_am/node_wrapper.h"
#include "pages/guard.h"

static void
forget_wrapper(void *wrapper)
{
	dlist_delete(&((DiskannNodeWrapper *) wrapper)->link);
}

void
diskann_wrap_node(dlist_head *wrappers, DiskannNodeWrapper *wrapper, PlanState *node,
				  ExecProcNodeMtd next_row)
{
	wrapper->node = node;
	wrapper->next_row = node->ExecProcNodeReal;
	diskann_free_with_context(node->state->es_query_cxt, forget_wrapper, wrapper);
	dlist_push_head(wrappers, &wrapper->link);
	ExecSetExecProcNode(node, next_row);
}

DiskannNodeWrapper *
diskann_find_wrapper(dlist_head *wrappers, PlanState *node)
{
	dlist_iter iter;

	dlist_foreach(iter, wrappers)
	{
		DiskannNodeWrapper *wrapper = dlist_container(DiskannNodeWrapper, link, iter.cur);

		if (wrapper->node == node)
		{
			/* The same node is likely to be asked for the next row too. */
			dlist_move_head(wrappers, iter.cur);
			return wrapper;
		}
	}
	return NULL;
}
