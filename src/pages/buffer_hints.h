/*
 * Where this backend last saw each index page in shared buffers.
 *
 * A search touches a new page at every hop, and the shared mapping table costs a hash, a lock and
 * several cache misses each time. A hint is one array element. It is never trusted: it counts only
 * while the buffer's tag still names the page, so nothing has to invalidate it.
 *
 * Not for temporary relations.
 */
#ifndef PGDISK_BUFFER_HINTS_H
#define PGDISK_BUFFER_HINTS_H

#include "storage/buf.h"
#include "storage/block.h"
#include "utils/relcache.h"

/* Must precede the other functions. */
extern void diskann_prepare_hints(void);

extern void diskann_set_hint(Relation index, BlockNumber block, Buffer buffer);

/* The hinted buffer's page, whatever it holds now, or NULL. */
extern const uint8 *diskann_hinted_address(Relation index, BlockNumber block);

/* Whether the hinted buffer held the page a moment ago. */
extern bool diskann_hint_holds(Relation index, BlockNumber block);

/* Asks the shared mapping table, and sets the hint if the page is there. */
extern bool diskann_refresh_hint(Relation index, BlockNumber block);

/* Pins the page by its hint. InvalidBuffer means that it must be read in the ordinary way. */
extern Buffer diskann_pin_hinted(Relation index, BlockNumber block);

#endif
