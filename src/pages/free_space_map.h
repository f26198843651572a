/*
 * Growing an index's free space map, which holds only hints and so is worth no error.
 */
#ifndef PGDISK_FREE_SPACE_MAP_H
#define PGDISK_FREE_SPACE_MAP_H

#include "storage/block.h"
#include "utils/relcache.h"

/* Makes the map long enough to record the block. False if it cannot grow. No page may be locked. */
extern bool diskann_try_to_map_block(Relation index, BlockNumber block);

#endif
