/*
 * The condition that a user gives diskann_recall as text.
 */
#ifndef PGDISK_RECALL_FILTER_H
#define PGDISK_RECALL_FILTER_H

#include "parser/parse_node.h"
#include "utils/relcache.h"

/* Raises an error unless the text is one stable, boolean expression on the tables of `parse`. */
extern Node *diskann_parse_filter(ParseState *parse, const char *text);

/* Raises an error if the index's expressions could misuse the rights of the current user. */
extern void diskann_check_expressions_are_trusted(Relation index);

#endif
