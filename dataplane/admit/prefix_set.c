#include "admit/prefix_set.h"

#include <endian.h>

#include "common/memory.h"

/*
 * The IPv4 map has a bit for each tier of lengths and each of that tier's cells, set while one of
 * the tier's prefixes touches the cell. With tiers, no edit visits more than 65,536 cells.
 */
struct tier {
	unsigned shortest, longest, cell_length;
	unsigned first_bit, bits_per_cell;
};

/* The two bits of a /24 are neighbours. The 8 KB for all /16s come first, and stay in cache. */
static const struct tier wide_tier = {0, 16, 16, 0, 1};
static const struct tier middle_tier = {17, 24, 24, 1 << 16, 2};
static const struct tier narrow_tier = {25, 31, 24, (1 << 16) + 1, 2};

#define MAP_WORDS (((1 << 16) + (2 << 24)) / 64)

static bool bit_is_set(const _Atomic uint64_t *words, uint32_t bit)
{
	return words[bit / 64] >> bit % 64 & 1;
}

static void bit_assign(_Atomic uint64_t *words, uint32_t bit, bool value)
{
	uint64_t others = words[bit / 64] & ~(UINT64_C(1) << bit % 64);

	atomic_store_explicit(&words[bit / 64], others | (uint64_t)value << bit % 64,
			      memory_order_release);
}

static uint32_t map_bit(const struct tier *tier, uint32_t ipv4)
{
	return tier->first_bit + (ipv4 >> (32 - tier->cell_length)) * tier->bits_per_cell;
}

static enum prefix_family family_of(const struct address *address)
{
	return address_is_ipv4(address) ? PREFIX_IPV4 : PREFIX_IPV6;
}

/* The network's bits, then a one, then zeros: address and length in a single block. */
static uint64_t prefix_key(const struct prefix_set *set, const struct address *address,
			   unsigned length)
{
	uint64_t marker = UINT64_C(1) << (63 - length % 64);
	uint64_t last = (be64toh(address->halves[length / 64]) & -marker) | marker;

	return length < 64 ? hash_pair(set->key, last, 0)
			   : hash_pair(set->key, be64toh(address->halves[0]), last);
}

/* Fingerprints the address under each length in use from `shortest` on, and starts their lines. */
OUT_OF_LINE static unsigned fetch_candidates(const struct prefix_set *set,
					     const struct address *address, unsigned shortest,
					     uint64_t keys[PREFIX_HOST_LENGTH])
{
	const _Atomic uint64_t *in_use = set->lengths_in_use[family_of(address)];
	unsigned count = 0;

	for (unsigned base = 0; base < PREFIX_HOST_LENGTH; base += 64) {
		for (uint64_t bits = in_use[base / 64]; bits != 0; bits &= bits - 1) {
			unsigned length = base + (unsigned)__builtin_ctzll(bits);

			if (length < shortest)
				continue;
			keys[count] = prefix_key(set, address, length);
			key_set_prefetch(&set->prefixes, keys[count++]);
		}
	}
	return count;
}

OUT_OF_LINE static bool search_lengths(const struct prefix_set *set, const struct address *address,
				       unsigned shortest)
{
	uint64_t keys[PREFIX_HOST_LENGTH];
	unsigned count = fetch_candidates(set, address, shortest, keys);

	for (unsigned i = 0; i < count; i++)
		if (key_set_contains(&set->prefixes, keys[i]))
			return true;
	return false;
}

void prefix_set_prefetch(const struct prefix_set *set, const struct address *address)
{
	uint64_t keys[PREFIX_HOST_LENGTH];

	if (address_is_ipv4(address))
		__builtin_prefetch(
			&set->ipv4_map[map_bit(&middle_tier, ntohl(address->words[3])) / 64]);
	else
		fetch_candidates(set, address, 0, keys);
}

bool prefix_set_covers(const struct prefix_set *set, const struct address *address)
{
	uint32_t ipv4 = ntohl(address->words[3]);

	if (!address_is_ipv4(address))
		return search_lengths(set, address, 0);

	/* Both tiers of a /24 at once, and no branch on the answer: floods make it a coin toss. */
	uint32_t cell = map_bit(&middle_tier, ipv4);
	uint64_t marks = set->ipv4_map[cell / 64] >> cell % 64;
	bool is_covered = bit_is_set(set->ipv4_map, map_bit(&wide_tier, ipv4)) | (marks & 1);

	if (LIKELY(!(marks & 2)))
		return is_covered;
	return is_covered || search_lengths(set, address, PREFIX_IPV4_BASE + narrow_tier.shortest);
}

static bool tier_touches(const struct prefix_set *set, const struct tier *tier, uint32_t cell)
{
	uint64_t cell_size = UINT64_C(1) << (32 - tier->cell_length);

	for (unsigned length = tier->shortest; length <= tier->longest; length++) {
		if (set->length_counts[PREFIX_IPV4][PREFIX_IPV4_BASE + length] == 0)
			continue;
		for (uint64_t at = 0; at < cell_size; at += UINT64_C(1) << (32 - length)) {
			struct address part = address_from_ipv4(htonl(cell + (uint32_t)at));

			if (key_set_contains(&set->prefixes,
					     prefix_key(set, &part, PREFIX_IPV4_BASE + length)))
				return true;
		}
	}
	return false;
}

/* Each bit goes straight to its final value, so a cell that stays covered never looks free. */
static void update_map(struct prefix_set *set, uint32_t network, unsigned length, bool added)
{
	const struct tier *tier = length <= wide_tier.longest     ? &wide_tier
				  : length <= middle_tier.longest ? &middle_tier
								  : &narrow_tier;
	uint64_t cell_size = UINT64_C(1) << (32 - tier->cell_length);

	for (uint64_t at = 0; at < UINT64_C(1) << (32 - length); at += cell_size) {
		uint32_t cell = (uint32_t)((network + at) & -cell_size);

		bit_assign(set->ipv4_map, map_bit(tier, cell),
			   added || tier_touches(set, tier, cell));
	}
}

static void update_indexes(struct prefix_set *set, const struct prefix *prefix, bool added)
{
	struct address network = address_masked(&prefix->address, prefix->length);
	enum prefix_family family = family_of(&network);
	uint32_t *count = &set->length_counts[family][prefix->length];

	*count = added ? *count + 1 : *count - 1;
	bit_assign(set->lengths_in_use[family], prefix->length, *count > 0);
	if (family == PREFIX_IPV4)
		update_map(set, ntohl(network.words[3]), prefix->length - PREFIX_IPV4_BASE, added);
}

enum set_addition prefix_set_add(struct prefix_set *set, const struct prefix *prefix)
{
	enum set_addition result =
		key_set_add(&set->prefixes, prefix_key(set, &prefix->address, prefix->length));

	if (result == SET_ADDED)
		update_indexes(set, prefix, true);
	return result;
}

void prefix_set_remove(struct prefix_set *set, const struct prefix *prefix)
{
	if (key_set_remove(&set->prefixes, prefix_key(set, &prefix->address, prefix->length)))
		update_indexes(set, prefix, false);
}

bool prefix_set_init(struct prefix_set *set, uint32_t capacity, const struct hash_key *key)
{
	*set = (struct prefix_set){.key = key,
				   .ipv4_map = table_allocate(MAP_WORDS, sizeof(uint64_t))};
	return set->ipv4_map && key_set_init(&set->prefixes, capacity);
}

void prefix_set_release(struct prefix_set *set)
{
	key_set_release(&set->prefixes);
	table_free((void *)set->ipv4_map);
}

void prefix_set_clear(struct prefix_set *set)
{
	if (key_set_count(&set->prefixes) == 0)
		return;
	key_set_clear(&set->prefixes);
	memset((void *)set->ipv4_map, 0, MAP_WORDS * sizeof(uint64_t));
	memset((void *)set->lengths_in_use, 0, sizeof(set->lengths_in_use));
	memset(set->length_counts, 0, sizeof(set->length_counts));
}
