/*
 * Who comes to the sale, who is blacklisted, and what has sold out. All of it follows from the
 * size alone, so a server can be given the lists by one process and visited by another.
 *
 * The addresses are scattered over the whole unicast range, as real ones are. They must stay in
 * shared memory or a sealed namespace.
 */
#pragma once

#include <arpa/inet.h>
#include <stdio.h>

#include "common/hash.h"

#define CROWD_LEAST_BITS 8
#define CROWD_MOST_BITS 20

/* Every item has six digits. Even ones from the first are sold out, and odd ones are on sale. */
#define CROWD_FIRST_ITEM 100000
#define CROWD_LIMITED_ITEM 999999

#define TOUR_LOOK_AHEAD 16

/* Visits every address once a pass. Each pass has an order and a source port of its own. */
struct tour {
	uint32_t *addresses; /* in random order, and network byte order */
	uint32_t count;
	uint32_t stride; /* shares no factor with the count */
	uint32_t position;
	uint32_t ahead; /* the position that is being prefetched */
	uint32_t left;  /* of this pass */
	uint32_t passes;
	uint16_t port;
};

struct cidr {
	uint32_t first;
	uint8_t length;
};

struct crowd {
	struct tour clients;
	struct tour blacklisted; /* each listed address, and then one inside each CIDR */
	struct cidr *cidrs;
	uint32_t cidr_count;
	uint32_t item_count; /* sold out, and as many on sale */
	uint64_t dice;
};

/* With as many listed addresses as clients; for 2^20 of them, 100,000 CIDRs and 10,000 items. */
void crowd_gather(struct crowd *crowd, uint32_t count);

void crowd_print_blacklist(const struct crowd *crowd, FILE *out);
void crowd_print_sold_out(const struct crowd *crowd, FILE *out);

void tour_begin_pass(struct tour *tour);

static inline uint64_t crowd_roll(struct crowd *crowd)
{
	crowd->dice = crowd->dice * 6364136223846793005 + 1442695040888963407;
	return crowd->dice;
}

static inline uint32_t crowd_sold_out_item(struct crowd *crowd)
{
	return CROWD_FIRST_ITEM + 2 * hash_reduce(crowd_roll(crowd), crowd->item_count);
}

static inline uint32_t crowd_item_on_sale(struct crowd *crowd)
{
	return crowd_sold_out_item(crowd) + 1;
}

static inline uint32_t tour_step(const struct tour *tour, uint32_t position)
{
	position += tour->stride;
	return position >= tour->count ? position - tour->count : position;
}

/* The next address. With the tour's `port` after the call, it makes a pair that is new. */
static inline uint32_t tour_next(struct tour *tour)
{
	if (UNLIKELY(tour->left == 0))
		tour_begin_pass(tour);
	tour->left--;
	tour->position = tour_step(tour, tour->position);
	tour->ahead = tour_step(tour, tour->ahead);
	__builtin_prefetch(&tour->addresses[tour->ahead]);
	return tour->addresses[tour->position];
}
