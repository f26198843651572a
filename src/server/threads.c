/*
 * Our threads take no worker slots, but each setting that limits workers limits them too.
 */
#include "postgres.h"

#include <sched.h>
#include <unistd.h>

#include "miscadmin.h"
#include "utils/rel.h"

#include "server/cpu_quota.h"
#include "server/threads.h"

static int
usable_processors(void)
{
	cpu_set_t allowed;

	/* It fails on a machine with more processors than the set has room for. */
	if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
		return (int) Max(1, sysconf(_SC_NPROCESSORS_ONLN));
	return CPU_COUNT(&allowed);
}

int
diskann_thread_count(Relation table)
{
	int workers = Min(max_parallel_maintenance_workers, max_parallel_workers);
	int table_workers = RelationGetParallelWorkers(table, -1);
	int processors;
	int quota;

	if (table_workers >= 0)
		workers = Min(workers, table_workers);
	if (workers == 0)
		return 1;

	processors = usable_processors();
	quota = diskann_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup");
	return Min(1 + workers, Min(processors, quota));
}
