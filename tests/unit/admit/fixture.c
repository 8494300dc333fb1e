#include "unit/admit/fixture.h"

#include <stdio.h>

struct sale sale;

static struct hash_key test_key(void)
{
	struct hash_key key;

	hash_key_init(&key, hash_fastest_kind(), (const uint8_t *)"sixteen or more bytes");
	return key;
}

struct address address_of(const char *text)
{
	struct address address;

	assert_true(address_parse(span_of(text), &address));
	return address;
}

struct lists *create_lists(uint32_t capacity)
{
	struct table_sizes sizes = {.blacklist_addresses = capacity,
				    .blacklist_cidrs = capacity,
				    .allowlist_entries = capacity,
				    .sold_out_items = capacity};
	struct hash_key key = test_key();
	struct lists *lists = lists_create(&sizes, &key);

	assert_non_null(lists);
	return lists;
}

void edit_prefix(struct lists *lists, enum list_id list, enum list_edit edit, const char *text)
{
	struct prefix prefix;

	assert_true(prefix_parse(span_of(text), &prefix));
	lists_edit_prefix(lists, list, edit, &prefix);
}

void open_sale_with_buckets(const char *rules, uint32_t buckets)
{
	const char *yaml =
		text_of("ports: [{driver: dpdk, device: net_null0, addresses: [198.18.0.1/24]}]\n"
			"pools: [{name: shop, servers: ['198.18.0.10:8080']}]\n"
			"services: [{name: shop, listen: '198.18.0.1:80', pool: shop, %s}]\n",
			rules);
	struct hash_key key = test_key();
	struct config_error error;

	sale.config = config_parse(yaml, &error);
	if (!sale.config) {
		fail_msg("%s", error.message);
		return;
	}
	sale.lists = create_lists(16);
	sale.judge = judge_create(sale.config->policy, sale.lists, buckets, &key);
	sale.lcore.workspace = admit_workspace_create(&sale.lcore.counters);
	sale.lcore.now_ns = 1000 * NS_PER_S;
	assert_non_null(sale.judge);
}

void open_sale(const char *rules)
{
	open_sale_with_buckets(rules, 10000);
}

int close_sale(void **state)
{
	(void)state;
	admit_workspace_destroy(sale.lcore.workspace);
	judge_destroy(sale.judge);
	lists_destroy(sale.lists);
	if (sale.config)
		config_free(sale.config);
	memset(&sale, 0, sizeof(sale));
	return 0;
}

void sell_out(const char *item)
{
	lists_edit_item(sale.lists, LIST_SOLD_OUT, LIST_ADD, span_of(item));
}

static const char *or_else(const char *text, const char *preset)
{
	return text ? text : preset;
}

struct ruling rule_on(struct lcore *lcore, struct question question)
{
	static _Thread_local char head[32768];
	struct span body = span_of(or_else(question.body, ""));
	struct http_request http;

	snprintf(head, sizeof(head),
		 "%s HTTP/1.1\r\nHost: %s\r\n%s%s%s%sContent-Length: %zu\r\n\r\n", question.line,
		 or_else(question.host, "shop.example"), question.user ? "Cookie: uid=" : "",
		 or_else(question.user, ""), question.user ? "\r\n" : "",
		 or_else(question.headers, ""), body.length);
	assert_int_equal(http_parse_request(span_of(head), sizeof(head), &http), HTTP_COMPLETE);

	struct admit_request request = {
		.service = &sale.config->policy->services[0],
		.client = address_of(or_else(question.from, TEST_CLIENT)),
		.http = &http,
		.body = question.body_is_late ? SPAN("") : body,
		.has_body = !question.body_is_late,
	};
	return admit(sale.judge, lcore->workspace, &request,
		     question.only_checks ? ADMIT_CHECK : ADMIT_SPEND, lcore->now_ns);
}

const char *describe(struct ruling ruling)
{
	const struct policy *policy = sale.config->policy;
	struct span route = policy_span(policy, policy->routes[ruling.route].name);
	const char *verdict = ruling.kind == RULING_ADMIT ? "admitted"
			      : ruling.kind == RULING_NEEDS_BODY
				      ? "needs_body"
				      : reply_descriptions[ruling.reply].name;

	if (ruling.retry_after_s > 0)
		return text_of("%.*s %s %u", (int)route.length, route.data, verdict,
			       ruling.retry_after_s);
	return text_of("%.*s %s", (int)route.length, route.data, verdict);
}

unsigned count_admitted(unsigned times, struct question question)
{
	unsigned admitted = 0;

	for (unsigned i = 0; i < times; i++)
		admitted += rule_on(&sale.lcore, question).kind == RULING_ADMIT;
	return admitted;
}

const char *text_of(const char *format, ...)
{
	static _Thread_local char text[16384];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	return text;
}
