#include "unit/pool/fixture.h"

#include <stdio.h>
#include <stdlib.h>

struct fixture fixture;

struct config *parse(const char *shop_keys, const char *routes, struct config_error *error)
{
	char text[4096];

	snprintf(text, sizeof(text),
		 "ports: [{driver: dpdk, device: net_null0, addresses: [198.18.0.1/24]}]\n"
		 "pools: [{name: shop, %s}, {name: hot, servers: ['198.18.0.99:80']}]\n"
		 "services: [{name: shop, listen: ['198.18.0.1:80'], pool: shop, routes: [%s]}]\n",
		 shop_keys, routes);
	return config_parse(text, error);
}

static struct config *parse_soundly(const char *shop_keys, const char *routes)
{
	struct config_error error;
	struct config *config = parse(shop_keys, routes, &error);

	if (!config)
		fail_msg("%s", error.message);
	return config;
}

void start(const char *shop_keys, const char *routes)
{
	static uint8_t secret[HASH_SECRET_BYTES];
	struct hash_key key;

	finish(NULL);
	secret[0]++;
	hash_key_init(&key, HASH_SIPHASH, secret);
	fixture.config = parse_soundly(shop_keys, routes);
	fixture.pools = pools_create(fixture.config->policy, &key);
	fixture.now_ns = 1000 * NS_PER_S;
}

void reload(const char *shop_keys, const char *routes)
{
	struct config *next = parse_soundly(shop_keys, routes);
	struct succession *succession = calloc(1, sizeof(*succession));
	struct pools *former = fixture.pools;

	succession_plan(succession, fixture.config->policy, next->policy, NULL);
	fixture.pools = pools_succeed(former, succession);
	balancer_switch_policy(&fixture.balancer, succession);
	pools_destroy(former);
	config_free(fixture.config);
	fixture.config = next;
	free(succession);
}

int finish(void **state)
{
	(void)state;
	pools_destroy(fixture.pools);
	if (fixture.config)
		config_free(fixture.config);
	fixture = (struct fixture){0};
	return 0;
}

struct balance_choice choose(uint64_t key)
{
	return balance_choose(&fixture.balancer, fixture.pools,
			      &(struct balance_request){SHOP, INDEX_GONE, INDEX_GONE, key},
			      fixture.now_ns);
}

void drain(unsigned servers)
{
	struct pool_orders orders = {0};

	for (unsigned i = 0; servers >> i; i++)
		if (servers >> i & 1)
			orders.drained[orders.drained_count++] = fixture.config->policy->servers[i];
	pools_obey(fixture.pools, &orders, fixture.now_ns);
}

void note(uint16_t server, bool failed, unsigned times)
{
	while (times--)
		servers_note_outcome(fixture.pools, SHOP, server, failed, fixture.now_ns);
}

const char *state_of(uint16_t server)
{
	struct pool_report report;

	pools_report(fixture.pools, fixture.now_ns, &report);
	return server_state_name(report.server_bars[server]);
}
