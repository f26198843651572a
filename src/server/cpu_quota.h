/*
 * The limit that Linux control groups, and so containers, put on a process's CPU time.
 */
#ifndef PGDISK_CPU_QUOTA_H
#define PGDISK_CPU_QUOTA_H

/*
 * In processors, rounded up; INT_MAX if there is none. `group_list` is the file that names the
 * process's groups, and `mount` the folder in which they appear.
 */
extern int diskann_cpu_quota(const char *group_list, const char *mount);

#endif
