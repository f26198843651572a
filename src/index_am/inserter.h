/*
 * Inserters: one for each statement and index that it writes to.
 *
 * An inserter holds rows back, to store them together. Only its own transaction could see those, so
 * they are stored before the statement ends, and before this backend next reads the index.
 */
#ifndef PGDISK_INSERTER_H
#define PGDISK_INSERTER_H

#include "nodes/execnodes.h"
#include "utils/relcache.h"

#include "types/core_types.h"

typedef struct DiskannInserter DiskannInserter;

extern DiskannInserter *diskann_inserter_of(Relation index, IndexInfo *index_info);

/* `is_speculative` says that the row may turn out to conflict, and then be dead at once. */
extern void diskann_inserter_add(DiskannInserter *inserter, Relation index, CoreRow row,
								 CoreKey key, const void *elements, CoreArrival arrival,
								 bool is_speculative);

/* For a reader of the index. */
extern void diskann_store_held_rows(Relation index);

/* For a build, which finds those rows in the table, if they are still there. */
extern void diskann_drop_held_rows(Relation index);

/* For VACUUM, before it looks for dead rows in the index. */
extern void diskann_wait_for_speculative_rows(Relation index);

extern void diskann_install_inserter_hooks(void);

#endif
