/* The verdict is admit's own. Each rule then adds a finding: see `rules`. */
#include "admit/explain.h"

#include <stdarg.h>
#include <stdio.h>

#include "admit/budgets.h"
#include "admit/fleet.h"
#include "admit/inquiry.h"
#include "common/replies.h"
#include "http/client.h"
#include "http/reply.h"

#define MOST_NEAR_MISSES 3

void admit_identify(const struct judge *judge, struct admit_workspace *workspace,
		    const struct admit_request *request, uint16_t route, struct decision *decision)
{
	const struct policy *policy = judge->policy;
	struct http_scratch scratch = workspace_scratch(workspace);
	struct key_reader reader = {policy, &judge->key, request, &scratch};
	struct route_match match;
	bool has_item = request->http &&
			router_match(&judge->router, &reader, &match) == ROUTE_CHOSEN &&
			match.item.state == KEY_FOUND;

	decision->client = request->client;
	SHORT_TEXT_SET(decision->service, policy_span(policy, request->service->name));
	SHORT_TEXT_SET(decision->route, route < policy->route_count
						? policy_span(policy, policy->routes[route].name)
						: SPAN(""));
	SHORT_TEXT_SET(decision->item, has_item ? match.item.text : SPAN(""));
}

void explanation_add(struct explanation *explanation, const char *rule, enum verdict verdict,
		     bool is_dry_run, const char *format, ...)
{
	va_list arguments;

	if (explanation->finding_count == EXPLANATION_MAX_FINDINGS)
		return;

	struct finding *finding = &explanation->findings[explanation->finding_count++];
	finding->verdict = verdict;
	finding->outcome = verdict == VERDICT_ADMITTED ? FINDING_PASSES
			   : is_dry_run                ? FINDING_WOULD_REFUSE
						       : FINDING_REFUSES;
	snprintf(finding->rule, sizeof(finding->rule), "%s", rule);
	va_start(arguments, format);
	vsnprintf(finding->reason, sizeof(finding->reason), format, arguments);
	va_end(arguments);
}

const char *list_sources(const struct policy *policy, struct policy_range sources,
			 char text[SOURCES_TEXT_BYTES])
{
	size_t used = 0;

	text[0] = '\0';
	for (unsigned i = 0; i < sources.count && used < SOURCES_TEXT_BYTES; i++) {
		const struct policy_source *source = &policy->sources[sources.first + i];

		used += (size_t)snprintf(text + used, SOURCES_TEXT_BYTES - used, "%s%s%.*s",
					 i ? ", " : "", source_names[source->kind],
					 NAME(policy, source->name));
	}
	return text;
}

static void explain_blacklist(struct inquiry *inquiry)
{
	const struct admit_request *request = &inquiry->request;
	char client[ADDRESS_TEXT_BYTES];

	if (request->client_is_cleared)
		return;
	address_format(&request->client, client);
	if (lists_blocks(inquiry->judge->lists, &request->client))
		FIND(inquiry, "blacklist", VERDICT_BLACKLISTED, "%s is on the blacklist", client);
	else if (lists_allows(inquiry->judge->lists, &request->client))
		FIND(inquiry, "allowlist", VERDICT_ADMITTED,
		     "%s is on the allowlist, so the blacklist and limits per address pass it by",
		     client);
	else
		FIND(inquiry, "blacklist", VERDICT_ADMITTED, "%s is not on the blacklist", client);
}

static void explain_near_misses(struct inquiry *inquiry)
{
	const struct policy *policy = inquiry->judge->policy;
	unsigned told = 0;

	if (inquiry->routing == ROUTE_INVALID)
		return;
	for (uint16_t i = inquiry->request.service->routes.first;
	     i < inquiry->match.route && told < MOST_NEAR_MISSES; i++) {
		const char *key = router_near_miss(&inquiry->judge->router, &inquiry->reader, i);

		if (!key)
			continue;
		FIND(inquiry, "route", VERDICT_ADMITTED,
		     "%.*s has this path, but its `%s` leave the request out",
		     NAME(policy, policy->routes[i].name), key);
		told++;
	}
}

static void explain_route(struct inquiry *inquiry)
{
	const struct policy *policy = inquiry->judge->policy;
	const struct policy_route *route = &policy->routes[inquiry->match.route];
	enum key_state item = inquiry->match.item.state;
	char text[SOURCES_TEXT_BYTES];
	const char *sources = route->item_sources.count
				      ? list_sources(policy, route->item_sources, text)
				      : "the path";
	bool is_plain = http_plain_path(inquiry->request.http->path, &(struct span){0});

	if (inquiry->routing != ROUTE_INVALID && route->path.length == 0)
		FIND(inquiry, "route", VERDICT_ADMITTED, "no route matches");
	else if (inquiry->routing != ROUTE_INVALID)
		FIND(inquiry, "route", VERDICT_ADMITTED, "%.*s is the first to match, by %.*s",
		     NAME(policy, route->name), NAME(policy, route->path));
	else if (item == KEY_INVALID)
		FIND(inquiry, "item", VERDICT_INVALID,
		     "the item in %s is empty, too long, unreadable%s or given with two values",
		     sources, route->item_format == ITEM_INTEGER ? ", not an integer" : "");
	else if (item == KEY_ABSENT && route->item_sources.count > 0)
		FIND(inquiry, "item", VERDICT_INVALID, "no item is found in %s%s", sources,
		     is_plain ? "" : ", or backends could read the path in two ways");
	else if (is_plain)
		FIND(inquiry, "item", VERDICT_INVALID,
		     "the body may name a route's item, and its Content-Type suits no source");
	else
		FIND(inquiry, "path", VERDICT_INVALID,
		     "the path is unreadable, or backends could read it in two ways");
}

static void explain_limit(struct inquiry *inquiry, const char *owner, struct policy_range limits,
			  unsigned number)
{
	const struct judge *judge = inquiry->judge;
	const struct policy_limit *limit = &judge->policy->limits[limits.first + number];
	struct admit_case alone = inquiry->prepared;
	enum verdict verdict = VERDICT_ADMITTED;
	char sources[SOURCES_TEXT_BYTES], state[64] = "has a token";

	alone.bucket_count = 0;

	enum claims_outcome claims = limiter_claim_one(
		&judge->limiter, judge->lists, &inquiry->reader, limits.first + number, &alone);
	uint64_t wait_ns =
		buckets_check(&judge->buckets, alone.buckets, alone.bucket_count, inquiry->now_ns);

	if (claims != CLAIMS_COMPLETE) {
		verdict = VERDICT_INVALID;
		snprintf(state, sizeof(state), "its key %s",
			 claims == CLAIMS_INVALID ? "is unreadable, or given with two values"
						  : "may be in a body too large to read");
	} else if (wait_ns > 0) {
		verdict = VERDICT_RATE_LIMITED;
		snprintf(state, sizeof(state), "has no token for %.3f s", (double)wait_ns / 1e9);
	} else if (alone.bucket_count == 0) {
		strcpy(state, "does not apply to this address");
	}

	bool is_slow = limit->interval_ns > NS_PER_S;
	double interval_s = (double)limit->interval_ns / 1e9;
	explanation_add(inquiry->explanation, "limit", verdict,
			limit->dry_run || inquiry->request.service->dry_run,
			"limit %u of the %s (per %s; rate %s%g%s; burst %u%s): %s", number + 1,
			owner, list_sources(judge->policy, limit->key, sources),
			is_slow ? "1/" : "", is_slow ? interval_s : 1 / interval_s,
			is_slow ? "s" : "/s", limit->burst, limit->dry_run ? "; dry run" : "",
			state);
}

static void explain_limits(struct inquiry *inquiry)
{
	struct policy_range shared = inquiry->request.service->limits;
	struct policy_range own = inquiry->judge->policy->routes[inquiry->match.route].limits;

	if (inquiry->routing == ROUTE_INVALID)
		return;
	for (unsigned i = 0; i < shared.count; i++)
		explain_limit(inquiry, "service", shared, i);
	for (unsigned i = 0; inquiry->prepared.knows_route && i < own.count; i++)
		explain_limit(inquiry, "route", own, i);
}

static void explain_body_size(struct inquiry *inquiry)
{
	if (inquiry->routing != ROUTE_INVALID &&
	    (inquiry->prepared.item_awaits_body || inquiry->hearing.awaits_body))
		FIND(inquiry, "size", VERDICT_INVALID,
		     "%s may be in the body, which is over sizes.inspected_body_bytes (%u)",
		     inquiry->prepared.item_awaits_body ? "the item" : "what a rule needs",
		     inquiry->judge->policy->sizes.inspected_body_bytes);
}

/* It reuses the scratch, so it comes last. */
static void explain_pool(struct inquiry *inquiry, struct admit_workspace *workspace)
{
	const struct judge *judge = inquiry->judge;
	struct pool_question question;
	char reason[sizeof(inquiry->explanation->findings[0].reason)];

	if (!budgets_word_pool_question(judge, workspace, &inquiry->prepared, &question) ||
	    inquiry->prepared.is_unroutable)
		return;
	question.is_inquiry = true;

	uint16_t pool =
		pools_explain(judge->pools, &question, inquiry->now_ns, reason, sizeof(reason));
	bool refuses = pool_refuses(pools_ask(judge->pools, &question, inquiry->now_ns));
	SHORT_TEXT_SET(inquiry->explanation->pool,
		       policy_span(judge->policy, judge->policy->pools[pool].name));
	explanation_add(inquiry->explanation, "pool",
			refuses ? VERDICT_OVERLOADED : VERDICT_ADMITTED, false, "%s", reason);
}

/* In the judge's order. A new rule adds a function here. */
static void (*const rules[])(struct inquiry *) = {
	explain_blacklist,   explain_near_misses,    explain_route,        explain_blocked_user,
	explain_schedule,    explain_user,           explain_parameters,   explain_sold_out,
	explain_reservation, explain_purchase_limit, explain_token,        explain_limits,
	explain_ban,         explain_lottery,        explain_stock_window, explain_fleet,
	explain_grant,       explain_cors,           explain_cache,        explain_body_size,
};

static struct ruling inquire(struct inquiry *inquiry, struct admit_workspace *workspace)
{
	struct judge *judge = inquiry->judge;
	struct http_scratch scratch = workspace_scratch(workspace);
	struct ruling ruling =
		admit(judge, workspace, &inquiry->request, ADMIT_EXPLAIN, inquiry->now_ns);

	admit_route(judge, workspace, &inquiry->request, &inquiry->prepared);
	inquiry->reader =
		(struct key_reader){judge->policy, &judge->key, &inquiry->request, &scratch};
	inquiry->routing = router_match(&judge->router, &inquiry->reader, &inquiry->match);
	hearing_begin(&inquiry->hearing, judge, workspace, &inquiry->reader, &inquiry->prepared,
		      inquiry->now_ns);
	hearing_note_user(&inquiry->hearing);
	for (size_t i = 0; i < ARRAY_LENGTH(rules); i++)
		rules[i](inquiry);
	inquiry->reader.scratch = NULL;
	explain_pool(inquiry, workspace);
	if (ruling.kind == RULING_NEEDS_BODY)
		return (struct ruling){RULING_REFUSE, REPLY_BODY_TOO_LARGE, .route = ruling.route};
	return ruling;
}

static struct ruling explain_unreadable(struct inquiry *inquiry, enum http_parse parse)
{
	explanation_add(inquiry->explanation, "syntax", VERDICT_INVALID, false, "%s",
			parse == HTTP_TARGET_TOO_LONG ? "the path and query are too long"
			: parse == HTTP_HEAD_TOO_LARGE
				? "the head has too many bytes or fields"
				: "the request is malformed, or its framing ambiguous");
	return (struct ruling){
		RULING_REFUSE,
		parse == HTTP_INCOMPLETE ? REPLY_INVALID : http_reply_for_parse(parse),
		.route = policy_unmatched_route(inquiry->request.service),
	};
}

static void take_request(struct admit_request *request, const struct policy *policy,
			 const struct http_request *http, struct span bytes)
{
	const struct policy_service *service = request->service;
	struct span body = span_after(bytes, http->head.bytes.length);
	uint64_t length =
		http->head.framing == HTTP_CHUNKED ? body.length : http->head.content_length;

	request->http = http;
	request->body_is_too_large = length > policy->sizes.inspected_body_bytes;
	request->has_body = !request->body_is_too_large;
	request->body = (struct span){body.data, request->has_body ? MIN(body.length, length) : 0};
	if (service->client_naming == CLIENT_IN_HEADER &&
	    policy_trusts(policy, service, &request->client))
		request->client = http_forwarded_client(policy, service, http, &request->client);
}

/* As the engine does, before it reads any request. */
static bool drops(const struct judge *judge, const struct admit_request *request)
{
	return judge->policy->blacklist_action == BLACKLIST_DROP && !request->service->dry_run &&
	       !request->client_is_cleared &&
	       !policy_trusts(judge->policy, request->service, &request->client) &&
	       lists_blocks(judge->lists, &request->client);
}

static void explain(struct inquiry *inquiry, struct admit_workspace *workspace, struct span bytes)
{
	const struct policy *policy = inquiry->judge->policy;
	struct explanation *explanation = inquiry->explanation;
	struct http_request http;
	enum http_parse parse = http_parse_request(bytes, policy->sizes.head_bytes, &http);
	struct ruling ruling;

	explanation->is_dropped = drops(inquiry->judge, &inquiry->request);
	if (parse == HTTP_COMPLETE) {
		take_request(&inquiry->request, policy, &http, bytes);
		if (!explain_own_answer(inquiry, workspace, &ruling))
			ruling = inquire(inquiry, workspace);
	} else {
		if (explanation->is_dropped)
			explain_blacklist(inquiry);
		ruling = explain_unreadable(inquiry, parse);
	}
	admit_identify(inquiry->judge, workspace, &inquiry->request, ruling.route,
		       &explanation->decision);
	inquiry->request.http = NULL;
	explanation->reply = explanation->is_dropped ? REPLY_BLACKLISTED : ruling.reply;
	explanation->retry_after_s = ruling.retry_after_s;
	explanation->status = policy_reply_status(
		policy, policy_reply_for(policy, ruling.route, explanation->reply));
	explanation->decision.would_be = ruling.would_be;
	if (ruling.kind == RULING_REFUSE)
		explanation->decision.verdict = reply_descriptions[explanation->reply].verdict;
	if (explanation->pool.length == 0)
		SHORT_TEXT_SET(
			explanation->pool,
			policy_span(policy, policy->pools[policy->routes[ruling.route].pool].name));
}

void admit_explain(struct judge *judge, struct admit_workspace *workspace,
		   const struct explain_question *question, struct span bytes, uint64_t now_ns,
		   struct explanation *explanation)
{
	const struct policy *policy = judge->policy;
	struct inquiry inquiry = {.judge = judge, .now_ns = now_ns, .explanation = explanation};

	memset(explanation, 0, sizeof(*explanation));
	for (unsigned i = 0; i < policy->service_count; i++)
		if (span_equal(policy_span(policy, policy->services[i].name),
			       SHORT_TEXT_SPAN(question->service)))
			inquiry.request.service = &policy->services[i];
	if (!inquiry.request.service)
		return;
	explanation->knows_service = true;
	explanation->has_client = question->has_client;
	explanation->service_is_dry_run = inquiry.request.service->dry_run;
	inquiry.is_secure = question->is_secure;
	if (question->at_s > judge_unix_s(judge, now_ns) && question->at_s < FOR_EVER_S)
		inquiry.now_ns += question->at_s * NS_PER_S - judge_unix_ns(judge, now_ns);
	/* No client has the address 0.0.0.0, so its buckets are full. */
	inquiry.request.client = question->has_client ? question->client : address_from_ipv4(0);
	inquiry.request.client_is_cleared = !question->has_client;
	explain(&inquiry, workspace, bytes);
}
