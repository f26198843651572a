/* Who reads a search's rows: the query's LIMIT, an outer query's, or a streaming cursor. */
#ifndef PGDISK_READER_H
#define PGDISK_READER_H

#include "planner/search.h"

extern bool diskann_has_count(const Query *query);

extern bool diskann_has_aggregation(const Query *query);

/* The Limit evaluates its count and offset, and so does the search node. */
extern bool diskann_can_evaluate_twice(Node *expression);

/* The query that has this one in its FROM, if it has a LIMIT that may save it reading all rows. */
extern PlannerInfo *diskann_limited_outer_query(PlannerInfo *root);

extern void diskann_take_limit(DiskannSearch *search, const PlannerInfo *root);

/* Returns the obstacle if nobody stops before the last row, and otherwise NULL. */
extern const char *diskann_take_reader(DiskannSearch *search, PlannerInfo *root);

#endif
