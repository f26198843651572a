/*
 * A filter is parsed on its own, and never pasted into a statement. It is the caller's code, so the
 * queries that hold it run as the caller, and can do only what the caller's own SELECT could.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "parser/parse_collate.h"
#include "parser/parser.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "functions/recall_filter.h"

/* An error's position is in the filter, not in the statement that the client sent. */
static void
point_into_filter(void *text)
{
	int position = geterrposition();

	if (position <= 0)
		return;
	errposition(0);
	internalerrposition(position);
	internalerrquery(text);
}

/* The grammar of this mode is that of a SELECT without its first word. */
static Node *
parse_one_expression(const char *text)
{
	Node *statement = linitial_node(RawStmt, raw_parser(text, RAW_PARSE_PLPGSQL_EXPR))->stmt;
	SelectStmt *bare = makeNode(SelectStmt);

	bare->targetList = castNode(SelectStmt, statement)->targetList;
	if (!equal(statement, bare) || list_length(bare->targetList) != 1 ||
		linitial_node(ResTarget, bare->targetList)->name != NULL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("filter must be a single condition"),
				errhint("Write it as it would follow WHERE."));
	return linitial_node(ResTarget, bare->targetList)->val;
}

Node *
diskann_parse_filter(ParseState *parse, const char *text)
{
	ErrorContextCallback context = {
		.previous = error_context_stack,
		.callback = point_into_filter,
		.arg = unconstify(char *, text),
	};
	Node *condition;

	error_context_stack = &context;
	parse->p_sourcetext = text;
	condition = transformWhereClause(parse, parse_one_expression(text), EXPR_KIND_WHERE, "WHERE");
	assign_expr_collations(parse, condition);
	error_context_stack = context.previous;

	if (contain_volatile_functions(condition))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("filter must not call a volatile function"),
				errdetail("The exact search and the index's must be of the same rows."));
	return condition;
}

/* Whoever has all of the current user's rights gains nothing by running code as that user. */
static bool
is_untrusted_function(Oid function, void *context)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	owner = ((Form_pg_proc) GETSTRUCT(tuple))->proowner;
	ReleaseSysCache(tuple);
	return !has_privs_of_role(owner, GetUserId());
}

/* A domain's constraints may call any function. */
static bool
has_untrusted_code(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return IsA(node, CoerceToDomain) ||
		   check_functions_in_node(node, is_untrusted_function, context) ||
		   expression_tree_walker(node, has_untrusted_code, context);
}

/* As stored: the relation's cache has evaluated and inlined what it could. */
static bool
is_untrusted_column(Relation index, AttrNumber column)
{
	bool is_null;
	Datum stored = SysCacheGetAttr(INDEXRELID, index->rd_indextuple, column, &is_null);

	return !is_null && has_untrusted_code(stringToNode(TextDatumGetCString(stored)), NULL);
}

void
diskann_check_expressions_are_trusted(Relation index)
{
	if (has_privs_of_role(index->rd_rel->relowner, GetUserId()))
		return;
	if (is_untrusted_column(index, Anum_pg_index_indexprs) ||
		is_untrusted_column(index, Anum_pg_index_indpred))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot measure index \"%s\" under a filter as the current user",
					   RelationGetRelationName(index)),
				errdetail("The index's expressions would run another role's code with this user's "
						  "privileges."),
				errhint("Call the function as the table's owner."));
}
