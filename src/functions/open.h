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

/* The steps of diskann_open_index, for a function that takes fewer locks. */

extern Oid diskann_table_of_index(Oid index_oid);

/* An index describes every row, so the user must be able to read them all. */
extern bool diskann_may_read_table(Oid table_oid);
extern void diskann_check_may_read_table(Oid table_oid);

/* That it is ours, and not partitioned. */
extern void diskann_check_kind_of_index(Oid index_oid);

/* False if it is not valid, or its pages are out of this backend's reach. */
extern bool diskann_can_read_index(Relation index);
extern void diskann_check_can_read_index(Relation index);

#endif
