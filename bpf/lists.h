/* Searches the lists while the dataplane edits them. dataplane/xdp/kernel_lists.c is the writer. */
#pragma once

#include "bpf/maps.h"

/* Far more than a set at its capacity needs. */
#define MOST_LINES_SEARCHED 32

enum finding {
	ABSENT,
	PRESENT,
	UNSURE,
};

enum standing {
	STANDING_CLEAR,
	STANDING_BLOCKED,
	STANDING_OPEN, /* the engine decides */
};

int table_find(uint32_t first_line, uint32_t line_count, uint64_t key);
int list_find(uint32_t list, uint64_t high, uint64_t low);

/* The twin of key_set_contains. */
VERIFIED_ALONE int table_find(uint32_t first_line, uint32_t line_count, uint64_t key)
{
	uint32_t index = (key >> 32) * line_count >> 32;

	for (uint32_t searched = 1; searched <= MOST_LINES_SEARCHED; searched++) {
		const struct gate_line *line = element_of(&lines, first_line + index);

		if (!line)
			break;
		for (int i = 0; i < GATE_LINE_KEYS; i++)
			if (line->keys[i] == (key | 1))
				return PRESENT;
		if (line->passed == 0 || searched == line_count)
			return ABSENT;
		index = index + 1 == line_count ? 0 : index + 1;
	}
	return UNSURE;
}

INLINE int edition_find(uint32_t list, uint32_t edition, struct gate_address address,
			uint32_t length)
{
	uint32_t line_count = rules.tables[list].line_count;

	return table_find(
		rules.tables[list].first_line + edition * line_count, line_count,
		gate_fingerprint(rules.list_secrets[0], rules.list_secrets[1], address, length));
}

INLINE int edition_find_cidr(uint32_t list, uint32_t edition, struct gate_address address)
{
	const struct gate_region *region =
		element_of(&regions, gate_region_index(list, edition, address));

	for (uint32_t word = 0; region && word < 4; word++) {
		uint32_t bits = region->lengths[word];

		for (uint32_t bit = 0; bit < 32 && bits >> bit; bit++) {
			if (!(bits >> bit & 1))
				continue;

			int finding = edition_find(list, edition, address, word * 32 + bit);
			if (finding != ABSENT)
				return finding;
		}
	}
	return ABSENT;
}

VERIFIED_ALONE int list_find(uint32_t list, uint64_t high, uint64_t low)
{
	const volatile struct gate_state *now = element_of(&state, 0);
	struct gate_address address = {high, low};
	uint64_t checked = list;

	barrier_var(checked); /* or the verifier sees a copy checked and the original used */
	if (!now || checked >= GATE_LIST_COUNT)
		return UNSURE;

	uint32_t edition = now->live[checked] & 1;
	bool has_cidrs = now->editions[checked][edition].has_cidrs;
	int finding = ABSENT;

	if (now->editions[checked][edition].has_singles)
		finding = edition_find(checked, edition, address, 128);
	if (finding == ABSENT && has_cidrs)
		finding = edition_find_cidr(checked, edition, address);
	return finding;
}

INLINE bool is_friend(struct gate_address address)
{
	return list_find(GATE_FRIENDS, address.high, address.low) != ABSENT;
}

INLINE enum standing standing_by_the_lists(struct gate_address source)
{
	int listed = list_find(GATE_BLACKLIST, source.high, source.low);

	if (listed != PRESENT)
		return listed == ABSENT ? STANDING_CLEAR : STANDING_OPEN;

	int allowed = list_find(GATE_ALLOWLIST, source.high, source.low);
	if (allowed != ABSENT)
		return allowed == PRESENT ? STANDING_CLEAR : STANDING_OPEN;
	return is_friend(source) ? STANDING_OPEN : STANDING_BLOCKED;
}

INLINE enum standing standing_of(struct gate_address source)
{
	const volatile struct gate_state *now = element_of(&state, 0);

	if (!now || !now->is_serving)
		return STANDING_OPEN;
	if (!rules.drops_blacklisted)
		return STANDING_CLEAR;

	uint32_t turns = now->turns;
	enum standing standing = standing_by_the_lists(source);
	return turns == now->turns ? standing : STANDING_OPEN;
}
