/*
 * The boundary with the core: errors in both directions, and who frees the core's objects.
 */
#ifndef PGDISK_GUARD_H
#define PGDISK_GUARD_H

#include "storage/itemptr.h"
#include "utils/relcache.h"

#include "api/core.h"

/* The CoreGuard of every host struct. */
extern bool diskann_guard(void (*call)(void *argument), void *argument);

/* Takes the result of every call into the core: finishes its reads, or raises its error. */
extern void diskann_check_core(Relation index, bool succeeded);

extern void diskann_report_damage(Relation index, const char *damage) pg_attribute_cold;

/* Calls free_object(object) when the context goes, as it does on an error too. */
extern void diskann_free_with_context(MemoryContext context, void (*free_object)(void *object),
									  void *object);

/* For a row that comes from the index. The server asserts that a TID is valid, so we check. */
extern ItemPointerData diskann_checked_tid(Relation index, CoreRow row);

#endif
