/*
 * rushgate-engine CONFIGURATION CLIENTS: the engine with no driver, and as many blacklisted
 * addresses as clients. Items are sold out by a flag, or with a `stock_key` by their stock. A third
 * argument names a user to block. It prints "ready". Then for each line of input,
 * "WORK MILLISECONDS CONVERSATIONS LCORES WAY", it plays on that many lcores at once, and prints a
 * line of JSON with a score for each. WAY is `whole`, `stages` or `hot`, which asks for one item.
 */
#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/random.h>

#include "controlplane/config/config.h"
#include "load/signed_request.h"
#include "load/works.h"
#include "rig.h"
#include "unix_time.h"

#define MOST_LCORES 2
#define MOST_CLIENTS (10 << CROWD_MOST_BITS)
/* Each lcore's clients have source ports of their own, as RSS would see to. */
#define PASSES_EACH 30000

struct turn {
	struct rig *rig;
	const char *work;
	struct order order;
	struct score score;
};

static struct crowd crowd;
static struct rig *rigs[MOST_LCORES];
static struct sample_ring sample_rings[MOST_LCORES];
static const struct settings *settings;

static void block(struct lists *lists, uint32_t network_order, unsigned length)
{
	struct prefix prefix = {address_from_ipv4(network_order), PREFIX_IPV4_BASE + length};

	lists_edit_prefix(lists, LIST_BLACKLIST, LIST_ADD, &prefix);
}

static void fill_lists(struct lists *lists, bool follows_stock)
{
	for (uint32_t i = 0; i < crowd.clients.count; i++)
		block(lists, crowd.blacklisted.addresses[i], 32);
	for (uint32_t i = 0; i < crowd.cidr_count; i++)
		block(lists, htonl(crowd.cidrs[i].first), crowd.cidrs[i].length);
	for (uint32_t i = 0; i < crowd.item_count; i++) {
		char item[REQUEST_NUMBER_BYTES];

		request_put_number(item, CROWD_FIRST_ITEM + 2 * i);
		if (follows_stock)
			lists_edit_stock(lists, LIST_ADD, (struct span){item, sizeof(item)}, 0, 0);
		else
			lists_edit_item(lists, LIST_SOLD_OUT, LIST_ADD,
					(struct span){item, sizeof(item)});
	}
	if (lists_state(lists, LIST_BLACKLIST).rejected ||
	    lists_state(lists, LIST_SOLD_OUT).rejected || lists_state(lists, LIST_STOCK).rejected)
		errx(1, "the lists do not fit: raise their sizes under dataplane.tables");
}

/* Each item on sale gets one unit, and its window admits the one request that this allows. */
static void spend_stock_windows(const struct engine_settings *engine, struct lists *lists)
{
	static struct counters counters;
	struct admit_workspace *workspace = admit_workspace_create(&counters);
	char text[] = SIGNED_REQUEST, *item = text + REQUEST_OFFSET(ITEM);
	struct http_request http;
	struct admit_request request = {engine->policy->services, .http = &http, .has_body = true};

	for (uint32_t i = 0; i < crowd.item_count; i++) {
		request_put_number(item, CROWD_FIRST_ITEM + 2 * i + 1);
		request.client = address_from_ipv4(crowd.clients.addresses[i]);
		lists_edit_stock(lists, LIST_ADD, (struct span){item, REQUEST_NUMBER_BYTES}, 0, 1);
		if (!workspace ||
		    http_parse_request(span_of(text), REQUEST_BYTES, &http) != HTTP_COMPLETE ||
		    admit(engine->judge, workspace, &request, ADMIT_SPEND, clock_now_ns()).kind !=
			    RULING_ADMIT)
			errx(1, "the route with a stock rule does not admit the signed request");
	}
	admit_workspace_destroy(workspace);
}

static void build_box(const struct config *config, const char *blocked_user)
{
	static struct hash_key key;
	uint8_t secret[HASH_SECRET_BYTES];

	settings = &config->settings;
	if (settings->lcore_count > MOST_LCORES)
		errx(2, "the configuration may name %d lcores at most", MOST_LCORES);
	if (getrandom(secret, sizeof(secret), 0) != sizeof(secret))
		err(1, "cannot make a key");
	hash_key_init(&key, hash_fastest_kind(), secret);

	struct lists *lists = lists_create(&settings->tables, &key);
	struct engine_settings engine = {
		.settings = settings,
		.policy = config->policy,
		.lists = lists,
		.judge = judge_create(config->policy, lists, settings->tables.buckets, &key),
		.secret = &key,
		.sample_rings = sample_rings,
	};

	if (!engine.lists || !engine.judge)
		errx(1, "no memory for the tables");
	unix_time_follow(engine.judge);

	bool has_windows = config->policy->routes[0].rules.stock.factor > 0;
	fill_lists(lists, config->redis.stock_key.count > 0 && !has_windows);
	if (blocked_user)
		lists_edit_item(lists, LIST_BLOCKED_USERS, LIST_ADD, span_of(blocked_user));
	if (has_windows)
		spend_stock_windows(&engine, lists);
	for (; engine.lcore < settings->lcore_count; engine.lcore++) {
		rigs[engine.lcore] = rig_create(engine, &crowd);
		rigs[engine.lcore]->crowd.clients.passes = engine.lcore * PASSES_EACH;
	}
}

static void *take_turn(void *argument)
{
	struct turn *turn = argument;
	struct rig *rig = turn->rig;

	rig->engine_ns = 0;
	memset(rig->stage_ns, 0, sizeof(rig->stage_ns));
	turn->score = work_play(turn->work, &rig->link, &rig->crowd, &rig->backend, &turn->order);
	return NULL;
}

static pthread_t start_on_cpu(uint16_t cpu, struct turn *turn)
{
	pthread_attr_t attributes;
	pthread_t thread;
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	pthread_attr_init(&attributes);
	pthread_attr_setaffinity_np(&attributes, sizeof(cpus), &cpus);
	if (pthread_create(&thread, &attributes, take_turn, turn) != 0)
		errx(1, "cannot start a thread on CPU %u", cpu);
	pthread_attr_destroy(&attributes);
	return thread;
}

static void print_turn(const struct turn *turn)
{
	printf("{\"conversations\": %" PRIu64 ", \"packets\": %" PRIu64 ", \"engine_ns\": %" PRIu64
	       ", \"stage_ns\": {",
	       turn->score.conversations, turn->score.packets, turn->rig->engine_ns);
#define X(id, title)                                                \
	printf("%s\"%s\": %" PRIu64, STAGE_##id ? ", " : "", title, \
	       turn->rig->stage_ns[STAGE_##id]);
	ENGINE_STAGES(X)
#undef X
	printf("}}");
}

static void play(const char *work, struct order order, unsigned lcores, const char *way)
{
	struct turn turns[MOST_LCORES];
	pthread_t threads[MOST_LCORES];

	for (unsigned i = 0; i < lcores; i++) {
		rigs[i]->times_stages = strcmp(way, "stages") == 0;
		rigs[i]->crowd.item_count = strcmp(way, "hot") == 0 ? 1 : crowd.item_count;
		turns[i] = (struct turn){.rig = rigs[i], .work = work, .order = order};
		threads[i] = start_on_cpu(settings->lcore_cpus[i], &turns[i]);
	}
	for (unsigned i = 0; i < lcores; i++)
		pthread_join(threads[i], NULL);
	for (unsigned i = 0; i < lcores; i++) {
		fputs(i == 0 ? "[" : ", ", stdout);
		print_turn(&turns[i]);
	}
	puts("]");
}

static void take_orders(void)
{
	char line[128];

	setlinebuf(stdout);
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		uint64_t most_ms, conversations;
		char work[32], way[32];
		unsigned lcores;

		if (sscanf(line, "%31s %" SCNu64 " %" SCNu64 " %u %31s", work, &most_ms,
			   &conversations, &lcores, way) != 5 ||
		    most_ms > PLAY_MOST_MS || conversations == 0 || lcores == 0 ||
		    lcores > settings->lcore_count)
			errx(2, "write WORK MILLISECONDS CONVERSATIONS LCORES whole|stages|hot");
		play(work, (struct order){most_ms * NS_PER_MS, conversations, 0}, lcores, way);
	}
}

int main(int argc, char **argv)
{
	unsigned long clients = argc == 3 || argc == 4 ? strtoul(argv[2], NULL, 10) : 0;
	struct config_error error;

	if (clients < 1 << CROWD_LEAST_BITS || clients > MOST_CLIENTS)
		errx(2,
		     "usage: rushgate-engine CONFIGURATION CLIENTS [USER], with %d to %d clients",
		     1 << CROWD_LEAST_BITS, MOST_CLIENTS);

	const struct config *config = config_load(argv[1], &error);
	if (!config)
		errx(1, "%s", error.message);
	crowd_gather(&crowd, clients);
	build_box(config, argv[3]);
	take_orders();
	return 0;
}
