#include <stdio.h>
#include <stdlib.h>

#include "controlplane/config/config.h"
#include "samples.h"
#include "unit/unit.h"

/* Every refusal names the file and line, and has a remedy after a semicolon. */
static void assert_refused(const char *yaml, const char *expected)
{
	struct config_error error;

	if (config_parse(yaml, &error))
		fail_msg("accepted, in place of \"%s\"", expected);
	if (!strstr(error.message, expected) || !strstr(error.message, "; ") ||
	    strstr(error.message, "configuration:") != error.message ||
	    strstr(error.message, "hunter2"))
		fail_msg("\"%s\" in place of \"%s\"", error.message, expected);
}

static void mistaken_keys_are_named_with_their_line(void **state)
{
	(void)state;
	assert_refused(WITH("blaklist: {}"),
		       ":4: unknown key \"blaklist\"; did you mean \"blacklist\"?");
	assert_refused(WITH_ROUTES("{path: /, method: GET}"),
		       ":3: services.routes: unknown key \"method\"; did you mean \"methods\"?");
	assert_refused(WITH("sizes:\n  colour: 1"),
		       ":5: sizes: unknown key \"colour\"; the keys here are head_bytes,");
	assert_refused(WITH("sizes: {}\nsizes: {}"), ":5: sizes: already given on line 4");
	assert_refused(WITH("redis: {url:redis://:hunter2@cache}"), "\"url\" runs into its value");
	assert_refused(WITH("control: {metrics: ':9470'}"), "control.metrics: \":9470\" is not");
	assert_refused(WITH("control: {user: no-such}"), ":4: control.user: this machine has no");
	assert_refused(WITH("control: {group: -1}"), ":4: control.group: this machine has no");
	assert_refused(PORTS POOLS, "\"services\" is missing");
	assert_refused(WITH_LIMIT("per: ip, rate: "), ":3: services.limits: \"rate\" is missing");
}

static void broken_yaml_is_explained(void **state)
{
	(void)state;
	assert_refused("# nothing\n", "the file is empty");
	assert_refused("<html>", "expected \"key: value\" pairs");
	assert_refused(WITH("sizes:\n\tjson_depth: 3"), ":5: YAML allows no tab");
	assert_refused(WITH("# 秒杀\nsizes:\n\tjson_depth: 3"), ":6: YAML allows no tab");
	assert_refused(WITH_ROUTES("{path: /item/{item}}"), ":3: not valid YAML");
	assert_refused(WITH("# caf\xe9 noir"), ":4: invalid trailing UTF-8");
	assert_refused(WITH("---\nsizes: {}"), ":5: a second YAML document");
	assert_refused(WITH("sizes: *nowhere"), ":4: not valid YAML: found undefined alias");
	assert_refused(WITH("responses: {sold_out: {body: {error: gone}}}"), "put quotes around");
	assert_refused(WITH_ROUTES("{path: \"/a\\0b\"}"), "NUL");
}

static void bad_values_say_how_to_write_them(void **state)
{
	(void)state;
	assert_refused(WITH_LIMIT("per: ip, rate: 10r/s"), ":3: services.limits.rate: \"10r/s\"");
	assert_refused(WITH_LIMIT("per: ip, rate: 0/s"), "is not a rate");
	assert_refused(WITH_LIMIT("per: ip, rate: 5/"), "is not a rate");
	assert_refused(WITH_LIMIT("per: ip, rate: 2000000000/s"), "lower it");
	assert_refused(WITH_LIMIT("per: ip, rate: 1/s, burst: 0"), "from 1 to");
	assert_refused(WITH_LIMIT("per: ip, rate: 1/d, burst: 60000"), "from 1 to 53375");
	assert_refused(WITH_LIMIT("per: address, rate: 1/s"), "write ip, user, item");
	assert_refused(WITH_LIMIT("per: [], rate: 1/s"), "the list is empty");
	assert_refused(WITH_SERVICE("user: ip"), "is not a source");
	assert_refused(WITH_SERVICE("user: [cookie: uid]"), "with no space");
	assert_refused(WITH_SERVICE("user: 'json:a..b'"), "no usable name");
	assert_refused(WITH_ROUTES("{path: /, methods: 'GET, POST'}"), "is not a method");
	assert_refused(WITH_ROUTES("{path: /, methods: []}"), "the list is empty");
	assert_refused(WITH_ROUTES("{path: /, hosts: '*.example'}"), "is not a host name");
	assert_refused(WITH_ROUTES("{path: '/{item}', item_format: integer, items: x}"),
		       "whole number");
	assert_refused(WITH("timeouts: {idle: 30}"), "timeouts.idle: \"30\" is not a duration");
	assert_refused(WITH("sizes: {head_bytes: 32k}"), "from 1024 to 65000");
	assert_refused(WITH("blacklist: {entries: [198.18.0.1/33]}"), "is not an address or CIDR");
	assert_refused(WITH("sizes:\n  a:\xc2\xa0x\n  b: y"), "line 5 has a no-break space");
	assert_refused(WITH("sizes:\n\xe3\x80\x80head_bytes: 2000"),
		       "line 5 has a full-width space");
	assert_refused(WITH("blacklist: {files: /nonexistent}"), "cannot read /nonexistent");
	assert_refused(WITH_PORTS("{device: a, addresses: 198.18.0.1}"), "subnet's length");
	assert_refused(WITH_POOLS("{name: shop, servers: 'shop.example:80'}"), "numeric address");
	assert_refused(WITH("redis: {url: 'redis://:hunter2@cache:x'}"), "the port is not");
	assert_refused(WITH("redis: {url: 'rediss://:hunter2@cache'}"), "TLS");
	assert_refused(WITH("redis: 'redis://:hunter2@cache'"), "the keys here are url");
}

static void paths_that_could_never_match_are_refused(void **state)
{
	static const char *const paths[] = {
		"buy",     "/buy?x=1",      "/a%20b",         "/a//b",
		"/a/../b", "/a/.",          "/a;v=1",         "/a*",
		"/*/b",    "/{sku}",        "/{item}/{item}", "/{item}.html",
		"/a}",     "/item/:id/buy", "/item/<int:id>", "/item/[id]",
	};
	char yaml[512];

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(paths); i++) {
		snprintf(yaml, sizeof(yaml), WITH_ROUTES("{path: '%s'}"), paths[i]);
		assert_refused(yaml, ":3: services.routes.path: ");
	}
}

static void xdp_keys_need_an_xdp_port_and_an_interface(void **state)
{
	(void)state;
	assert_refused(WITH_PORTS("{device: a, addresses: 198.18.0.1/24, xdp_mode: native}"),
		       "only an XDP port");
	assert_refused(WITH_PORTS("{device: a, addresses: 198.18.0.1/24, answer_syns: kernel}"),
		       "only an XDP port");
	assert_refused(
		WITH_PORTS("{device: '0000:3b:00.0', addresses: 198.18.0.1/24, driver: xdp}"),
		"not an interface's name");
	assert_refused(WITH_PORTS("[{driver: xdp, device: a, addresses: 198.18.0.1/24},"
				  "{device: b, addresses: 198.18.1.1/24}]"),
		       "the same driver");
	assert_refused(WITH("dataplane: {source_ports: 61000-61010}"), "at least 64 ports");
	assert_refused(WITH("dataplane: {source_ports: 61000}"), "like 61000-65535");
}

static void contradictions_in_the_network_are_refused(void **state)
{
	(void)state;
	assert_refused(WITH_POOLS("{name: shop, servers: '198.19.0.1:80'}"), "no port reaches");
	assert_refused(WITH_POOLS("{name: shop, servers: '127.0.0.1:80'}"), "loopback");
	assert_refused(WITH_POOLS("{name: shop, servers: '198.18.0.1:81'}"), "own address");
	assert_refused(WITH_POOLS("{name: shop, servers: ['198.18.0.9:80', '198.18.0.9:80']}"),
		       "twice");
	assert_refused(WITH_POOLS("{name: other, servers: '198.18.0.9:80'}"), "no pool is named");
	assert_refused(WITH_PORTS("{device: a, addresses: 198.18.0.1/24, gateways: 198.18.1.2}"),
		       "none of this port's subnets");
	assert_refused(WITH_PORTS("{device: a, addresses: 198.18.0.1/24, gateways: 'fe80::1'}"),
		       "none of this port's subnets");
	assert_refused(WITH_PORTS("{device: a, addresses: 198.18.0.1/24,"
				  " gateways: [198.18.0.2, 198.18.0.3]}"),
		       "second gateway");
	assert_refused(WITH_PORTS("[&a {device: a, addresses: 198.18.0.1/24}, *a]"), "both ports");
	assert_refused(PORTS POOLS "services: {name: a, pool: shop, listen: '0.0.0.0:80'}",
		       "wildcard");
	assert_refused(PORTS POOLS "services: {name: a, pool: shop, listen: '[2001:db8::1]:80'}",
		       "no port has an IPv6 address");
	assert_refused(PORTS POOLS
		       "services:\n- &a {name: a, pool: shop, listen: '198.18.0.1:80'}\n"
		       "- {<<: *a, name: b}",
		       "listened on twice");
}

static void contradictions_in_the_rules_are_refused(void **state)
{
	(void)state;
	assert_refused(WITH_LIMIT("per: user, rate: 1/s"), "who the user is");
	assert_refused(WITH_LIMIT("per: item, rate: 1/s"), "what the item is");
	assert_refused(WITH_ROUTES("{path: /, limits: {per: [ip, item], rate: 1/s}}"),
		       "what the item is");
	assert_refused(WITH_ROUTES("{path: /, items: 1}"), "has no item");
	assert_refused(WITH_SERVICE("client_from: proxy_protocol"), "add trusted_proxies");
	assert_refused(WITH_ROUTES("{name: a, path: /a}, {name: a, path: /b}"), "two routes");
	assert_refused(WITH_ROUTES("{name: unmatched, path: /a}"), "choose another");
	assert_refused(WITH_ROUTES("{path: '/a/*'}, {path: /A}"), "\"/A\" is never reached");
	assert_refused(WITH_ROUTES("{path: '/{item}/b'}, {path: /a/b}"), "never reached");
	assert_refused(WITH_ROUTES("{path: /a, methods: GET}, {name: b, path: /a, methods: HEAD}"),
		       "never reached");
	assert_refused(
		WITH_SERVICE("limits: [&l {per: ip, rate: 1/s}, *l, *l, *l, *l, *l, *l, *l, *l],"
			     "routes: {path: /, limits: [*l, *l, *l, *l, *l, *l, *l, *l]}"),
		"at most 16 limits");
}

static void assert_accepted(const char *yaml)
{
	struct config_error error;
	struct config *config = config_parse(yaml, &error);

	if (config)
		config_free(config);
	else
		fail_msg("%s", error.message);
}

static void a_rule_that_could_never_apply_is_refused(void **state)
{
	(void)state;
	assert_refused(WITH_ROUTES("{path: /, item: 'json:items[0].sku'}"), "arrays are not");
	assert_refused(WITH_ROUTES("{path: /, item: 'json:items.0.sku'}"), "arrays are not");
	assert_refused(WITH_SERVICE("user: 'json:$.uid'"), "a wildcard");
	assert_refused(WITH_ROUTES("{path: /, item: 'header:Content-Length'}"), "rules never see");
	assert_refused(WITH_LIMIT("per: 'header:proxy_authorization', rate: 1/s"), "never see");
	assert_refused(WITH_ROUTES("{path: /, sold_out: ignore}"), "has no item");
	assert_accepted(WITH_ROUTES("{sold_out: ignore, path: '/items:buy',"
				    " item: ['json:v2.3d.$id', 'form:a[0]', 'header:Tea']}"));
}

static void a_route_that_earlier_ones_share_among_them_is_refused(void **state)
{
#define AFTER(first, second, third)                                                             \
	WITH_ROUTES("{name: a, path: '/{item}', " first "}, {name: b, path: '/{item}', " second \
		    "}, {name: c, path: '/{item}', " third "}")
	(void)state;
	assert_refused(AFTER("methods: GET", "methods: POST", "methods: [GET, POST]"),
		       "\"c\" is never reached");
	assert_refused(AFTER("hosts: x", "hosts: y", "hosts: [y, x]"), "\"c\" is never reached");
	assert_refused(AFTER("items: 1", "items: 2", "items: [1, 2]"), "\"c\" is never reached");
	assert_accepted(AFTER("methods: GET", "methods: POST", "methods: [GET, PUT]"));
	assert_accepted(AFTER("methods: GET", "methods: POST", "hosts: x"));
	assert_accepted(AFTER("methods: GET", "hosts: x", "methods: [GET, POST], hosts: [x, y]"));
}

static void a_reply_cannot_break_http_framing(void **state)
{
#define REPLY(keys) WITH("responses: {sold_out: {" keys "}}")
	(void)state;
	assert_refused(REPLY("status: 204"), "cannot have a body");
	assert_refused(REPLY("status: 101"), "from 200 to 599");
	assert_refused(REPLY("headers: {A: \"b\\r\\nC: d\"}"), "line break");
	assert_refused(REPLY("content_type: \"a/b\\n\""), "line break");
	assert_refused(REPLY("headers: {'A: b': c}"), "not a header name");
	assert_refused(REPLY("headers: {content-length: 1}"), "decides content-length itself");
	assert_refused(REPLY("headers: {Connection: close}"), "decides Connection itself");
	assert_refused(REPLY("headers: {Cache-Control: public}"), "decides Cache-Control itself");
	assert_refused(REPLY("body: a, file: /dev/null"), "keep one");
	assert_refused(REPLY("file: /dev/zero"), "over 32 MB");
}

static void anchors_and_brackets_cannot_multiply_the_work(void **state)
{
	static char yaml[1 << 20];
	int used = snprintf(yaml, sizeof(yaml), "sizes: {<<: [&m0 {}");

	(void)state;
	for (int i = 1; i < 60; i++)
		used += snprintf(yaml + used, sizeof(yaml) - used, ", &m%d {<<: [*m%d, *m%d]}", i,
				 i - 1, i - 1);
	snprintf(yaml + used, sizeof(yaml) - used, "]}\n" WITH(""));
	assert_refused(yaml, "merges more than");
	assert_refused(WITH("sizes: &loop {<<: *loop}"), "merges more than");
	assert_refused(WITH("blacklist: {entries: &loop [*loop]}"), "expected one value");

	memset(yaml, '[', sizeof(yaml) - 1);
	assert_refused(yaml, "nested deeper");
}

static void one_route_too_many_is_refused(void **state)
{
	static char yaml[32768];
	int used = snprintf(yaml, sizeof(yaml),
			    PORTS POOLS "services:\n  name: a\n  listen: 198.18.0.1:80\n"
					"  pool: shop\n  routes:\n");

	(void)state;
	for (int i = 0; i < POLICY_MAX_ROUTES; i++)
		used += snprintf(yaml + used, sizeof(yaml) - used, "  - path: /%d\n", i);
	assert_refused(yaml, "at most 512 routes");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(mistaken_keys_are_named_with_their_line),
		cmocka_unit_test(broken_yaml_is_explained),
		cmocka_unit_test(bad_values_say_how_to_write_them),
		cmocka_unit_test(paths_that_could_never_match_are_refused),
		cmocka_unit_test(xdp_keys_need_an_xdp_port_and_an_interface),
		cmocka_unit_test(contradictions_in_the_network_are_refused),
		cmocka_unit_test(contradictions_in_the_rules_are_refused),
		cmocka_unit_test(a_rule_that_could_never_apply_is_refused),
		cmocka_unit_test(a_route_that_earlier_ones_share_among_them_is_refused),
		cmocka_unit_test(a_reply_cannot_break_http_framing),
		cmocka_unit_test(anchors_and_brackets_cannot_multiply_the_work),
		cmocka_unit_test(one_route_too_many_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
