/*
 * Keys are hashed by their types' own functions, as for hash partitioning, so the server keeps the
 * hashes stable. Keys whose hashes collide share a graph, and the executor tells their rows apart.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "index_am/column.h"
#include "index_am/keys.h"

/* Both are part of the disk format. */
#define HASH_SEED UINT64CONST(0x70676469736b)
#define HASH_OF_NULL UINT64CONST(0x9e3779b97f4a7c15)

/* What the core keeps for each key of a scan. */
#define BYTES_PER_KEY 64

static Oid
column_type(Relation index, int column)
{
	return TupleDescAttr(RelationGetDescr(index), column)->atttypid;
}

static void
check_key_column(Relation index, int column)
{
	Oid type = column_type(index, column);
	TypeCacheEntry *entry =
		lookup_type_cache(type, TYPECACHE_EQ_OPR | TYPECACHE_HASH_EXTENDED_PROC);
	CoreElement element;

	if (diskann_element_of_type(getBaseType(type), &element))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("only the last column of index \"%s\" may be a vector",
					   RelationGetRelationName(index)),
				errhint("List the keys first and then one vector, as in "
						"(tenant_id, embedding vector_cosine_ops)."));
	if (!OidIsValid(entry->hash_extended_proc) ||
		!op_in_opfamily(entry->eq_opr, index->rd_opfamily[column]))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("data type %s cannot be a key of a diskann index", format_type_be(type)),
				errhint("Index an expression that gives an integer, text, uuid, boolean, date or "
						"enum, such as (metadata->>'user_id')."));
}

void
diskann_check_key_columns(Relation index)
{
	for (int column = 0; column < diskann_key_count(index); column++)
		check_key_column(index, column);
}

/* A varchar may be compared as a char, for instance, which ignores trailing spaces. */
bool
diskann_hashes_agree(Oid column_type, Oid value_type)
{
	return lookup_type_cache(column_type, TYPECACHE_HASH_OPFAMILY)->hash_opf ==
		   lookup_type_cache(value_type, TYPECACHE_HASH_OPFAMILY)->hash_opf;
}

static uint64
hash_value(Relation index, int column, Oid type, Datum value)
{
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_HASH_EXTENDED_PROC_FINFO);

	if (!OidIsValid(entry->hash_extended_proc))
		elog(ERROR, "type %s has no extended hash function", format_type_be(type));
	return DatumGetUInt64(FunctionCall2Coll(&entry->hash_extended_proc_finfo,
											index->rd_indcollation[column], value,
											UInt64GetDatum(HASH_SEED)));
}

static CoreKey
extend_key(CoreKey key, uint64 hash)
{
	return hash_combine64(key, hash) % CORE_KEY_LIMIT;
}

CoreKey
diskann_key_of_row(Relation index, const Datum *values, const bool *isnull)
{
	CoreKey key = 0;

	for (int i = 0; i < diskann_key_count(index); i++)
		key = extend_key(key, isnull[i] ? HASH_OF_NULL
										: hash_value(index, i, column_type(index, i), values[i]));
	return key;
}

/* Scans */

/* The hashes of the values that a condition allows in its column. */
typedef struct Choices
{
	uint64 *hashes; /* NULL if it allows any */
	int count;
} Choices;

static Choices
choices_of(Relation index, const ScanKeyData *condition)
{
	int column = condition->sk_attno - 1;
	int flags = condition->sk_flags;
	Datum argument = condition->sk_argument;
	bool is_null = (flags & SK_ISNULL) != 0;
	Datum *values = &argument;
	bool *nulls = &is_null;
	int count = 1;
	Choices choices = {0};

	if ((flags & SK_SEARCHNOTNULL) ||
		(!is_null && !diskann_hashes_agree(column_type(index, column), condition->sk_subtype)))
		return choices;
	if ((flags & SK_SEARCHARRAY) && !is_null)
	{
		ArrayType *array = DatumGetArrayTypeP(argument);
		int16 length;
		bool by_value;
		char alignment;

		get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &alignment);
		deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, alignment, &values, &nulls,
						  &count);
	}

	choices.hashes = palloc_array(uint64, count);
	if (flags & SK_SEARCHNULL)
		choices.hashes[choices.count++] = HASH_OF_NULL;
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!nulls[i])
			choices.hashes[choices.count++] =
				hash_value(index, column, condition->sk_subtype, values[i]);
	}
	return choices;
}

/* Any one condition on the column will do, since the executor rechecks them all. */
static Choices
fewest_choices(IndexScanDesc scan, int column)
{
	Choices fewest = {0};

	for (int i = 0; i < scan->numberOfKeys; i++)
	{
		Choices choices;

		if (scan->keyData[i].sk_attno - 1 != column)
			continue;
		choices = choices_of(scan->indexRelation, &scan->keyData[i]);
		if (choices.hashes != NULL && (fewest.hashes == NULL || choices.count < fewest.count))
			fewest = choices;
	}
	return fewest;
}

void
diskann_choose_keys(IndexScanDesc scan, CoreQuery *query)
{
	const CoreKey no_columns = 0;
	const CoreKey *keys = &no_columns;
	uint64 count = 1;

	if (diskann_key_count(scan->indexRelation) == 0)
		return;
	for (int column = 0; column < diskann_key_count(scan->indexRelation); column++)
	{
		Choices choices = fewest_choices(scan, column);
		uint64 combinations = count * choices.count;
		CoreKey *extended;

		/* Several arrays may have more combinations than memory holds. */
		if (choices.hashes == NULL || (count > 1 && choices.count > 1 &&
									   combinations > (uint64) work_mem * 1024 / BYTES_PER_KEY))
			return;
		extended = palloc_extended(combinations * sizeof(CoreKey), MCXT_ALLOC_HUGE);
		for (uint64 i = 0; i < combinations; i++)
			extended[i] = extend_key(keys[i / choices.count], choices.hashes[i % choices.count]);
		keys = extended;
		count = combinations;
	}
	query->names_keys = true;
	query->keys = keys;
	query->key_count = count;
}
