/*
 * What the catalogs say about the vector column, and the layout of its values.
 */
#ifndef PGDISK_COLUMN_H
#define PGDISK_COLUMN_H

#include "utils/relcache.h"

#include "api/core.h"

typedef struct DiskannColumn
{
	CoreMetric metric; /* also the strategy number of the ordering operator */
	CoreElement element;
	int dimensions;
	Oid ordering_operator;
} DiskannColumn;

extern DiskannColumn diskann_index_column(Relation index);
extern bool diskann_element_of_type(Oid type, CoreElement *element);

/* The elements of a detoasted vector, which need not be aligned. Checks their number. */
extern const void *diskann_row_elements(Relation index, const DiskannColumn *column,
										const struct varlena *vector);
extern const void *diskann_query_elements(Relation index, const DiskannColumn *column,
										  const struct varlena *vector);

#endif
