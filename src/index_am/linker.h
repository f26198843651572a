/*
 * The linker: a background worker that links the rows in one index's backlog, and then exits.
 */
#ifndef PGDISK_LINKER_H
#define PGDISK_LINKER_H

#include "utils/relcache.h"

/* Starts one unless it is running. Never waits. False if the server has no room for it. */
extern bool diskann_wake_linker(Relation index);

extern PGDLLEXPORT void diskann_linker_main(Datum index_oid);

#endif
