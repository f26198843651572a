/*
 * Plans that tell a scan which rows can pass, so that it may rank just those by their codes.
 */
#ifndef PGDISK_FILTER_PATHS_H
#define PGDISK_FILTER_PATHS_H

#include "planner/search.h"

/* `clauses` are the conditions that a scan of the index has to apply, beside its keys. */
extern void diskann_add_table_filter(PlannerInfo *root, DiskannSearch *search, IndexOptInfo *index,
									 List *key_clauses, List *clauses);

/* `join` gives the rows of all the query's tables. It replaces the table's filter if it is better.
 */
extern void diskann_add_join_filter(PlannerInfo *root, DiskannSearch *search, Path *join);

/* The filter of a table that has a search scan, or NULL. */
extern DiskannFilterPath *diskann_filter_of(const DiskannSearch *search, const RelOptInfo *table);

/* Of a BitmapAnd or BitmapOr. */
extern List *diskann_bitmap_inputs(const Path *bitmap);

/* Of reading the filter, and ranking its rows. */
extern Cost diskann_filter_cost(const DiskannSearch *search, const DiskannFilterPath *filter);

#endif
