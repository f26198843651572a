/*
 * The conditions by which a scan selects the graphs of an index's keys.
 */
#ifndef PGDISK_KEY_CLAUSES_H
#define PGDISK_KEY_CLAUSES_H

#include "nodes/pathnodes.h"

/* The vector's position among the index's columns. */
static inline int
diskann_vector_position(const IndexOptInfo *index)
{
	return index->nkeycolumns - 1;
}

/* IndexClauses that name values for all key columns, or else NIL. They may refer to `outer`. */
extern List *diskann_find_key_clauses(PlannerInfo *root, IndexOptInfo *index, Relids outer);

/* The same, from those of a path. */
extern List *diskann_key_clauses_of(const IndexPath *path);

/* The rows that a scan with such clauses has to choose from. */
extern double diskann_rows_of_keys(PlannerInfo *root, const IndexOptInfo *index, List *key_clauses);

#endif
