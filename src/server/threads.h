/*
 * How many threads a build or a merge may use.
 */
#ifndef PGDISK_THREADS_H
#define PGDISK_THREADS_H

#include "utils/relcache.h"

/* For work on an index of this table. It counts the backend's own, so it is at least 1. */
extern int diskann_thread_count(Relation table);

#endif
