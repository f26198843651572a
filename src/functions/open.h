/*
 * Opens an index for an SQL function.
 */
#ifndef PGDISK_OPEN_H
#define PGDISK_OPEN_H

#include "storage/lockdefs.h"
#include "utils/relcache.h"

/*
 * For SQL functions: locks the table in the given mode and returns the index, which must be a valid
 * diskann index that this session can read. The user needs SELECT on the table, and row-level
 * security must not apply to them.
 */
extern Relation diskann_open_index(Oid index_oid, LOCKMODE lock_mode, Relation *table);
extern void diskann_close_index(Relation index, Relation table, LOCKMODE lock_mode);

#endif
