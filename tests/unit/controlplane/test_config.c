#include <stdio.h>
#include <stdlib.h>

#include "controlplane/config/config.h"
#include "controlplane/config/syntax.h"
#include "samples.h"
#include "unit/unit.h"

static struct config *config;

static const struct policy *compile(const char *yaml)
{
	struct config_error error;

	config_free(config);
	config = config_parse(yaml, &error);
	if (!config) {
		fail_msg("%s", error.message);
		abort(); /* cmocka does not declare that a failure never returns */
	}
	return config->policy;
}

static void assert_text(struct policy_text text, const char *expected)
{
	struct span actual = policy_span(config->policy, text);

	if (!span_equal(actual, span_of(expected)))
		fail_msg("\"%.*s\" is not \"%s\"", (int)actual.length, actual.data, expected);
}

static void assert_status(struct policy_reply reply, const char *status)
{
	assert_text((struct policy_text){reply.head.offset + strlen("HTTP/1.1 "), 3}, status);
}

static void the_least_configuration_gets_every_default(void **state)
{
	const struct policy *policy = compile(WITH(""));

	(void)state;
	assert_int_equal(config->settings.lcore_count, 1);
	assert_int_equal(config->settings.hugepages, HUGEPAGES_IF_PRESENT);
	assert_int_equal(config->settings.ports[0].mtu, 1500);
	assert_int_equal(config->settings.tables.blacklist_addresses, 2000000);
	assert_int_equal(policy->sizes.head_bytes, 32768);
	assert_int_equal(policy->timeouts.connect_ms, 3000);
	assert_int_equal(policy->blacklist_action, BLACKLIST_DROP);
	assert_false(config->redis.configured);
	assert_string_equal(config->socket_path, "/run/rushgate/control.sock");
	assert_text(policy->services[0].client_header, "X-Forwarded-For");
	assert_int_equal(policy->services[0].routes.count, 1);
	assert_text(policy->routes[0].name, "unmatched");
	assert_text(policy->routes[0].path, "");
}

static void settings_reach_their_fields(void **state)
{
	const struct policy *policy = compile(WITH_PORTS(
		"[{device: a, addresses: [198.18.0.1/24, '2001:db8::1/64'], mtu: 1400,"
		"  gateways: [198.18.0.2, 'fe80::1']},"
		" {device: b, addresses: 198.18.1.1/24, vlan: 7}]") "dataplane: {lcores: [3, 3], "
								    "hugepages: no, idle: spin, "
								    "tables: {buckets: 99}}\n"
								    "timeouts: {backend_idle: "
								    "1.5s}\n"
								    "sizes: {json_depth: 4}\n"
								    "blacklist: {action: refuse, "
								    "entries: 198.19.0.77/24}\n");
	const struct settings *settings = &config->settings;
	char text[ADDRESS_TEXT_BYTES];

	(void)state;
	assert_int_equal(settings->lcore_count, 2);
	assert_int_equal(settings->lcore_cpus[1], 3);
	assert_int_equal(settings->hugepages, HUGEPAGES_NEVER);
	assert_int_equal(settings->idle, IDLE_SPIN);
	assert_int_equal(settings->tables.buckets, 99);
	assert_int_equal(settings->ports[0].mtu, 1400);
	assert_int_equal(settings->ports[0].gateway_count, 2);
	assert_int_equal(settings->ports[1].vlan, 7);
	assert_string_equal(prefix_format(&settings->ports[1].addresses[0], text), "198.18.1.1/24");
	assert_int_equal(policy->timeouts.backend_idle_ms, 1500);
	assert_int_equal(policy->sizes.json_depth, 4);
	assert_int_equal(policy->blacklist_action, BLACKLIST_REFUSE);
	assert_string_equal(prefix_format(config->blacklist.entries.prefixes, text),
			    "198.19.0.0/24");
}

static void routes_take_their_service_s_pool_whatever_the_order_of_keys(void **state)
{
	const struct policy *policy =
		compile("services:\n"
			"- {name: a, listen: '198.18.0.1:80', pool: one}\n"
			"- routes: [{path: /x/}, {name: y, path: /y, pool: one}]\n"
			"  pool: two\n"
			"  listen: ['198.18.0.1:20000', '198.18.9.9:80']\n"
			"  name: b\n"
			"pools: [{name: one, servers: '198.18.0.10:80'}, {name: two, servers: "
			"'198.18.0.11:80'}]\n" PORTS);
	const struct policy_route *routes = &policy->routes[policy->services[1].routes.first];

	(void)state;
	assert_int_equal(policy->listeners[2].service, 1);
	assert_int_equal(policy->services[1].routes.count, 3);
	assert_text(routes[0].name, "/x");
	assert_int_equal(routes[0].pool, 1);
	assert_int_equal(routes[1].pool, 0);
	assert_text(routes[2].name, "unmatched");
	assert_int_equal(routes[2].pool, 1);
}

static void words_are_spelled_as_the_judge_compares_them(void **state)
{
	const struct policy *policy = compile(WITH_ROUTES(
		"{path: '/{item}', methods: post, hosts: shop.example., items: [+042, 000],"
		" item_format: integer}"));
	const struct policy_route *route = &policy->routes[0];

	(void)state;
	assert_text(policy->words[route->methods.first], "POST");
	assert_text(policy->words[route->hosts.first], "shop.example");
	assert_text(policy->words[route->items.first], "42");
	assert_text(policy->words[route->items.first + 1], "0");
}

static void a_list_under_per_is_one_key(void **state)
{
	const struct policy *policy = compile(
		WITH_SERVICE("user: cookie:uid, limits: {per: [user, 'json:a.b'], rate: 1/s}"));
	const struct policy_source *parts = &policy->sources[policy->limits[0].key.first];

	(void)state;
	assert_int_equal(policy->limit_count, 1);
	assert_int_equal(policy->limits[0].key.count, 2);
	assert_int_equal(parts[0].kind, SOURCE_USER);
	assert_int_equal(parts[1].kind, SOURCE_JSON);
	assert_text(parts[1].name, "a.b");
}

static void a_burst_is_one_second_s_worth_unless_given(void **state)
{
	static const struct {
		const char *keys;
		uint64_t interval_ns;
		uint32_t burst;
	} cases[] = {
		{"rate: 200/s", 5000000, 200},   {"rate: 1/5s", 5 * NS_PER_S, 1},
		{"rate: 150/min", 400000000, 2}, {"rate: 1/h, burst: 5", 3600 * NS_PER_S, 5},
		{"rate: 3 / s", 333333334, 3},   {"rate: 1/100ms", 100000000, 10},
	};
	char yaml[512];

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		snprintf(yaml, sizeof(yaml), WITH_LIMIT("per: ip, %s"), cases[i].keys);
		assert_int_equal(compile(yaml)->limits[0].interval_ns, cases[i].interval_ns);
		assert_int_equal(config->policy->limits[0].burst, cases[i].burst);
	}
}

static void routes_that_an_earlier_one_only_overlaps_are_accepted(void **state)
{
	(void)state;
	assert_int_equal(compile(WITH_ROUTES("{name: a, path: /buy, methods: HEAD},"
					     "{name: b, path: /buy, methods: GET},"
					     "{name: c, path: /buy, hosts: a.example},"
					     "{name: d, path: /buy, item: 'query:a', items: 1},"
					     "{name: e, path: /buy, item: 'query:b', items: 1},"
					     "{name: f, path: /buy}, {path: '/buy/{item}'},"
					     "{path: '/buy/*'}, {path: /}, {path: '/*'}"))
				 ->route_count,
			 11);
}

static void a_custom_reply_is_rendered_beside_the_short_one(void **state)
{
	const struct policy *policy = compile(WITH(
		"responses: {sold_out: {status: 302, body: '<p>é', headers: {Location: /gone}}}"));

	(void)state;
	assert_text(policy->replies[REPLY_SOLD_OUT].head,
		    "HTTP/1.1 302 Found\r\nContent-Type: text/html; charset=utf-8\r\n"
		    "Content-Length: 5\r\nCache-Control: no-store\r\nLocation: /gone\r\n");
	assert_text(policy->replies[REPLY_SOLD_OUT].body, "<p>é");
	assert_text(policy->short_replies[REPLY_SOLD_OUT].head,
		    "HTTP/1.1 410 Gone\r\nContent-Type: application/json\r\n"
		    "Content-Length: 20\r\nCache-Control: no-store\r\n");
	assert_text(policy->short_replies[REPLY_SOLD_OUT].body, "{\"error\":\"sold_out\"}");
}

static void size_refusals_keep_their_status_unless_invalid_sets_one(void **state)
{
	const struct policy *policy = compile(WITH("responses: {invalid: {body: bad}}"));

	(void)state;
	assert_status(policy->replies[REPLY_INVALID], "400");
	assert_status(policy->replies[REPLY_HEAD_TOO_LARGE], "431");
	assert_text(policy->replies[REPLY_HEAD_TOO_LARGE].body, "bad");

	policy = compile(WITH("responses: {invalid: {status: 422}}"));
	assert_status(policy->replies[REPLY_BODY_TOO_LARGE], "422");
	assert_text(policy->replies[REPLY_BODY_TOO_LARGE].body, "{\"error\":\"invalid\"}");
	assert_status(policy->replies[REPLY_OVERLOADED], "503");
}

static void anchors_and_merges_are_followed(void **state)
{
	const struct policy *policy =
		compile(WITH_ROUTES("&base {name: a, path: /a, limits: &slow {per: ip, rate: 7/s}},"
				    "{<<: *base, name: b, path: /b}, {path: /c, limits: *slow}"));

	(void)state;
	assert_text(policy->routes[1].path, "/b");
	assert_int_equal(policy->limits[policy->routes[1].limits.first].burst, 7);
	assert_int_equal(policy->limit_count, 3);
}

static void a_file_from_windows_with_emptied_sections_is_read(void **state)
{
	const struct policy *policy = compile(
		"\xef\xbb\xbf# 秒杀\r\n---\r\n" WITH("blacklist:\r\n#  entries: x\r\nredis: ~\r\n"
						     "sizes:\r\n  json_depth: 9  \r\n---\r"));

	(void)state;
	assert_int_equal(policy->sizes.json_depth, 9);
}

static void redis_urls_are_taken_apart(void **state)
{
	static const char *const cases[][2] = {
		{"redis://cache", "cache 6379 0 - -"},
		{"redis://cache:1/", "cache 1 0 - -"},
		{"redis://[::1]:7000/3", "::1 7000 3 - -"},
		{"redis://:p@ss/%2f@cache/1", "cache 6379 1 - p@ss//"},
		{"redis://gate:a:b@cache", "cache 6379 0 gate a:b"},
		{"unix:///run/redis@1.sock", "/run/redis@1.sock 0 0 - -"},
		{"unix://:pw@/r.sock?db=2", "/r.sock 0 2 - pw"},
	};
	char text[512];

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		snprintf(text, sizeof(text), WITH("redis: {url: '%s'}"), cases[i][0]);
		compile(text);

		const struct redis_config *redis = &config->redis;
		snprintf(text, sizeof(text), "%.40s %u %u %s %s", redis->seeds[0].host,
			 redis->seeds[0].port, redis->database, redis->user ? redis->user : "-",
			 redis->password ? redis->password : "-");
		assert_string_equal(text, cases[i][1]);
	}
}

static void durations_need_a_known_unit(void **state)
{
	static const char *const refused[] = {"",     "10",   "s",     "0s", "-1s",    "1e3s",
					      "0x1s", "infs", "1h30m", "1M", "1.2.3s", "99999999d"};
	uint64_t ms;

	(void)state;
	assert_true(duration_parse("10m", &ms) && ms == 600000);
	assert_true(duration_parse("10 min", &ms) && ms == 600000);
	assert_true(duration_parse("0.29s", &ms) && ms == 290);
	assert_true(duration_parse("2d", &ms) && ms == 172800000);
	for (size_t i = 0; i < ARRAY_LENGTH(refused); i++)
		assert_false(duration_parse(refused[i], &ms));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_least_configuration_gets_every_default),
		cmocka_unit_test(settings_reach_their_fields),
		cmocka_unit_test(routes_take_their_service_s_pool_whatever_the_order_of_keys),
		cmocka_unit_test(words_are_spelled_as_the_judge_compares_them),
		cmocka_unit_test(a_list_under_per_is_one_key),
		cmocka_unit_test(a_burst_is_one_second_s_worth_unless_given),
		cmocka_unit_test(routes_that_an_earlier_one_only_overlaps_are_accepted),
		cmocka_unit_test(a_custom_reply_is_rendered_beside_the_short_one),
		cmocka_unit_test(size_refusals_keep_their_status_unless_invalid_sets_one),
		cmocka_unit_test(anchors_and_merges_are_followed),
		cmocka_unit_test(a_file_from_windows_with_emptied_sections_is_read),
		cmocka_unit_test(redis_urls_are_taken_apart),
		cmocka_unit_test(durations_need_a_known_unit),
	};
	int failures = cmocka_run_group_tests(tests, NULL, NULL);

	config_free(config);
	return failures;
}
