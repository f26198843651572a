/*
 * A quota is so many microseconds of CPU time in each period. Control groups of version 2 give
 * both in cpu.max, and those of version 1 in a file each. A file that cannot be read sets no limit.
 */
#include "postgres.h"

#include <limits.h>

#include "storage/fd.h"

#include "server/cpu_quota.h"

/* Reads up to two numbers from the start of a file. Each is 0 if it is missing. */
static void
read_numbers(const char *folder, const char *name, long numbers[2])
{
	char path[MAXPGPATH];
	char line[64];
	FILE *file;

	numbers[0] = numbers[1] = 0;
	snprintf(path, sizeof(path), "%s/%s", folder, name);
	file = AllocateFile(path, "r");
	if (file == NULL)
		return;
	if (fgets(line, sizeof(line), file) != NULL)
	{
		char *rest;

		numbers[0] = strtol(line, &rest, 10);
		numbers[1] = strtol(rest, NULL, 10);
	}
	FreeFile(file);
}

static int
own_quota(const char *folder, bool is_version_2)
{
	long numbers[2];
	long time;
	long period;

	read_numbers(folder, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", numbers);
	time = numbers[0];
	period = numbers[1];
	if (time > 0 && !is_version_2)
	{
		read_numbers(folder, "cpu.cfs_period_us", numbers);
		period = numbers[0];
	}
	return time > 0 && period > 0 ? (int) Min((time - 1) / period + 1, INT_MAX) : INT_MAX;
}

/* Every group above binds too. A container may see its own at the top, and none below that. */
static int
least_quota(const char *mount, char *group, bool is_version_2)
{
	int least = INT_MAX;

	for (char *end = group + strlen(group); end != NULL; end = strrchr(group, '/'))
	{
		char folder[MAXPGPATH];
		int quota;

		*end = '\0';
		snprintf(folder, sizeof(folder), "%s%s%s", mount, is_version_2 ? "" : "/cpu", group);
		quota = own_quota(folder, is_version_2);
		least = Min(least, quota);
	}
	return least;
}

int
diskann_cpu_quota(const char *group_list, const char *mount)
{
	FILE *file = AllocateFile(group_list, "r");
	char line[MAXPGPATH];
	int least = INT_MAX;

	if (file == NULL)
		return least;

	/* A line is "number:controllers:group". Version 2 names no controller. */
	while (fgets(line, sizeof(line), file) != NULL)
	{
		char *rest = line;
		char *controllers;
		char *group;
		const char *name;

		strsep(&rest, ":");
		controllers = strsep(&rest, ":");
		group = strsep(&rest, "\n");
		while (group != NULL && (name = strsep(&controllers, ",")) != NULL)
		{
			if (name[0] == '\0' || strcmp(name, "cpu") == 0)
			{
				int quota = least_quota(mount, group, name[0] == '\0');

				least = Min(least, quota);
				break;
			}
		}
	}
	FreeFile(file);
	return least;
}
