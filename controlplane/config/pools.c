#include "controlplane/config/pools.h"

#include <ctype.h>

#define MOST_DURATION_MS (24 * 3600 * 1000)
#define MOST_HEALTH_PATH_BYTES 1024
#define MOST_HEALTH_HOST_BYTES 255
#define QUEUE_NOT_GIVEN UINT32_MAX

static const struct policy_pool default_pool = {
	.queue_length = QUEUE_NOT_GIVEN,
	.queue_timeout_ms = 1000,
	.slow_ms = 1000,
	.health = {.interval_ms = 1000, .timeout_ms = 2000, .fall = 3, .rise = 2},
	.breaker = {.requests = 20,
		    .failing_percent = 50,
		    .most_open_percent = 50,
		    .trial_after_ms = 5000},
};

/* Returns pool_count when there is none. */
static uint16_t find_pool(const struct policy *policy, const char *name)
{
	uint16_t index = 0;

	while (index < policy->pool_count &&
	       !span_equal(policy_span(policy, policy->pools[index].name), span_of(name)))
		index++;
	return index;
}

static void read_pool_name(const struct value *value, void *field)
{
	if (find_pool(policy_of(value), value_text(value)) < policy_of(value)->pool_count)
		value_fail(value, "two pools are named \"%s\"; rename one", value_text(value));
	read_name(value, field);
}

struct server_draft {
	struct policy_range *servers;
	uint16_t weight;
};

static void check_reachable(const struct value *value, const struct address *server)
{
	const struct settings *settings = &value->reader->config->settings;
	const char *text = value_text(value);
	struct next_hop hop;

	if (address_is_ipv4(server) ? server->bytes[12] == IN_LOOPBACKNET
				    : IN6_IS_ADDR_LOOPBACK((const struct in6_addr *)server->bytes))
		value_fail(value,
			   "%s is a loopback address, which no port reaches; give the "
			   "server's address on the network",
			   text);
	if (!settings_route(settings, server, &hop))
		value_fail(value,
			   "no port reaches %s; give a port an address in its subnet, or a "
			   "gateway of its family",
			   text);
	if (port_settings_owns(&settings->ports[hop.port], server))
		value_fail(value, "%s is Rushgate's own address; give the backend's", text);
}

static void read_server_address(const struct value *value, void *target)
{
	struct policy_range *servers = ((struct server_draft *)target)->servers;
	struct socket_address server = value_socket_address(value);

	check_reachable(value, &server.address);
	for (unsigned i = 0; i < servers->count; i++)
		if (socket_address_equal(&policy_of(value)->servers[servers->first + i], &server))
			value_fail(value, "%s is in the pool twice; keep one", value_text(value));
	*POLICY_APPEND(value, servers, server_count, servers) = server;
}

static void read_server(const struct value *value, void *servers)
{
	struct server_draft draft = {servers, .weight = 1};

	read_server_address(value, &draft);
	policy_of(value)->weights[policy_of(value)->server_count - 1] = draft.weight;
}

static void read_servers(const struct value *value, void *range)
{
	value_each_of_some(value, read_server, range);
}

static void read_balance(const struct value *value, void *balance)
{
	*(enum balance *)balance =
		value_choice(value, CHOICES("round_robin"),
			     CHOICES("least_requests", "hash_ip", "hash_user", "hash_item"));
}

#define POOL_FIELD(field) offsetof(struct policy_pool, field)

static const struct key pool_keys[] = {
	{"name", read_pool_name, POOL_FIELD(name), .required = "shop"},
	{"servers", read_servers, POOL_FIELD(servers), .required = "[\"198.18.0.10:8080\"]"},
	{"balance", read_balance, .offset = POOL_FIELD(balance)},
	{0},
};

static void read_pool(const struct value *value, void *unused)
{
	struct policy_pool pool = default_pool;

	(void)unused;
	value_read_mapping(value, pool_keys, &pool);
	if (pool.queue_length == QUEUE_NOT_GIVEN)
		pool.queue_length = pool.most_in_flight;
	*POLICY_APPEND(value, pools, pool_count, NULL) = pool;
}

void read_pools(const struct value *value, void *unused)
{
	value_each_of_some(value, read_pool, unused);
}

void read_pool_choice(const struct value *value, void *index)
{
	const struct policy *policy = policy_of(value);
	struct span first = policy_span(policy, policy->pools[0].name);
	uint16_t pool = find_pool(policy, value_text(value));

	if (pool == policy->pool_count)
		value_fail(value,
			   "no pool is named \"%.80s\"; add it under pools, or name one that "
			   "is there, such as \"%.*s\"",
			   value_text(value), (int)first.length, first.data);
	*(uint16_t *)index = pool;
}
