/*
 * A configuration that has been read again, on its way from the supervisor, which may read the
 * files, to the control plane, which may not. It lies in a file in memory that both have open.
 */
#pragma once

#include "controlplane/config/config.h"
#include "controlplane/lists/list.h"

struct list_difference {
	struct prefix prefix;
	uint8_t list;
	uint8_t origin;
	bool is_added;
};

/* Of one list's differences. */
struct difference_counts {
	size_t all, added_addresses, added_cidrs;
};

/* Then come the policy and the differences, in the order in which they must be applied. */
struct parcel {
	char problem[2 * CONFIG_MESSAGE_BYTES]; /* if not empty, nothing else is there */
	char warnings[CONFIG_MAX_WARNINGS][CONFIG_MESSAGE_BYTES];
	unsigned warning_count;
	uint32_t log_lines_per_second;
	size_t policy_bytes;
	size_t difference_count;
	struct difference_counts by_list[LIST_COUNT];
};

static inline const struct policy *parcel_policy(const struct parcel *parcel)
{
	return (const struct policy *)(parcel + 1);
}

static inline struct list_difference parcel_difference(const struct parcel *parcel, size_t index)
{
	struct list_difference difference;

	memcpy(&difference,
	       (const char *)(parcel + 1) + parcel->policy_bytes + index * sizeof(difference),
	       sizeof(difference));
	return difference;
}

/* Both return false if the file cannot be written. The first sorts the lists of both configs. */
bool parcel_pack(int file, struct config *running, struct config *next);
bool parcel_pack_problem(int file, const char *problem);

/* NULL unless the file holds a whole parcel. Closing also empties the file. */
const struct parcel *parcel_open(int file);
void parcel_close(int file, const struct parcel *parcel);

/* Gives a config the parcel's policy, log rate and warnings. Its lists' arrays stay. */
void parcel_deliver(const struct parcel *parcel, struct config *config);
