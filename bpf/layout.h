/*
 * What the gate, Rushgate's XDP program, shares with the dataplane that loads it. Both sides
 * compile this file, so it needs no C library.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define GATE_MAX_PORTS 2
#define GATE_MAX_QUEUES 256 /* on a port */
#define GATE_MAX_ADDRESSES 16
#define GATE_MAX_LISTENERS 128 /* a policy's, and those that reloads have removed */

/* A 128-bit number in host byte order. IPv4 is held as ::ffff:a.b.c.d. */
struct gate_address {
	uint64_t high;
	uint64_t low;
};

enum gate_ownership {
	GATE_FOREIGN,
	GATE_OURS,  /* every frame for it is the engine's */
	GATE_HOSTS, /* the host has it too, and keeps all but our TCP ports */
};

struct gate_port {
	struct gate_address addresses[GATE_MAX_ADDRESSES];
	uint8_t ownership[GATE_MAX_ADDRESSES]; /* GATE_FOREIGN after the last address */
	uint32_t interface_index;
	uint16_t vlan;
	uint16_t mtu;
	uint8_t mac[6];
	bool answers_syns;
};

enum gate_listening {
	GATE_NOT_LISTENING,
	GATE_LISTENING,
	GATE_LISTENING_BY_ROUTE, /* a reply may go to a gateway, whose MAC only the engine knows */
	GATE_LISTENING_NO_MORE,  /* removed by a reload, while connections remain */
	GATE_DRY_RUN = 4,        /* a bit beside those: blacklisted clients are let in */
};

struct gate_listener {
	struct gate_address address;
	uint16_t port; /* 0 after the last listener */
	uint8_t listening;
};

enum gate_list {
	GATE_BLACKLIST,
	GATE_ALLOWLIST,
	GATE_FRIENDS, /* backends, gateways and trusted proxies */
	GATE_LIST_COUNT
};

/* Where a list lies in the map `lines`: its two editions, one after the other. */
struct gate_table {
	uint32_t first_line;
	uint32_t line_count; /* of one edition */
};

/* Fixed when the program is loaded. */
struct gate_rules {
	struct gate_port ports[GATE_MAX_PORTS];
	struct gate_table tables[GATE_LIST_COUNT];
	uint32_t line_count; /* of all the tables */
	uint64_t list_secrets[2];
	uint64_t cookie_key[2];
	uint64_t cookie_epoch_ns;
	uint64_t cookie_lag_ns; /* how far the cookies' clock is behind the kernel's */
	uint16_t first_source_port;
	uint16_t last_source_port;
	uint16_t window;
	uint16_t longest_frame;
	uint8_t window_shift;
};

/*
 * The lists are arrays that the dataplane maps and edits as plain memory, where a hash map would
 * cost a kernel allocation an entry. An edition is a key_set of the fingerprints of its prefixes.
 */
#define GATE_LINE_KEYS 7

struct gate_line {
	uint64_t keys[GATE_LINE_KEYS];
	uint64_t passed;
};

/*
 * Each family's addresses are cut into regions. A region knows its CIDRs' lengths and has a Bloom
 * filter of their fingerprints, so a search seldom waits for a line that holds nothing for it. A
 * bit of either may outlast its CIDRs, which costs only a lookup.
 */
#define GATE_REGION_BITS 14
#define GATE_REGIONS_PER_EDITION (2u << GATE_REGION_BITS)

struct gate_region {
	uint64_t lengths[2];
	uint64_t filter[2];
};

/*
 * Most sources are clean, and the blacklist is far larger than a cache. So each of its editions has
 * a bit for every IPv4 /24, set once an entry touches it. With a million scattered addresses, nine
 * clients in ten are known to be clean from these 2 MB alone.
 */
#define GATE_BLOCK_BITS 24
#define GATE_BLOCK_WORDS_PER_EDITION ((1u << GATE_BLOCK_BITS) / 64)

struct gate_edition {
	uint32_t has_singles;
	uint32_t has_cidrs;
};

struct gate_state {
	uint32_t is_serving; /* until then the lists are incomplete, and the gate only sorts */
	uint32_t turns;      /* rises before anything leaves a list: a search it overtook is void */
	uint32_t is_watching; /* a capture runs: the engine must see all that `watched` sends */
	uint32_t live[GATE_LIST_COUNT];
	struct gate_edition editions[GATE_LIST_COUNT][2];
	struct gate_address watched, watched_mask;
	uint32_t drops_blacklisted;
	uint32_t live_listeners; /* a reload fills the other half, and then turns to it */
	struct gate_listener listeners[2][GATE_MAX_LISTENERS];
};

enum gate_counter {
	GATE_DROPPED,
	GATE_SYNS_ANSWERED,
	GATE_PASSED,
	GATE_TOO_LONG,
	GATE_MISSED, /* for the engine, on a queue without a socket or with `copies` full */
	GATE_COUNTER_COUNT
};

/* A frame that went to the host, and that the engine must see too. */
struct gate_copy {
	uint16_t length;
	uint8_t port;
	uint8_t data[1300]; /* an ICMP error fits IPv6's least MTU */
};

static inline bool gate_is_ipv4(struct gate_address address)
{
	return address.high == 0 && address.low >> 32 == 0xffff;
}

static inline uint32_t gate_region_index(uint32_t list, uint32_t edition,
					 struct gate_address address)
{
	bool ipv4 = gate_is_ipv4(address);
	uint64_t bits = ipv4 ? address.low << 32 : address.high;

	return (list * 2 + edition) * GATE_REGIONS_PER_EDITION + (ipv4 << GATE_REGION_BITS) +
	       (uint32_t)(bits >> (64 - GATE_REGION_BITS));
}

/* Counted in bits from the start of the map `blocks`. */
static inline uint32_t gate_block_index(uint32_t edition, struct gate_address ipv4)
{
	return edition << GATE_BLOCK_BITS | (uint32_t)ipv4.low >> (32 - GATE_BLOCK_BITS);
}

/* From the low bits of a fingerprint, since the high ones choose its line. */
static inline uint32_t gate_filter_word(uint64_t fingerprint)
{
	return fingerprint >> 12 & 1;
}

static inline uint64_t gate_filter_bits(uint64_t fingerprint)
{
	return UINT64_C(1) << (fingerprint & 63) | UINT64_C(1) << (fingerprint >> 6 & 63);
}

static inline uint64_t gate_leading_bits(uint64_t word, uint32_t count)
{
	return count >= 64 ? word : word & ~(UINT64_MAX >> count);
}

static inline uint64_t gate_scramble(uint64_t word)
{
	word = (word ^ word >> 32) * 0x9e3779b97f4a7c15;
	word = (word ^ word >> 29) * 0xd6e8feb86659fd93;
	return word ^ word >> 32;
}

/* Of the address's first `length` bits. No client ever sees one, so secret mixing is enough. */
static inline uint64_t gate_fingerprint(uint64_t secret0, uint64_t secret1,
					struct gate_address address, uint32_t length)
{
	uint64_t high = gate_leading_bits(address.high, length);
	uint64_t low = length > 64 ? gate_leading_bits(address.low, length - 64) : 0;

	return gate_scramble((gate_scramble(gate_scramble(secret0 + length) ^ high) + secret1) ^
			     low);
}
