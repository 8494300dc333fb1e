#include "controlplane/lists/overlaps.h"

#include "controlplane/config/friends.h"

#define MOST_NAMED 5

void overlaps_add_warnings(const struct list *blacklist, const struct policy *policy,
			   json_t *warnings)
{
	char text[FRIEND_TEXT_BYTES];

	for (unsigned i = 0, named = 0; i < friend_count(policy) && named < MOST_NAMED; i++) {
		struct prefix friend = friend_at(policy, i);
		const struct entry *cover = list_find_cover(blacklist, &friend);

		if (!cover || entry_has(cover, ORIGIN_CONFIG) || entry_has(cover, ORIGIN_FILE))
			continue;

		struct prefix entry = key_prefix(entry_key(cover));
		json_array_append_new(
			warnings, json_sprintf("the blacklist's %s",
					       friend_describe_overlap(policy, i, &entry, text)));
		named++;
	}
}
