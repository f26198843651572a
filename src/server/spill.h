/*
 * The build's spill files. These are the callbacks of CoreBuildHost, and use no context.
 */
#ifndef PGDISK_SPILL_H
#define PGDISK_SPILL_H

extern int diskann_spill_create(void *context);
extern void diskann_spill_write(void *context, int file, uint64 offset, const void *data,
								size_t bytes);
extern void diskann_spill_read(void *context, int file, uint64 offset, void *data, size_t bytes);
extern void diskann_spill_remove(void *context, int file);

#endif
