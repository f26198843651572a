/*
 * A background worker that links the rows in one index's backlog, and then exits.
 */
#ifndef PGDISK_BACKLOG_WORKER_H
#define PGDISK_BACKLOG_WORKER_H

#include "utils/relcache.h"

/* Starts one unless it is running. Never waits. False if the server has no room for it. */
extern bool diskann_wake_backlog_worker(Relation index);

extern PGDLLEXPORT void diskann_backlog_worker_main(Datum index_oid);

#endif
