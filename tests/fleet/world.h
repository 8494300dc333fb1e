/*
 * A fleet on virtual time: the real purses, rounds and script, with seeded arrivals and delays.
 * Every box's clock has an origin and a pace of its own.
 */
#pragma once

#include "admit/leases.h"
#include "controlplane/config/config.h"
#include "fleet/redis.h"
#include "harness/dice.h"

#define WORLD_BOXES 12
#define WORLD_MAX_MS 200000

enum round_phase {
	RESTING,
	GOING_TO_REDIS,
	COMING_BACK,
};

struct member {
	/* The test's to set. */
	unsigned demand_per_s;
	bool is_cut_off; /* from Redis */

	unsigned admitted;     /* in the last run */
	struct purses *purses; /* NULL while it is down */
	struct purse_tally *tally;
	struct lessee lessee;
	uint64_t clock_origin_ns, ns_per_ms;
	enum round_phase phase;
	int64_t next_step_ms;
	struct round_command command;
	char *answer;
};

struct world {
	/* The test's to set. */
	unsigned items;         /* that requests choose among */
	unsigned junk_per_s;    /* on each box, each for an item never seen before */
	uint32_t quota;         /* of a stock window */
	unsigned most_delay_ms; /* each way */
	unsigned lost_answers_percent;
	int64_t redis_clock_ms; /* ahead of the world's */

	struct dice dice;
	struct config *config;
	lua_State *redis;
	int64_t now_ms;
	struct member boxes[WORLD_BOXES];
	uint32_t admitted_by[WORLD_MAX_MS]; /* the end of each millisecond, since the start */
};

extern struct world world;

/* `rule` is a route's one limit, or its stock, in YAML. Returns once the boxes know each other. */
void world_begin(uint64_t seed, const char *rule, unsigned boxes);
void world_end(void);

/* With empty purses, and the number of boxes that it last knew. */
void world_start_box(unsigned index);
void world_kill_box(unsigned index);
void world_empty_redis(void);

#define DEMAND(...) world_set_demand((const unsigned[WORLD_BOXES]){__VA_ARGS__})
void world_set_demand(const unsigned per_s[WORLD_BOXES]);

/* Returns how many were admitted meanwhile, junk apart. */
unsigned world_run(int64_t duration_ms);
/* The most by which any span of time so far has admitted more than its length at this rate. */
double world_worst_excess(double rate_per_s);
