/*
 * Sorts pairs of integers by their first, within a memory budget.
 */
#ifndef PGDISK_SORTER_H
#define PGDISK_SORTER_H

typedef struct DiskannSorter DiskannSorter;

/* Lives in the current memory context. */
extern DiskannSorter *diskann_sorter_create(int kilobytes);
extern void diskann_sorter_put(DiskannSorter *sorter, int64 key, uint64 value);
extern void diskann_sorter_finish(DiskannSorter *sorter);
extern bool diskann_sorter_next(DiskannSorter *sorter, int64 *key, uint64 *value);

/* Empties the sorter for reuse. */
extern void diskann_sorter_reset(DiskannSorter *sorter);

/* Removes its files. The rest goes with its memory context. */
extern void diskann_sorter_end(DiskannSorter *sorter);

#endif
