/*
 * Changes to pages, and their WAL.
 *
 * A page is the server's header followed by the core's bytes, with no line pointers and no special
 * space. WAL leaves out what lies between pd_lower and pd_upper and takes it for zeros, so pd_upper
 * stays at the page's end and pd_lower covers every byte that was ever other than zero. A page of
 * all zeros, as extension leaves it, is an empty page.
 */
#ifndef PGDISK_PAGE_WRITE_H
#define PGDISK_PAGE_WRITE_H

#include "storage/bufpage.h"
#include "utils/relcache.h"

#include "types/core_host.h"

/* Makes a page of what the core built. */
extern void diskann_format_page(Page page, const uint8 *bytes);

/* CorePages.write. The handles are buffers. */
extern void diskann_write_pages(Relation index, const CoreWrite *writes, int count);

#endif
