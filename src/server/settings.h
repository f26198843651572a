/*
 * The diskann.* settings.
 */
#ifndef PGDISK_SETTINGS_H
#define PGDISK_SETTINGS_H

typedef enum DiskannIterativeSearch
{
	DISKANN_ITERATIVE_RELAXED,
	DISKANN_ITERATIVE_STRICT,
	DISKANN_ITERATIVE_OFF
} DiskannIterativeSearch;

typedef enum DiskannIoMethod
{
	DISKANN_IO_AUTO,
	DISKANN_IO_AIO,
	DISKANN_IO_URING,
	DISKANN_IO_FADVISE
} DiskannIoMethod;

#define DISKANN_MIN_TARGET_RECALL 0.5
#define DISKANN_MIN_L_VALUE_IS 10
#define DISKANN_MAX_L_VALUE_IS 10000

extern int diskann_l_value_is; /* 0: by the target */
extern double diskann_target_recall;
extern int diskann_beam_width;
extern int diskann_iterative_search; /* a DiskannIterativeSearch */
extern int diskann_io_method;        /* a DiskannIoMethod */
extern bool diskann_defer_linking;
extern bool diskann_stream_cursors;
extern bool diskann_explain_unused_index;

/* Whether the settings ask for exact results. A fixed pool takes precedence over the target. */
static inline bool
diskann_wants_exact_results(void)
{
	return diskann_l_value_is == 0 && diskann_target_recall >= 1;
}

/* As CoreQuery takes it: 0 if no search would follow the target. */
static inline double
diskann_search_target(void)
{
	return diskann_l_value_is == 0 && diskann_target_recall < 1 ? diskann_target_recall : 0;
}

extern void diskann_define_settings(void);

#endif
