/*
 * Key columns: those before the vector. The core knows a row's key only as a hash of their values.
 */
#ifndef PGDISK_KEYS_H
#define PGDISK_KEYS_H

#include "access/genam.h"
#include "utils/rel.h"

#include "api/core.h"

/* The strategy number of equality. The metrics have those below it. */
#define DISKANN_EQUAL_STRATEGY (CORE_METRIC_INNER_PRODUCT + 1)

/* Also the position of the vector among the index's columns. */
static inline int
diskann_key_count(Relation index)
{
	return IndexRelationGetNumberOfKeyAttributes(index) - 1;
}

/* Raises an error unless each column before the last can be a key. */
extern void diskann_check_key_columns(Relation index);

/* Whether values of the two types have one hash whenever they are equal. */
extern bool diskann_hashes_agree(Oid column_type, Oid value_type);

/* 0 if the index has no key columns. */
extern CoreKey diskann_key_of_row(Relation index, const Datum *values, const bool *isnull);

/*
 * Tells the query which keys the scan's conditions allow, if they name a value for every key
 * column. It allocates in the current memory context.
 */
extern void diskann_choose_keys(IndexScanDesc scan, CoreQuery *query);

#endif
