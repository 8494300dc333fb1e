#include "controlplane/config/pools.h"

#include <ctype.h>

#include "controlplane/config/rules.h"

#define MOST_DURATION_MS (24 * 3600 * 1000)
#define DEFAULT_HOT_MS 30000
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

static bool is_mapping(const struct value *value)
{
	return value->node->type == YAML_MAPPING_NODE;
}

static void read_milliseconds(const struct value *value, void *field)
{
	uint64_t duration_ms;

	if (!duration_parse(value_text(value), &duration_ms) || duration_ms > MOST_DURATION_MS)
		value_fail(value,
			   "\"%.80s\" is not a duration from 1ms to 1d; write it like 500ms or 5s",
			   value_text(value));
	*(uint32_t *)field = (uint32_t)duration_ms;
}

static void read_percent(const struct value *value, void *field)
{
	struct span text = span_of(value_text(value));
	uint64_t percent;

	if (text.length == 0 || text.data[text.length - 1] != '%' ||
	    !number_parse(span_trimmed((struct span){text.data, text.length - 1}), &percent) ||
	    percent < 1 || percent > 100)
		value_fail(
			value,
			"\"%.80s\" is not a whole percentage from 1%% to 100%%; write it like 50%%",
			text.data);
	*(uint16_t *)field = (uint16_t)percent;
}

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

static const struct key server_keys[] = {
	{"address", read_server_address, .required = "\"198.18.0.10:8080\""},
	{"weight", read_uint16, offsetof(struct server_draft, weight), .least = 1,
	 .most = POLICY_MAX_WEIGHT},
	{0},
};

static void read_server(const struct value *value, void *servers)
{
	struct server_draft draft = {servers, .weight = 1};

	if (is_mapping(value))
		value_read_mapping(value, server_keys, &draft);
	else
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
		value_choice(value, CHOICES("round_robin", "least_requests", "hash_ip", "hash_user",
					    "hash_item"));
}

/* It goes into a request's head as it is. */
static bool is_one_word(struct span text, size_t most_bytes)
{
	for (size_t i = 0; i < text.length; i++)
		if (!isascii(text.data[i]) || !isgraph(text.data[i]))
			return false;
	return text.length > 0 && text.length <= most_bytes;
}

static void read_health_path(const struct value *value, void *field)
{
	struct span path = span_of(value_text(value));

	if (!is_one_word(path, POLICY_MAX_HEALTH_PATH_BYTES) || path.data[0] != '/')
		value_fail(value,
			   "\"%.80s\" is not a path; write it like /healthz, in at most %d bytes, "
			   "with spaces and non-ASCII percent-encoded",
			   path.data, POLICY_MAX_HEALTH_PATH_BYTES);
	*(struct policy_text *)field = policy_add_text(value, path);
}

static void read_health_host(const struct value *value, void *field)
{
	struct span host = span_of(value_text(value));

	if (!is_one_word(host, POLICY_MAX_HEALTH_HOST_BYTES) || strpbrk(host.data, "/@,"))
		value_fail(value, "\"%.80s\" is not a host; write it in ASCII like shop.example",
			   host.data);
	*(struct policy_text *)field = policy_add_text(value, host);
}

#define HEALTH_FIELD(field) offsetof(struct policy_health, field)

static const struct key health_keys[] = {
	{"path", read_health_path, .offset = HEALTH_FIELD(path)},
	{"host", read_health_host, .offset = HEALTH_FIELD(host)},
	{"status", read_uint16, HEALTH_FIELD(status), .least = 200, .most = 599},
	{"interval", read_milliseconds, .offset = HEALTH_FIELD(interval_ms)},
	{"timeout", read_milliseconds, .offset = HEALTH_FIELD(timeout_ms)},
	{"fall", read_uint16, HEALTH_FIELD(fall), .least = 1, .most = POLICY_MAX_HEALTH_STREAK},
	{"rise", read_uint16, HEALTH_FIELD(rise), .least = 1, .most = POLICY_MAX_HEALTH_STREAK},
	{0},
};

static void read_health(const struct value *value, void *target)
{
	struct policy_health *health = target;

	health->is_checked = true;
	if (is_mapping(value))
		value_read_mapping(value, health_keys, health);
	else if (value_text(value)[0] == '/')
		read_health_path(value, &health->path);
	else if (strcmp(value_text(value), "connect") != 0)
		value_fail(value, "\"%.80s\" is not a path; write one like /healthz, or connect",
			   value_text(value));
	if (health->path.length == 0 && (health->host.length > 0 || health->status != 0))
		value_fail(value, "a check without a path only connects; add path: /healthz, or "
				  "remove host and status");
}

#define BREAKER_FIELD(field) offsetof(struct policy_breaker, field)

static const struct key breaker_keys[] = {
	{"requests", read_uint16, BREAKER_FIELD(requests), .least = 1,
	 .most = POLICY_MAX_BREAKER_REQUESTS},
	{"failing", read_percent, .offset = BREAKER_FIELD(failing_percent)},
	{"trial_after", read_milliseconds, .offset = BREAKER_FIELD(trial_after_ms)},
	{"max_open", read_percent, .offset = BREAKER_FIELD(most_open_percent)},
	{0},
};

static void read_breaker(const struct value *value, void *target)
{
	struct policy_breaker *breaker = target;

	if (is_mapping(value))
		value_read_mapping(value, breaker_keys, breaker);
	else if (!value_boolean(value))
		breaker->requests = 0;
}

static void require_cap(const struct value *value, const struct policy_pool *pool)
{
	if (pool->most_in_flight == 0)
		value_fail(value, "a pool without a cap has no queue; add max_in_flight");
}

static void read_queue(const struct value *value, void *target)
{
	struct policy_pool *pool = target;

	require_cap(value, pool);
	pool->queue_length = value_number(value, 0, POLICY_MAX_IN_FLIGHT);
}

static void read_queue_timeout(const struct value *value, void *target)
{
	struct policy_pool *pool = target;

	require_cap(value, pool);
	read_milliseconds(value, &pool->queue_timeout_ms);
}

#define POOL_FIELD(field) offsetof(struct policy_pool, field)

static const struct key pool_keys[] = {
	{"name", read_pool_name, POOL_FIELD(name), .required = "shop"},
	{"servers", read_servers, POOL_FIELD(servers), .required = "[\"198.18.0.10:8080\"]"},
	{"balance", read_balance, .offset = POOL_FIELD(balance)},
	{"health", read_health, .offset = POOL_FIELD(health)},
	{"breaker", read_breaker, .offset = POOL_FIELD(breaker)},
	{"max_in_flight", read_uint32, POOL_FIELD(most_in_flight), .least = 1,
	 .most = POLICY_MAX_IN_FLIGHT},
	{"queue", .read = read_queue},
	{"queue_timeout", .read = read_queue_timeout},
	{"slow", read_milliseconds, .offset = POOL_FIELD(slow_ms)},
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

void read_priority(const struct value *value, void *priority)
{
	*(enum priority *)priority =
		PRIORITY_LOW + (int)value_choice(value, CHOICES("low", "normal", "high"));
}

static void read_hot_pool(const struct value *value, void *target)
{
	struct policy_route *route = target;

	read_pool_choice(value, &route->hot.pool);
	if (route->hot.pool == route->pool)
		value_fail(value, "that is the route's own pool; name another for its hot items");
}

static void read_hot_item(const struct value *value, void *target)
{
	struct policy_route *route = target;

	route_add_item(value, route->item_format, &route->hot.items);
}

static void read_hot_items(const struct value *value, void *route)
{
	value_each_of_some(value, read_hot_item, route);
}

static void read_hot_rate(const struct value *value, void *field)
{
	const char *text = value_text(value), *slash = strchr(text, '/');
	uint64_t count;

	if (!slash || !span_equal(span_trimmed(span_of(slash + 1)), SPAN("s")) ||
	    !number_parse(span_trimmed((struct span){text, slash - text}), &count) || count < 1 ||
	    count > POLICY_MAX_HOT_RATE)
		value_fail(value, "\"%.80s\" is not 1 to %d requests a second; write it like 200/s",
			   text, POLICY_MAX_HOT_RATE);
	*(uint32_t *)field = (uint32_t)count;
}

static void read_hot_duration(const struct value *value, void *target)
{
	struct policy_hot *hot = target;

	if (hot->per_second == 0)
		value_fail(value, "listed items are always hot; add rate, or remove this key");
	read_milliseconds(value, &hot->lasts_ms);
}

static const struct key hot_keys[] = {
	{"pool", read_hot_pool, .required = "hot"},
	{"items", .read = read_hot_items},
	{"rate", read_hot_rate, .offset = offsetof(struct policy_route, hot.per_second)},
	{"for", read_hot_duration, .offset = offsetof(struct policy_route, hot)},
	{0},
};

void read_hot(const struct value *value, void *target)
{
	struct policy_route *route = target;

	route_require_item(value, route);
	route->hot.lasts_ms = DEFAULT_HOT_MS;
	value_read_mapping(value, hot_keys, route);
	if (!policy_has_hot_items(&route->hot))
		value_fail(value,
			   "nothing says which items are hot; add items, or a rate like 200/s");
}
