#include "unit/admit/fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "admit/explain.h"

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
				    .sold_out_items = capacity,
				    .blocked_users = capacity,
				    .reservations = capacity,
				    .purchases = capacity,
				    .stock_keys = capacity};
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

const char *file_holding(struct span bytes)
{
	static char path[32];
	static int file = -1;

	close(file);
	file = memfd_create("test", MFD_CLOEXEC);
	assert_int_equal(write(file, bytes.data, bytes.length), bytes.length);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	return path;
}

struct config *compile_sale(const char *rules, struct config_error *error)
{
	char *yaml;

	assert_true(
		asprintf(&yaml,
			 "ports: [{driver: dpdk, device: net_null0, addresses: [198.18.0.1/24]}]\n"
			 "pools: [{name: shop, servers: ['198.18.0.10:8080']}]\n"
			 "services: [{name: shop, listen: '198.18.0.1:80', pool: shop, %s}]\n"
			 "secret_file: %s\n%s\n",
			 rules, file_holding(sale.secrets.data ? sale.secrets : SPAN(SECRET)),
			 sale.top_keys
				 ?: "redis: {url: 'redis://127.0.0.1', stock_key: '{item}'}") > 0);

	struct config *config = config_parse(yaml, error);
	free(yaml);
	return config;
}

static struct config *compile_good_sale(const char *rules)
{
	struct config_error error;
	struct config *config = compile_sale(rules, &error);

	if (!config) {
		fail_msg("%s", error.message);
		abort();
	}
	return config;
}

void open_sale_with_buckets(const char *rules, uint32_t buckets)
{
	struct hash_key key = test_key();

	sale.config = compile_good_sale(rules);
	sale.lists = create_lists(16);
	sale.judge = judge_create(sale.config->policy, sale.lists, buckets, &key);
	sale.lcore.workspace = admit_workspace_create(&sale.lcore.counters);
	sale.lcore.now_ns = 1000 * NS_PER_S;
	assert_non_null(sale.judge);
}

void reload_sale(const char *rules)
{
	struct config *config = compile_good_sale(rules);
	struct succession *succession = test_calloc(1, sizeof(*succession));

	succession_plan(succession, sale.config->policy, config->policy, NULL);

	struct judge *judge = judge_succeed(sale.judge, succession);
	assert_non_null(judge);
	while (judge_convert_some_buckets(judge, sale.lcore.now_ns))
		;
	judge_destroy(sale.judge);
	config_free(sale.config);
	test_free(succession);
	sale.judge = judge;
	sale.config = config;
}

void restart_sale(const char *rules)
{
	int64_t offset_ns = judge_unix_offset_ns(sale.judge);
	struct hash_key key = test_key(), other;

	hash_key_derive(&other, &key, "another box");
	judge_destroy(sale.judge);
	config_free(sale.config);
	admit_workspace_destroy(sale.lcore.workspace);
	sale.config = compile_good_sale(rules);
	sale.judge = judge_create(sale.config->policy, sale.lists, 10000, &other);
	sale.lcore.workspace = admit_workspace_create(&sale.lcore.counters);
	judge_set_unix_offset(sale.judge, offset_ns);
}

void set_unix_time(int64_t time_s)
{
	judge_set_unix_offset(sale.judge, time_s * (int64_t)NS_PER_S - (int64_t)sale.lcore.now_ns);
}

void wait_ms(uint64_t duration_ms)
{
	sale.lcore.now_ns += duration_ms * NS_PER_MS;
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

void set_stock(const char *item, uint32_t units)
{
	lists_edit_stock(sale.lists, LIST_ADD, span_of(item), 0, units);
}

static const char *or_else(const char *text, const char *preset)
{
	return text ? text : preset;
}

const struct admit_request *request_of(struct question question)
{
	static _Thread_local char head[32768];
	static _Thread_local struct http_request http;
	static _Thread_local struct admit_request request;
	struct span body = span_of(or_else(question.body, ""));

	snprintf(head, sizeof(head),
		 "%s HTTP/1.1\r\nHost: %s\r\n%s%s%s%sContent-Length: %zu\r\n\r\n", question.line,
		 or_else(question.host, "shop.example"), question.user ? "Cookie: uid=" : "",
		 or_else(question.user, ""), question.user ? "\r\n" : "",
		 or_else(question.headers, ""), body.length);
	assert_int_equal(http_parse_request(span_of(head), sizeof(head), &http), HTTP_COMPLETE);

	request = (struct admit_request){
		.service = &sale.config->policy->services[0],
		.client = address_of(or_else(question.from, TEST_CLIENT)),
		.http = &http,
		.body = question.body_is_late ? SPAN("") : body,
		.has_body = !question.body_is_late,
	};
	return &request;
}

struct ruling rule_on(struct lcore *lcore, struct question question)
{
	const struct admit_request *request = request_of(question);
	struct ruling ruling =
		admit(sale.judge, lcore->workspace, request,
		      question.only_checks ? ADMIT_CHECK : ADMIT_SPEND, lcore->now_ns);

	if (ruling.is_offence)
		admit_note_offence(sale.judge, lcore->workspace, request, lcore->now_ns);
	return ruling;
}

static struct explanation explanation_of(const struct admit_request *request)
{
	struct explain_question question = {.client = request->client, .has_client = true};
	static char bytes[65536];
	char *end = span_put(span_put(bytes, request->http->head.bytes), request->body);
	struct explanation told;

	SHORT_TEXT_SET(question.service, SPAN("shop"));
	admit_explain(sale.judge, sale.lcore.workspace, &question,
		      (struct span){bytes, (size_t)(end - bytes)}, sale.lcore.now_ns, &told);
	return told;
}

const char *reason_of(const char *rule, struct question question)
{
	static struct explanation told;

	told = explanation_of(request_of(question));
	for (unsigned i = 0; i < told.finding_count; i++)
		if (strcmp(told.findings[i].rule, rule) == 0)
			return told.findings[i].reason;
	return "";
}

/* The door's steps, which a burst takes in turn. */
static struct ruling rule_in_steps(const struct admit_request *request)
{
	struct lcore *lcore = &sale.lcore;
	struct admit_case prepared;

	memset(&prepared, 0xff, sizeof(prepared));
	admit_route(sale.judge, lcore->workspace, request, &prepared);
	admit_weigh(sale.judge, lcore->workspace, request, &prepared, lcore->now_ns);
	return admit_decide(sale.judge, lcore->workspace, &prepared, ADMIT_CHECK, lcore->now_ns);
}

static void assert_explained(const struct admit_request *request, struct ruling ruling)
{
	enum verdict verdict = ruling.kind == RULING_REFUSE
				       ? reply_descriptions[ruling.reply].verdict
				       : ruling.would_be;
	struct explanation told = explanation_of(request);
	bool has_reason = false, has_objection = false;

	for (unsigned i = 0; i < told.finding_count; i++) {
		has_reason |= told.findings[i].verdict == verdict;
		has_objection |= told.findings[i].outcome != FINDING_PASSES;
	}
	assert_true(has_reason);
	assert_int_equal(has_objection, verdict != VERDICT_ADMITTED);
}

const char *verdict_on(struct question question)
{
	const struct admit_request *request = request_of(question);
	struct ruling stepwise = rule_in_steps(request);

	if (!question.body_is_late)
		assert_explained(request, stepwise);

	struct ruling ruling = rule_on(&sale.lcore, question);
	assert_int_equal(stepwise.kind, ruling.kind);
	assert_int_equal(stepwise.reply, ruling.reply);
	if (ruling.would_be != VERDICT_ADMITTED)
		return text_of("admitted, not %s", verdict_names[ruling.would_be]);
	return ruling.reply == REPLY_DISGUISED ? "disguised" : strchr(describe(ruling), ' ') + 1;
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
