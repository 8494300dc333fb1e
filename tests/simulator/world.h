/*
 * One simulated sale: a box, a faulty network and the hosts on it, all drawn from one seed. Each
 * runs in a process of its own, so the world is a global and its memory is never handed back.
 */
#pragma once

#include "harness/box.h"
#include "harness/check.h"
#include "harness/dice.h"
#include "simulator/endpoint.h"

#define WORLD_CONVERSATIONS 500
#define WORLD_SERVERS 2
#define WORLD_FIRST_CLIENT_PORT 1024

/* What the network does to each packet of one leg. */
struct weather {
	unsigned loss_percent, duplicate_percent, reorder_percent;
	uint64_t delay_ns;
};

/* A client or a server's end of one connection. */
struct host {
	struct endpoint endpoint;
	void (*act)(struct host *host); /* the application's turn, after every packet and alarm */
	uint64_t queued_ns;             /* of its earliest alarm */
	uint64_t read_pause_ns, next_read_ns;
	unsigned path_mtu; /* 0: as wide as the box's port */
};

/* What a sale went through, to show that it tested something. */
#define TALLIES(X)             \
	X(conversations)       \
	X(packets)             \
	X(served)              \
	X(pages_shared)        \
	X(sold_out)            \
	X(rate_limited)        \
	X(overloaded)          \
	X(backend_failures)    \
	X(backend_retries)     \
	X(refusals_repeated)   \
	X(retransmissions)     \
	X(path_mtu_reductions) \
	X(reloads)             \
	X(ports_reused)

struct tallies {
#define X(name) uint64_t name;
	TALLIES(X)
#undef X
};

struct world {
	struct dice dice;
	struct box *box;
	struct weather outside, inside;
	bool servers_misbehave;
	/* Tiny tables, short timeouts and starved ports: anything may fail, but nothing may lie. */
	bool is_overwhelmed;
	bool traces;
	uint64_t start_ns, sale_ns;
	struct host *clients[WORLD_CONVERSATIONS]; /* by port */
	unsigned conversations_left;
	struct tallies tallies;
};

extern struct world world;

/* Fails the process unless every check holds. */
void world_run(uint64_t seed, bool traces);

static inline uint64_t world_now(void)
{
	return box_now(world.box);
}

/* From a host, through the weather, to the box. */
void world_transmit(const struct packet *packet);

struct endpoint_traits world_draw_traits(bool is_ipv4, uint32_t least_window_bytes);

void host_init(struct host *host, void (*act)(struct host *host));
/* Only the earliest alarm is kept, so a host asks again on each turn. */
void host_wake_at(struct host *host, uint64_t time_ns);
/* Reads what has arrived, unless this host is a slow reader in one of its pauses. */
void host_read(struct host *host);
