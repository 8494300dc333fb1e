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

INLINE uint64_t fingerprint_of(struct gate_address address, uint32_t length)
{
	return gate_fingerprint(rules.list_secrets[0], rules.list_secrets[1], address, length);
}

INLINE int edition_find(uint32_t list, uint32_t edition, uint64_t fingerprint)
{
	uint32_t line_count = rules.tables[list].line_count;

	return table_find(rules.tables[list].first_line + edition * line_count, line_count,
			  fingerprint);
}

/* BPF has no instruction for it, and a loop would end where no CPU can predict. */
INLINE uint32_t trailing_zeros(uint64_t word)
{
	uint64_t below = ~word & (word - 1);

	below -= below >> 1 & 0x5555555555555555;
	below = (below & 0x3333333333333333) + (below >> 2 & 0x3333333333333333);
	return ((below + (below >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

INLINE int edition_find_cidr(uint32_t list, uint32_t edition,
			     const volatile struct gate_region *region, struct gate_address address)
{
	for (uint32_t word = 0; word < 2; word++) {
		uint64_t lengths = region->lengths[word];

		for (int i = 0; i < 64 && lengths; i++, lengths &= lengths - 1) {
			uint64_t fingerprint =
				fingerprint_of(address, word * 64 + trailing_zeros(lengths));

			if (gate_filter_bits(fingerprint) &
			    ~region->filter[gate_filter_word(fingerprint)])
				continue;

			int finding = edition_find(list, edition, fingerprint);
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
	const volatile struct gate_region *region = 0;
	int finding = ABSENT;

	if (now->editions[checked][edition].has_cidrs)
		region = element_of(&regions, gate_region_index(checked, edition, address));
	if (region)
		(void)region->lengths[0]; /* so that its cache miss overlaps the next one */
	if (now->editions[checked][edition].has_singles)
		finding = edition_find(checked, edition, fingerprint_of(address, 128));
	if (finding == ABSENT && region)
		finding = edition_find_cidr(checked, edition, region, address);
	return finding;
}

INLINE bool is_friend(struct gate_address address)
{
	return list_find(GATE_FRIENDS, address.high, address.low) != ABSENT;
}

INLINE bool may_be_listed(const volatile struct gate_state *now, struct gate_address source)
{
	if (!gate_is_ipv4(source))
		return true;

	uint32_t block = gate_block_index(now->live[GATE_BLACKLIST] & 1, source);
	const uint64_t *word = element_of(&blocks, block / 64);
	return !word || *word >> block % 64 & 1;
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

INLINE bool is_watched(const volatile struct gate_state *now, struct gate_address address)
{
	return (((address.high ^ now->watched.high) & now->watched_mask.high) |
		((address.low ^ now->watched.low) & now->watched_mask.low)) == 0;
}

INLINE enum standing standing_of(struct gate_address source, struct gate_address destination)
{
	const volatile struct gate_state *now = element_of(&state, 0);

	if (!now || !now->is_serving)
		return STANDING_OPEN;
	if (now->is_watching && (is_watched(now, source) || is_watched(now, destination)))
		return STANDING_OPEN;
	if (!now->drops_blacklisted)
		return STANDING_CLEAR;

	uint32_t turns = now->turns;
	enum standing standing =
		may_be_listed(now, source) ? standing_by_the_lists(source) : STANDING_CLEAR;
	return turns == now->turns ? standing : STANDING_OPEN;
}
