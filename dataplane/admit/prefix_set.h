/*
 * A fixed set of CIDRs of both families, for one writer and any number of lock-free readers.
 * Prefixes may overlap, and each is added and removed on its own.
 *
 * The prefixes themselves are fingerprints in a key set. An IPv6 address is looked up once for
 * each length in use. For IPv4, a bitmap answers nearly every lookup from one cache line.
 */
#pragma once

#include "admit/key_set.h"
#include "common/address.h"

enum prefix_family {
	PREFIX_IPV4,
	PREFIX_IPV6,
	PREFIX_FAMILY_COUNT
};

struct prefix_set {
	struct key_set prefixes;
	const struct hash_key *key;
	_Atomic uint64_t *ipv4_map;
	_Atomic uint64_t lengths_in_use[PREFIX_FAMILY_COUNT][PREFIX_HOST_LENGTH / 64]; /* bits */
	uint32_t length_counts[PREFIX_FAMILY_COUNT][PREFIX_HOST_LENGTH];
};

/* Borrows the key. False when memory is short. Releasing a zeroed set is harmless. */
bool prefix_set_init(struct prefix_set *set, uint32_t capacity, const struct hash_key *key);
void prefix_set_release(struct prefix_set *set);

/* Only while nobody reads the set. */
void prefix_set_clear(struct prefix_set *set);

/* For prefixes shorter than PREFIX_HOST_LENGTH. Host bits are ignored. */
enum set_addition prefix_set_add(struct prefix_set *set, const struct prefix *prefix);
void prefix_set_remove(struct prefix_set *set, const struct prefix *prefix);

void prefix_set_prefetch(const struct prefix_set *set, const struct address *address);
bool prefix_set_covers(const struct prefix_set *set, const struct address *address);
