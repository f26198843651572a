/*
 * Decides whether a query needs only its nearest rows, and how many.
 */
#ifndef PGDISK_SHAPE_H
#define PGDISK_SHAPE_H

#include "planner/search.h"

/*
 * The query level's search, made at the first call, which must follow the making of its pathkeys.
 * NULL if the query orders nothing by a distance. `access_method` is diskann's OID.
 */
extern DiskannSearch *diskann_recognize_search(PlannerInfo *root, Oid access_method);

#endif
