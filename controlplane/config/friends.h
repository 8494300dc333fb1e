/* The backends and trusted proxies of a policy, which public blacklists often cover. */
#pragma once

#include "common/policy.h"

#define FRIEND_TEXT_BYTES (2 * ADDRESS_TEXT_BYTES + 160)

static inline unsigned friend_count(const struct policy *policy)
{
	return policy->server_count + policy->proxy_count;
}

struct prefix friend_at(const struct policy *policy, unsigned index);

/* Words the warning about an entry that overlaps a friend, and returns `text`. */
char *friend_describe_overlap(const struct policy *policy, unsigned index,
			      const struct prefix *entry, char text[FRIEND_TEXT_BYTES]);

/* Spares most of a million entries the comparison with every friend. */
struct friend_filter {
	const struct policy *policy;
	bool occupied[1 << 16]; /* by the first 16 bits of either family's addresses */
};

void friend_filter_init(struct friend_filter *filter, const struct policy *policy);
/* Finds the first friend that shares an address with the entry. */
bool friend_find_overlap(const struct friend_filter *filter, const struct prefix *entry,
			 unsigned *index);
