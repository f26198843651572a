/*
 * The vector column: its metric, type and dimension, and the layout of pgvector's values.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "varatt.h"

#include "index_am/column.h"
#include "index_am/keys.h"
#include "pages/pages.h"

/* In both types, an int16 dimension and two unused bytes precede the elements. */
#define ELEMENTS_OFFSET 4

/* By name, since pgvector may be in any schema. Only superusers define operator classes. */
bool
diskann_element_of_type(Oid type, CoreElement *element)
{
	HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
	Name name;
	bool known = true;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for type %u", type);
	name = &((Form_pg_type) GETSTRUCT(tuple))->typname;
	if (namestrcmp(name, "vector") == 0)
		*element = CORE_ELEMENT_FLOAT32;
	else if (namestrcmp(name, "halfvec") == 0)
		*element = CORE_ELEMENT_FLOAT16;
	else
		known = false;
	ReleaseSysCache(tuple);
	return known;
}

static const char *
type_name(CoreElement element)
{
	return element == CORE_ELEMENT_FLOAT32 ? "vector" : "halfvec";
}

/* ALTER COLUMN ... TYPE can take the declared dimension away, and keep the index as it is. */
static int
dimensions_of(Relation index, CoreElement element)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(index), diskann_key_count(index));
	int32 dimensions = attribute->atttypmod;

	(void) getBaseTypeAndTypmod(attribute->atttypid, &dimensions);
	if (dimensions >= 1 && dimensions <= CORE_MAX_DIMENSIONS)
		return dimensions;
	if (!RELKIND_HAS_STORAGE(index->rd_rel->relkind) || RelationGetNumberOfBlocks(index) == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the column of index \"%s\" has no declared dimension",
					   RelationGetRelationName(index)),
				errhint("Declare the column with a dimension, as in %s(768), or index a cast to "
						"such a type.",
						type_name(element)));
	return diskann_read_summary(index).dimensions;
}

static DiskannColumn
look_up_column(Relation index)
{
	int position = diskann_key_count(index);
	Oid type = index->rd_opcintype[position];
	DiskannColumn column = {0};

	diskann_check_key_columns(index);
	if (type == ANYELEMENTOID)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("the last column of index \"%s\" has no operator class for vectors",
					   RelationGetRelationName(index)),
				errhint("End the list with a vector or halfvec and its operator class, as in "
						"(embedding vector_cosine_ops)."));
	for (int metric = CORE_METRIC_L2;
		 metric <= CORE_METRIC_INNER_PRODUCT && !OidIsValid(column.ordering_operator); metric++)
	{
		column.metric = metric;
		column.ordering_operator =
			get_opfamily_member(index->rd_opfamily[position], type, type, metric);
	}
	if (!OidIsValid(column.ordering_operator) || !diskann_element_of_type(type, &column.element))
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("the operator class of index \"%s\" is not valid for diskann",
					   RelationGetRelationName(index)),
				errhint("Use one of pgdisk's operator classes, such as vector_cosine_ops."));
	column.dimensions = dimensions_of(index, column.element);
	return column;
}

/* Returns a copy, because an invalidation frees rd_amcache. */
DiskannColumn
diskann_index_column(Relation index)
{
	if (index->rd_amcache == NULL)
	{
		DiskannColumn column = look_up_column(index);

		index->rd_amcache = MemoryContextAlloc(index->rd_indexcxt, sizeof(column));
		memcpy(index->rd_amcache, &column, sizeof(column));
	}
	return *(DiskannColumn *) index->rd_amcache;
}

/* Counts by the value's size, not its dimension field: that is how far the core may read. */
static const void *
checked_elements(Relation index, const DiskannColumn *column, const struct varlena *vector,
				 const char *hint)
{
	int element_bytes = column->element == CORE_ELEMENT_FLOAT32 ? 4 : 2;
	int dimensions = ((int) VARSIZE_ANY_EXHDR(vector) - ELEMENTS_OFFSET) / element_bytes;

	if (dimensions != column->dimensions)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("different %s dimensions %d and %d", type_name(column->element),
					   column->dimensions, dimensions),
				errdetail("Index \"%s\" holds vectors of %d dimensions.",
						  RelationGetRelationName(index), column->dimensions),
				errhint("%s", hint));
	return VARDATA_ANY(vector) + ELEMENTS_OFFSET;
}

const void *
diskann_row_elements(Relation index, const DiskannColumn *column, const struct varlena *vector)
{
	return checked_elements(index, column, vector,
							"Keep rows of other dimensions out of the index with a WHERE clause.");
}

const void *
diskann_query_elements(Relation index, const DiskannColumn *column, const struct varlena *vector)
{
	return checked_elements(index, column, vector,
							"Make the query vector with the same model as the stored ones.");
}
