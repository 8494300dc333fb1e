#include "budget.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/basics.h"

/* Left for the control plane, page tables and the kernel's socket buffers. */
#define RESERVE_BYTES ((size_t)64 << 20)

/* The number after `label` on the first line that starts with it. */
static bool read_number(const char *path, const char *label, size_t *number)
{
	FILE *file = fopen(path, "re");
	bool found = false;
	char line[256];

	if (!file)
		return false;
	while (!found && fgets(line, sizeof(line), file))
		found = strncmp(line, label, strlen(label)) == 0 &&
			sscanf(line + strlen(label), "%zu", number) == 1;
	fclose(file);
	return found;
}

static size_t read_kilobytes(const char *path, const char *label)
{
	size_t kilobytes;

	return read_number(path, label, &kilobytes) ? kilobytes * 1024 : SIZE_MAX;
}

/* The lowest limit on a control group and those above it. Shortens `group`. */
static size_t lowest_limit(const char *root, char *group, const char *file)
{
	size_t lowest = SIZE_MAX;

	for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
		char path[2 * PATH_MAX];
		size_t limit;

		*end = '\0';
		snprintf(path, sizeof(path), "%s%s/%s", root, group, file);
		if (read_number(path, "", &limit))
			lowest = MIN(lowest, limit);
	}
	return lowest;
}

static size_t control_group_limit(void)
{
	FILE *groups = fopen("/proc/self/cgroup", "re");
	size_t limit = SIZE_MAX;
	char line[PATH_MAX];

	if (!groups)
		return limit;
	while (fgets(line, sizeof(line), groups)) {
		char *group = strchr(line, '/');
		size_t found = SIZE_MAX;

		if (group && strncmp(line, "0::", 3) == 0)
			found = lowest_limit("/sys/fs/cgroup", group, "memory.max");
		else if (group && strstr(line, ":memory:"))
			found = lowest_limit("/sys/fs/cgroup/memory", group,
					     "memory.limit_in_bytes");
		limit = MIN(limit, found);
	}
	fclose(groups);
	return limit;
}

static size_t less(size_t bytes, size_t taken)
{
	return bytes > taken ? bytes - taken : 0;
}

size_t budget_available(void)
{
	size_t in_machine = read_kilobytes("/proc/meminfo", "MemAvailable:");
	size_t in_group =
		less(control_group_limit(), read_kilobytes("/proc/self/status", "VmRSS:"));

	return less(MIN(in_machine, in_group), RESERVE_BYTES);
}

struct budget budget_impose(void)
{
	size_t mapped = read_kilobytes("/proc/self/status", "VmData:");
	struct budget budget = {.bytes = budget_available()};

	getrlimit(RLIMIT_DATA, &budget.lifted);
	budget.bytes = MIN(budget.bytes, less(budget.lifted.rlim_cur, mapped));
	setrlimit(RLIMIT_DATA, &(struct rlimit){mapped + budget.bytes, budget.lifted.rlim_max});
	return budget;
}

void budget_lift(const struct budget *budget)
{
	setrlimit(RLIMIT_DATA, &budget->lifted);
}
