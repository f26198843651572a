/*
 * The server exports no smaller step than making all the paths of a table's indexes.
 */
#include "postgres.h"

#include "optimizer/paths.h"

#include "planner/index_paths.h"

List *
diskann_make_index_paths(PlannerInfo *root, RelOptInfo *table, List *indexes)
{
	List *own_indexes = table->indexlist;
	List *own_paths = table->pathlist;
	bool consider_parallel = table->consider_parallel;
	List *paths;

	table->indexlist = indexes;
	table->pathlist = NIL;
	table->consider_parallel = false;
	create_index_paths(root, table);
	paths = table->pathlist;
	table->indexlist = own_indexes;
	table->pathlist = own_paths;
	table->consider_parallel = consider_parallel;
	return paths;
}
