#include "admit/budgets.h"

#include "admit/fleet.h"
#include "common/rule_uses.h"
#include "http/caching.h"

static struct ruling refusal(const struct admit_case *prepared, enum reply_kind reply,
			     uint32_t retry_after_s)
{
	return (struct ruling){.kind = RULING_REFUSE,
			       .reply = reply,
			       .retry_after_s = retry_after_s,
			       .route = prepared->ruling.route};
}

static bool client_is_over_a_limit(const struct judge *judge, const struct admit_case *prepared,
				   uint64_t now_ns)
{
	for (unsigned i = 0; i < prepared->bucket_count; i++)
		if (limit_is_per_client(judge->policy, prepared->buckets[i].limit) &&
		    buckets_check(&judge->buckets, &prepared->buckets[i], 1, now_ns) > 0)
			return true;
	return false;
}

static uint64_t wait_for(struct allowance window, uint64_t now_ns)
{
	return allowance_is_spent(window) ? window.until_ns - now_ns : 0;
}

static uint64_t stock_wait_ns(const struct judge *judge, const struct admit_case *prepared,
			      uint64_t now_ns)
{
	if (!prepared->rules.stock_window)
		return 0;
	return wait_for(ledger_look(&judge->rules.ledgers->stock_windows,
				    prepared->rules.stock_window, now_ns),
			now_ns);
}

OUT_OF_LINE struct ruling budgets_check_with_rules(struct judge *judge,
						   const struct admit_case *prepared,
						   struct ruling so_far, uint64_t now_ns)
{
	const struct rules_case *notes = &prepared->rules;

	if (so_far.kind == RULING_REFUSE)
		return so_far;

	struct ruling ruling =
		judge_ask_buckets(judge, NULL, prepared->buckets, prepared->bucket_count, so_far,
				  ADMIT_CHECK, now_ns);
	if (ruling.kind == RULING_REFUSE && (notes->has_lost_draw || notes->may_offend) &&
	    client_is_over_a_limit(judge, prepared, now_ns)) {
		ruling.is_offence = notes->may_offend;
		return ruling;
	}
	if (notes->has_lost_draw)
		return refusal(prepared, notes->next_draw_s ? REPLY_UNLUCKY_FOR_NOW : REPLY_UNLUCKY,
			       notes->next_draw_s);
	if (ruling.kind == RULING_REFUSE)
		return ruling;

	uint64_t wait_ns = stock_wait_ns(judge, prepared, now_ns);
	if (wait_ns)
		return refusal(prepared, REPLY_BUSY, seconds_rounded_up(wait_ns));
	return notes->fleet.applies ? fleet_check(judge, prepared, ruling, now_ns) : ruling;
}

bool budgets_word_pool_question(const struct judge *judge, struct admit_workspace *workspace,
				const struct admit_case *prepared, struct pool_question *question)
{
	const struct admit_request *request = prepared->request;

	*question =
		(struct pool_question){.route = prepared->ruling.route, .client = &request->client};
	if (prepared->has_item && pools_need_item(judge->pools, question->route)) {
		struct http_scratch scratch = workspace_scratch(workspace);
		struct key_reader reader = {judge->policy, &judge->key, request, &scratch};
		struct route_match match;

		router_match(&judge->router, &reader, &match);
		question->item = pools_hash(match.item.text);
	}
	question->may_be_cached = judge->policy->routes[question->route].answers.cache_ms > 0 &&
				  http_may_use_cache(request->http);
	return !request->skips_pool;
}

OUT_OF_LINE struct ruling budgets_ask_pool(const struct judge *judge,
					   struct admit_workspace *workspace,
					   const struct admit_case *prepared,
					   struct ruling admission, enum admit_mode mode,
					   uint64_t now_ns)
{
	struct pool_question question;

	if (!budgets_word_pool_question(judge, workspace, prepared, &question))
		return admission;
	question.is_inquiry = mode == ADMIT_EXPLAIN;

	enum pool_answer answer = pools_ask(judge->pools, &question, now_ns);
	admission.must_wait = answer == POOL_QUEUES;
	return pool_refuses(answer) ? refusal(prepared, REPLY_OVERLOADED, 0) : admission;
}

/* Stock that is unknown opens no window. */
static void take_from_window(const struct judge *judge, struct admit_workspace *workspace,
			     const struct admit_case *prepared, const struct ledger_hold *hold,
			     uint64_t now_ns)
{
	const struct stock_rule *rule = &judge->policy->routes[prepared->ruling.route].rules.stock;
	struct allowance window = hold->allowance;

	if (window.until_ns == 0)
		window = (struct allowance){now_ns + rule->window_ms * NS_PER_MS,
					    prepared->rules.stock_quota};
	if (window.left == 0)
		return;
	window.left--;
	if (hold->has_room)
		ledger_write(hold, window);
	else
		count_event(workspace->counters, EVENT_LIMITS_SKIPPED);
}

/* Locks are taken in one order everywhere: the token's, the window's, then the buckets'. */
static struct ruling spend_with_ledgers(struct judge *judge, struct admit_workspace *workspace,
					const struct admit_case *prepared, struct ruling ruling,
					uint64_t now_ns)
{
	const struct ledgers *ledgers = judge->rules.ledgers;
	const struct rules_case *notes = &prepared->rules;
	struct ledger_hold token = {0}, window = {0};

	if (notes->token_until_ns)
		token = ledger_lock(&ledgers->tokens, notes->token,
				    (uint64_t)judge_unix_ns(judge, now_ns));
	if (notes->stock_window)
		window = ledger_lock(&ledgers->stock_windows, notes->stock_window, now_ns);

	if (allowance_is_spent(token.allowance)) {
		ruling = refusal(prepared, REPLY_BAD_TOKEN, 0);
	} else if (allowance_is_spent(window.allowance)) {
		ruling = refusal(prepared, REPLY_BUSY,
				 seconds_rounded_up(wait_for(window.allowance, now_ns)));
	} else if (token.group && !token.has_room) {
		count_event(workspace->counters, EVENT_SPENT_TOKENS_FULL);
		ruling = refusal(prepared, REPLY_OVERLOADED, 0);
	} else if (notes->fleet.applies) {
		ruling = fleet_spend(judge, workspace, prepared, ruling, now_ns);
	} else {
		ruling = judge_ask_buckets(judge, workspace, prepared->buckets,
					   prepared->bucket_count, ruling, ADMIT_SPEND, now_ns);
	}

	if (ruling.kind == RULING_ADMIT && token.group)
		ledger_write(&token, (struct allowance){notes->token_until_ns, 0});
	if (ruling.kind == RULING_ADMIT && window.group)
		take_from_window(judge, workspace, prepared, &window, now_ns);
	ledger_unlock(&window);
	ledger_unlock(&token);
	return ruling;
}

OUT_OF_LINE struct ruling budgets_spend(struct judge *judge, struct admit_workspace *workspace,
					const struct admit_case *prepared, struct ruling admission,
					uint64_t now_ns)
{
	if (prepared->has_rules)
		return spend_with_ledgers(judge, workspace, prepared, admission, now_ns);
	return judge_ask_buckets(judge, workspace, prepared->buckets, prepared->bucket_count,
				 admission, ADMIT_SPEND, now_ns);
}
