/*
 * Validation of operator classes. One for vectors has one ordering operator, whose strategy number
 * names the metric. The one for keys has equality operators. None has a support function.
 */
#include "postgres.h"

#include "access/amvalidate.h"
#include "access/htup_details.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_type.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "index_am/callbacks.h"
#include "index_am/column.h"
#include "index_am/keys.h"

static const char *const operator_names[] = {
	[CORE_METRIC_L2] = "<->",
	[CORE_METRIC_COSINE] = "<=>",
	[CORE_METRIC_INNER_PRODUCT] = "<#>",
};

/* These return what is wrong, or NULL. */

static const char *
operator_fault(Form_pg_amop member, Oid type)
{
	if (member->amoppurpose != AMOP_ORDER ||
		!opfamily_can_sort_type(member->amopsortfamily, FLOAT8OID))
		return "Its operator must be FOR ORDER BY float_ops.";
	if (!check_amop_signature(member->amopopr, FLOAT8OID, type, type))
		return "Its operator must take two values of its type and return double precision.";
	if (member->amopstrategy < CORE_METRIC_L2 || member->amopstrategy > CORE_METRIC_INNER_PRODUCT ||
		strcmp(get_opname(member->amopopr), operator_names[member->amopstrategy]) != 0)
		return "Its operator must be <-> as strategy 1, <=> as 2, or <#> as 3.";
	return NULL;
}

static const char *
key_class_fault(Form_pg_opclass opclass)
{
	CatCList *members = SearchSysCacheList1(AMOPSTRATEGY, ObjectIdGetDatum(opclass->opcfamily));
	const char *fault = NULL;

	for (int i = 0; i < members->n_members; i++)
	{
		Form_pg_amop member = (Form_pg_amop) GETSTRUCT(&members->members[i]->tuple);

		if (member->amoppurpose != AMOP_SEARCH || member->amopstrategy != DISKANN_EQUAL_STRATEGY ||
			!op_hashjoinable(member->amopopr, member->amoplefttype))
			fault = "Its operators must be hashable equalities, as strategy 4.";
	}
	ReleaseSysCacheList(members);
	return fault;
}

static const char *
vector_class_fault(Form_pg_opclass opclass)
{
	CoreElement element;
	CatCList *members;
	const char *fault = "Its family must have exactly one operator.";

	if (!diskann_element_of_type(opclass->opcintype, &element))
		return "Its type must be vector or halfvec.";

	members = SearchSysCacheList1(AMOPSTRATEGY, ObjectIdGetDatum(opclass->opcfamily));
	if (members->n_members == 1)
		fault = operator_fault((Form_pg_amop) GETSTRUCT(&members->members[0]->tuple),
							   opclass->opcintype);
	ReleaseSysCacheList(members);
	return fault;
}

bool
diskann_validate(Oid opclass_oid)
{
	HeapTuple tuple = SearchSysCache1(CLAOID, ObjectIdGetDatum(opclass_oid));
	Form_pg_opclass opclass;
	const char *fault;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for operator class %u", opclass_oid);
	opclass = (Form_pg_opclass) GETSTRUCT(tuple);
	fault = opclass->opcintype == ANYELEMENTOID ? key_class_fault(opclass)
												: vector_class_fault(opclass);
	if (fault != NULL)
		ereport(INFO, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("operator class \"%s\" is not valid for diskann", NameStr(opclass->opcname)),
				errdetail("%s", fault));
	ReleaseSysCache(tuple);
	return fault == NULL;
}
