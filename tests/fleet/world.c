#include "fleet/world.h"

#include <stdio.h>
#include <stdlib.h>

#include "unit/unit.h"

#define PURSES 4000

struct world world;

static uint64_t clock_of(const struct member *box)
{
	return box->clock_origin_ns + (uint64_t)world.now_ms * box->ns_per_ms;
}

static int64_t clock_ms_of(const struct member *box)
{
	return (int64_t)(clock_of(box) / NS_PER_MS);
}

static void forget_round(struct member *box)
{
	if (box->phase == GOING_TO_REDIS)
		round_release(&box->command);
	free(box->answer);
	box->answer = NULL;
	box->phase = RESTING;
	box->next_step_ms = world.now_ms + lessee_pause_ms(&box->lessee);
}

void world_kill_box(unsigned index)
{
	struct member *box = &world.boxes[index];

	forget_round(box);
	purses_destroy(box->purses);
	box->purses = NULL;
}

void world_start_box(unsigned index)
{
	struct member *box = &world.boxes[index];
	uint64_t secret[] = {dice_roll(&world.dice), dice_roll(&world.dice)};
	struct hash_key key;

	world_kill_box(index);
	hash_key_init(&key, hash_fastest_kind(), (const uint8_t *)secret);
	assert_true(purses_provide(&box->purses, PURSES, &key));
	box->tally = purses_issue_tally(box->purses);
	box->lessee = (struct lessee){.key_prefix = "", .boxes = MAX(box->lessee.boxes, 1)};
	snprintf(box->lessee.name, sizeof(box->lessee.name), "box%u", index);
	box->clock_origin_ns = dice_between(&world.dice, NS_PER_S, 10000000 * NS_PER_S);
	box->ns_per_ms = dice_between(&world.dice, NS_PER_MS - 500, NS_PER_MS + 500);
	box->next_step_ms = world.now_ms;
}

void world_empty_redis(void)
{
	lua_close(world.redis);
	world.redis = redis_boot();
}

void world_begin(uint64_t seed, const char *rule, unsigned boxes)
{
	struct config_error error;
	char yaml[1024];

	snprintf(yaml, sizeof(yaml),
		 "ports: [{device: net_null0, addresses: [198.18.0.1/24]}]\n"
		 "redis: {url: 'redis://127.0.0.1', stock_key: 'stock:{item}'}\n"
		 "pools: [{name: shop, servers: ['198.18.0.10:8080']}]\n"
		 "services: [{name: shop, listen: '198.18.0.1:80', pool: shop,\n"
		 "  routes: [{path: '/buy/{item}', %s}]}]\n",
		 rule);
	memset(&world, 0, sizeof(world));
	world.dice.state = seed;
	world.items = 1;
	world.most_delay_ms = 3;
	world.redis_clock_ms = 1800000000000;
	world.config = config_parse(yaml, &error);
	if (!world.config)
		fail_msg("%s", error.message);
	world.redis = redis_boot();
	for (unsigned i = 0; i < boxes; i++)
		world_start_box(i);
	world_run(200);
}

void world_end(void)
{
	for (unsigned i = 0; i < WORLD_BOXES; i++)
		world_kill_box(i);
	lua_close(world.redis);
	config_free(world.config);
}

void world_set_demand(const unsigned per_s[WORLD_BOXES])
{
	for (unsigned i = 0; i < WORLD_BOXES; i++)
		world.boxes[i].demand_per_s = per_s[i];
}

static int obey(struct member *box, const struct lease_order *order, struct purse_report *reports)
{
	int count = leases_obey(box->purses, (struct span){(const char *)order, sizeof(*order)},
				clock_of(box), reports);

	assert_in_range(count, 0, FLEET_SEATS);
	return count;
}

static void travel(struct member *box, enum round_phase phase)
{
	box->phase = phase;
	box->next_step_ms =
		world.now_ms + (int64_t)dice_between(&world.dice, 0, world.most_delay_ms);
}

static void step_round(struct member *box)
{
	struct lease_order order = {LEASE_REPORT, .boxes = box->lessee.boxes};
	struct purse_report reports[FLEET_SEATS];

	if (box->phase == RESTING) {
		round_compose(&box->lessee, world.config->policy, reports,
			      obey(box, &order, reports), clock_ms_of(box), &box->command);
		travel(box, GOING_TO_REDIS);
	} else if (box->is_cut_off) {
		forget_round(box);
	} else if (box->phase == GOING_TO_REDIS) {
		box->answer = redis_evaluate(world.redis, &box->command,
					     world.redis_clock_ms + world.now_ms);
		round_release(&box->command);
		travel(box, COMING_BACK);
	} else {
		if (!dice_percent(&world.dice, world.lost_answers_percent)) {
			assert_true(round_conclude(&box->lessee, world.config->policy, box->answer,
						   clock_ms_of(box), &order));
			obey(box, &order, reports);
		}
		forget_round(box);
	}
}

static bool admits(struct member *box, uint64_t item)
{
	const struct route_rules *rules = &world.config->policy->routes[0].rules;
	const struct policy_limit *limit = &world.config->policy->limits[0];
	struct purse_claim claim = {{limit->fleet.name, item},
				    {limit->interval_ns, limit->burst, .is_window = false}};

	if (rules->fleet.stock_name)
		claim = (struct purse_claim){
			{rules->fleet.stock_name, item},
			{rules->stock.window_ms * NS_PER_MS, world.quota, .is_window = true}};
	return purses_check(box->purses, box->tally, &claim, clock_of(box)) == 0 &&
	       purses_take(box->purses, box->tally, &claim, clock_of(box)).wait_ns == 0;
}

/* In one millisecond. */
static unsigned arrivals(unsigned per_s)
{
	return per_s / 1000 + (dice_roll(&world.dice) % 1000 < per_s % 1000);
}

static unsigned live_a_millisecond(struct member *box)
{
	unsigned admitted = 0;

	while (box->next_step_ms <= world.now_ms)
		step_round(box);
	for (unsigned i = arrivals(world.junk_per_s); i > 0; i--)
		admits(box, dice_roll(&world.dice));
	for (unsigned i = arrivals(box->demand_per_s); i > 0; i--)
		admitted += admits(box, dice_roll(&world.dice) % world.items);
	box->admitted += admitted;
	return admitted;
}

unsigned world_run(int64_t duration_ms)
{
	uint32_t before = world.admitted_by[world.now_ms], total = before;

	assert_true(world.now_ms + duration_ms < WORLD_MAX_MS);
	for (unsigned i = 0; i < WORLD_BOXES; i++)
		world.boxes[i].admitted = 0;
	while (duration_ms-- > 0) {
		world.now_ms++;
		for (unsigned i = 0; i < WORLD_BOXES; i++)
			if (world.boxes[i].purses)
				total += live_a_millisecond(&world.boxes[i]);
		world.admitted_by[world.now_ms] = total;
	}
	return total - before;
}

double world_worst_excess(double rate_per_s)
{
	double lowest = 0, worst = 0;

	for (int64_t ms = 0; ms <= world.now_ms; ms++) {
		double lead = world.admitted_by[ms] - rate_per_s * (double)ms / 1000;

		lowest = MIN(lowest, lead);
		worst = MAX(worst, lead - lowest);
	}
	return worst;
}
