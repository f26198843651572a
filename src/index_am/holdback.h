/*
 * Makes a Limit node keep its rows to itself until they are known to be complete.
 */
#ifndef PGDISK_HOLDBACK_H
#define PGDISK_HOLDBACK_H

#include "nodes/execnodes.h"

/* Called after each run of the Limit's input. True discards that run's rows and starts another. */
typedef bool (*DiskannRerunTest)(LimitState *limit);

/* Does nothing if the node holds back its rows already. */
extern void diskann_hold_back(LimitState *limit, DiskannRerunTest needs_rerun);

#endif
