#include "controlplane/config/friends.h"

#include <stdio.h>

#define REGION_BITS 16

struct prefix friend_at(const struct policy *policy, unsigned index)
{
	if (index < policy->server_count)
		return (struct prefix){policy->servers[index].address, PREFIX_HOST_LENGTH};
	return policy->proxies[index - policy->server_count];
}

char *friend_describe_overlap(const struct policy *policy, unsigned index,
			      const struct prefix *entry, char text[FRIEND_TEXT_BYTES])
{
	char entry_text[ADDRESS_TEXT_BYTES], friend_text[ADDRESS_TEXT_BYTES];
	struct prefix friend = friend_at(policy, index);

	snprintf(text, FRIEND_TEXT_BYTES,
		 "%s overlaps the %s %s, which keeps working; clients in that range are blocked "
		 "unless allowlisted",
		 prefix_format(entry, entry_text),
		 index < policy->server_count ? "backend" : "trusted proxy",
		 prefix_format(&friend, friend_text));
	return text;
}

/* Returns the first of the regions that the prefix touches. */
static unsigned regions_of(const struct prefix *prefix, unsigned *count)
{
	struct address network = address_masked(&prefix->address, prefix->length);
	unsigned base = address_is_ipv4(&network) ? PREFIX_IPV4_BASE : 0;

	*count = 1u << (REGION_BITS - MIN(prefix->length - base, REGION_BITS));
	return network.bytes[base / 8] << 8 | network.bytes[base / 8 + 1];
}

void friend_filter_init(struct friend_filter *filter, const struct policy *policy)
{
	filter->policy = policy;
	memset(filter->occupied, false, sizeof(filter->occupied));
	for (unsigned i = 0, count; i < friend_count(policy); i++) {
		struct prefix friend = friend_at(policy, i);
		unsigned first = regions_of(&friend, &count);

		memset(&filter->occupied[first], true, count);
	}
}

bool friend_find_overlap(const struct friend_filter *filter, const struct prefix *entry,
			 unsigned *index)
{
	unsigned count, first = regions_of(entry, &count);

	if (!memchr(&filter->occupied[first], true, count))
		return false;
	for (*index = 0; *index < friend_count(filter->policy); ++*index) {
		struct prefix friend = friend_at(filter->policy, *index);

		if (prefix_contains(entry, &friend.address) ||
		    prefix_contains(&friend, &entry->address))
			return true;
	}
	return false;
}
