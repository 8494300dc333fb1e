#include "controlplane/reload/parcel.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "controlplane/system.h"

/* Any order will do, so this is the quickest. */
static int compare_prefixes(const void *left, const void *right)
{
	const struct prefix *a = left, *b = right;

	for (int half = 1; half >= 0; half--)
		if (a->address.halves[half] != b->address.halves[half])
			return a->address.halves[half] < b->address.halves[half] ? -1 : 1;
	return a->length - b->length;
}

static void sort(struct prefix_array *array)
{
	size_t sorted = 1;

	while (sorted < array->count &&
	       compare_prefixes(&array->prefixes[sorted - 1], &array->prefixes[sorted]) <= 0)
		sorted++;
	if (sorted < array->count)
		qsort(array->prefixes, array->count, sizeof(struct prefix), compare_prefixes);
}

static void write_difference(FILE *out, struct parcel *parcel,
			     const struct list_difference *difference)
{
	struct difference_counts *counts = &parcel->by_list[difference->list];

	fwrite(difference, sizeof(*difference), 1, out);
	parcel->difference_count++;
	counts->all++;
	if (difference->is_added && difference->prefix.length < PREFIX_HOST_LENGTH)
		counts->added_cidrs++;
	else if (difference->is_added)
		counts->added_addresses++;
}

/* Writes `difference` for each prefix that `other` lacks. */
static void write_missing(FILE *out, struct parcel *parcel, struct prefix_array *array,
			  struct prefix_array *other, struct list_difference difference)
{
	size_t at = 0;

	sort(array);
	sort(other);
	for (size_t i = 0; i < array->count; i++) {
		const struct prefix *prefix = &array->prefixes[i];

		while (at < other->count && compare_prefixes(&other->prefixes[at], prefix) < 0)
			at++;
		if ((at < other->count && compare_prefixes(&other->prefixes[at], prefix) == 0) ||
		    (i > 0 && compare_prefixes(prefix - 1, prefix) == 0))
			continue;
		difference.prefix = *prefix;
		write_difference(out, parcel, &difference);
	}
}

static void write_list(FILE *out, struct parcel *parcel, struct config *from,
		       struct config *missing_in, enum list_id list, bool is_added)
{
	struct list_config *own = list == LIST_BLACKLIST ? &from->blacklist : &from->allowlist;
	struct list_config *other =
		list == LIST_BLACKLIST ? &missing_in->blacklist : &missing_in->allowlist;
	struct list_difference difference = {
		.list = list, .origin = ORIGIN_CONFIG, .is_added = is_added};

	write_missing(out, parcel, &own->entries, &other->entries, difference);
	difference.origin = ORIGIN_FILE;
	write_missing(out, parcel, &own->from_files, &other->from_files, difference);
}

/* In this order, an address that both configurations treat alike is so throughout. */
static void write_differences(FILE *out, struct parcel *parcel, struct config *running,
			      struct config *next)
{
	write_list(out, parcel, next, running, LIST_ALLOWLIST, true);
	write_list(out, parcel, next, running, LIST_BLACKLIST, true);
	write_list(out, parcel, running, next, LIST_BLACKLIST, false);
	write_list(out, parcel, running, next, LIST_ALLOWLIST, false);
}

static bool write_heading(int file, const struct parcel *parcel)
{
	return pwrite(file, parcel, sizeof(*parcel), 0) == sizeof(*parcel);
}

bool parcel_pack(int file, struct config *running, struct config *next)
{
	struct parcel parcel = {.warning_count = next->warning_count,
				.log_lines_per_second = next->verdict_log.lines_per_second,
				.policy_bytes = policy_bytes(next->policy)};
	FILE *out = ftruncate(file, 0) == 0 ? fdopen(dup(file), "w") : NULL;

	if (!out)
		return false;
	for (unsigned i = 0; i < next->warning_count; i++)
		snprintf(parcel.warnings[i], sizeof(parcel.warnings[i]), "%s", next->warnings[i]);
	fseek(out, sizeof(parcel), SEEK_SET);
	fwrite(next->policy, parcel.policy_bytes, 1, out);
	write_differences(out, &parcel, running, next);

	bool failed = ferror(out);
	return fclose(out) == 0 && !failed && write_heading(file, &parcel);
}

bool parcel_pack_problem(int file, const char *problem)
{
	struct parcel parcel = {0};

	snprintf(parcel.problem, sizeof(parcel.problem), "%s", problem);
	return ftruncate(file, 0) == 0 && write_heading(file, &parcel);
}

static size_t bytes_of(const struct parcel *parcel)
{
	return sizeof(*parcel) + parcel->policy_bytes +
	       parcel->difference_count * sizeof(struct list_difference);
}

const struct parcel *parcel_open(int file)
{
	struct parcel heading;
	struct stat status;

	if (pread(file, &heading, sizeof(heading), 0) != sizeof(heading) ||
	    fstat(file, &status) != 0 || (size_t)status.st_size != bytes_of(&heading))
		return NULL;

	const struct parcel *parcel = mmap(NULL, status.st_size, PROT_READ, MAP_SHARED, file, 0);
	return parcel == MAP_FAILED ? NULL : parcel;
}

void parcel_close(int file, const struct parcel *parcel)
{
	munmap((void *)parcel, bytes_of(parcel));
	(void)!ftruncate(file, 0);
}

void parcel_deliver(const struct parcel *parcel, struct config *config)
{
	config->verdict_log.lines_per_second = parcel->log_lines_per_second;
	free(config->policy);
	config->policy = memcpy(must_have(malloc(parcel->policy_bytes)), parcel_policy(parcel),
				parcel->policy_bytes);
	for (unsigned i = 0; i < config->warning_count; i++)
		free(config->warnings[i]);
	config->warning_count = parcel->warning_count;
	for (unsigned i = 0; i < config->warning_count; i++)
		config->warnings[i] = must_have(strdup(parcel->warnings[i]));
}
