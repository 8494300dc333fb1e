#include "admit/admit.h"

#include "admit/budgets.h"
#include "admit/dry_run.h"
#include "admit/rules.h"
#include "admit/user.h"
#include "common/memory.h"

struct judge *judge_create(const struct policy *policy, const struct lists *lists,
			   uint32_t bucket_capacity, const struct hash_key *key)
{
	struct judge *judge = table_allocate(1, sizeof(*judge));

	if (!judge)
		return NULL;
	judge->policy = policy;
	judge->lists = lists;
	hash_key_derive(&judge->key, key, "judge");
	limiter_init(&judge->limiter, policy, &judge->key);
	judge->pools = pools_create(policy, &judge->key);
	if (judge->pools && router_init(&judge->router, policy, &judge->key) &&
	    buckets_init(&judge->buckets, bucket_capacity) &&
	    rulebook_init(&judge->rules, policy, bucket_capacity, &judge->key))
		return judge;
	judge_destroy(judge);
	return NULL;
}

uint64_t judge_live_buckets(const struct judge *judge, uint64_t now_ns)
{
	return buckets_estimate_live(&judge->buckets, now_ns);
}

void judge_set_unix_offset(struct judge *judge, int64_t offset_ns)
{
	judge->rules.unix_offset_ns = offset_ns;
}

int64_t judge_unix_offset_ns(const struct judge *judge)
{
	return judge->rules.unix_offset_ns;
}

struct pools *judge_pools(const struct judge *judge)
{
	return judge->pools;
}

/* False if there is none. */
static bool note_changed_limits(struct judge *judge, const struct succession *succession)
{
	bool any = false;

	for (unsigned i = 0; i < succession->limits.count; i++) {
		uint16_t was = succession->limits.former_index[i];

		if (was == INDEX_GONE)
			continue;

		const struct policy_limit *from = &succession->former->limits[was];
		const struct policy_limit *to = &succession->policy->limits[i];
		if (from->burst != to->burst || from->interval_ns != to->interval_ns) {
			judge->changes.by_mark[judge->limiter.limit_marks[i]].from = from;
			judge->changes.by_mark[judge->limiter.limit_marks[i]].to = to;
			any = true;
		}
	}
	return any;
}

struct judge *judge_succeed(struct judge *former, const struct succession *succession)
{
	struct judge *judge = table_allocate(1, sizeof(*judge));

	if (!judge)
		return NULL;
	judge->policy = succession->policy;
	judge->lists = former->lists;
	judge->key = former->key;
	judge->pools = pools_succeed(former->pools, succession);
	if (!judge->pools || !router_init(&judge->router, judge->policy, &judge->key) ||
	    !rulebook_succeed(&judge->rules, &former->rules, succession, &judge->key)) {
		judge_destroy(judge);
		return NULL;
	}
	limiter_succeed(&judge->limiter, &former->limiter, succession, &judge->key);
	judge->buckets = former->buckets;
	judge->buckets.changes = NULL;
	if (note_changed_limits(judge, succession))
		buckets_begin_conversion(&judge->buckets, &judge->changes);
	former->has_successor = true;
	return judge;
}

bool judge_convert_some_buckets(struct judge *judge, uint64_t now_ns)
{
	return buckets_convert_some(&judge->buckets, now_ns);
}

void judge_destroy(struct judge *judge)
{
	if (!judge)
		return;
	if (!judge->has_successor) {
		buckets_release(&judge->buckets);
		rulebook_release(&judge->rules);
	}
	if (judge->pools)
		pools_destroy(judge->pools);
	router_release(&judge->router);
	table_free(judge);
}

struct admit_workspace *admit_workspace_create(struct counters *counters)
{
	struct admit_workspace *workspace = table_allocate(1, sizeof(*workspace));

	if (workspace)
		workspace->counters = counters;
	return workspace;
}

void admit_workspace_destroy(struct admit_workspace *workspace)
{
	table_free(workspace);
}

/* On a route with an earlier rule, that is for rules_weigh to find. */
static inline bool is_sold_out(const struct judge *judge, const struct admit_case *prepared)
{
	const struct lists *lists = judge->lists;

	return prepared->has_item && judge->rules.asks_stock_first[prepared->ruling.route] &&
	       (lists_sold_out(lists, prepared->item) ||
		(lists_know_any_stock(lists) &&
		 stock_is_sold_out(lists_stock(lists, prepared->item, STOCK_NO_OPENING))));
}

static inline bool heeds_blocked_users(const struct judge *judge,
				       const struct admit_request *request)
{
	return lists_blocks_any_user(judge->lists) && request->service->user_sources.count > 0;
}

OUT_OF_LINE ONE_PIECE static bool may_be_blocked(const struct judge *judge,
						 struct admit_workspace *workspace,
						 const struct admit_request *request)
{
	struct http_scratch scratch = workspace_scratch(workspace);
	struct key_reader reader = {judge->policy, &judge->key, request, &scratch};

	return user_may_be_blocked(&reader, judge->lists);
}

void admit_route(const struct judge *judge, struct admit_workspace *workspace,
		 const struct admit_request *request, struct admit_case *prepared)
{
	struct http_scratch scratch = workspace_scratch(workspace);
	struct key_reader reader = {judge->policy, &judge->key, request, &scratch};
	struct route_match match;
	enum route_outcome outcome = router_match(&judge->router, &reader, &match);

	prepared->ruling = (struct ruling){.kind = RULING_ADMIT, .route = match.route};
	prepared->request = request;
	prepared->knows_route = outcome == ROUTE_CHOSEN;
	prepared->has_item = prepared->knows_route && match.item.state == KEY_FOUND;
	prepared->item_awaits_body = !prepared->knows_route || match.item.awaits_body;
	prepared->has_rules = judge->rules.governs[match.route];
	prepared->is_unroutable = outcome == ROUTE_INVALID;
	prepared->bucket_count = 0;
	prepared->dry = (struct dry_run_case){.applies = request->service->dry_run,
					      .covers_service = request->service->dry_run,
					      .body_is_too_large = request->body_is_too_large};
	if (prepared->has_item)
		prepared->item = lists_item_key(judge->lists, match.item.text);
	if (!request->client_is_cleared && lists_blocks(judge->lists, &request->client))
		case_refuse(prepared, judge_blacklist_reply(judge, match.route));
	else if (prepared->is_unroutable && heeds_blocked_users(judge, request))
		prepared->has_rules = true;
	else if (prepared->is_unroutable && !prepared->has_rules)
		case_refuse(prepared, REPLY_INVALID);
}

OUT_OF_LINE ONE_PIECE static void claim_buckets(const struct judge *judge,
						struct admit_workspace *workspace,
						const struct admit_request *request,
						struct admit_case *prepared)
{
	struct http_scratch scratch = workspace_scratch(workspace);
	struct key_reader reader = {judge->policy, &judge->key, request, &scratch};
	enum claims_outcome claims =
		limiter_claim(&judge->limiter, judge->lists, &reader, prepared);

	if (claims == CLAIMS_INVALID)
		case_refuse(prepared, REPLY_INVALID);
	else if (claims == CLAIMS_AWAIT_BODY || prepared->item_awaits_body)
		prepared->ruling.kind = RULING_NEEDS_BODY;
}

void admit_weigh(const struct judge *judge, struct admit_workspace *workspace,
		 const struct admit_request *request, struct admit_case *prepared, uint64_t now_ns)
{
	if (prepared->ruling.kind == RULING_REFUSE)
		return;

	bool sold_out = is_sold_out(judge, prepared);
	/* An invalid key outranks a sold-out item, but most routes cannot have one. */
	bool needs_keys = !sold_out || judge->limiter.keys_can_clash[prepared->ruling.route];

	if ((needs_keys && prepared->has_rules) ||
	    (heeds_blocked_users(judge, request) && may_be_blocked(judge, workspace, request))) {
		prepared->has_rules = true;
		rules_weigh(judge, workspace, request, prepared, now_ns);
		return;
	}
	if (needs_keys)
		claim_buckets(judge, workspace, request, prepared);
	if (sold_out && prepared->ruling.kind != RULING_REFUSE)
		case_refuse(prepared, REPLY_SOLD_OUT);
}

void admit_prefetch_item(const struct judge *judge, const struct admit_case *prepared)
{
	if (prepared->has_item)
		lists_prefetch_item(judge->lists, prepared->item);
}

void admit_prefetch_buckets(const struct judge *judge, const struct admit_case *prepared)
{
	for (unsigned i = 0; i < prepared->bucket_count; i++)
		buckets_prefetch(&judge->buckets, prepared->buckets[i].key);
}

struct ruling admit_decide(struct judge *judge, struct admit_workspace *workspace,
			   const struct admit_case *prepared, enum admit_mode mode, uint64_t now_ns)
{
	if (UNLIKELY(prepared->dry.applies))
		return dry_run_decide(judge, workspace, prepared, mode, now_ns);

	struct ruling ruling = budgets_check(judge, prepared, prepared->ruling, now_ns);
	if (ruling.kind != RULING_ADMIT)
		return ruling;
	ruling = budgets_ask_pool(judge, workspace, prepared, ruling, mode, now_ns);
	return may_spend(ruling, mode) ? budgets_spend(judge, workspace, prepared, ruling, now_ns)
				       : ruling;
}

/* Alone, a request claims its buckets first, so that it waits for them and the item together. */
ONE_PIECE struct ruling admit(struct judge *judge, struct admit_workspace *workspace,
			      const struct admit_request *request, enum admit_mode mode,
			      uint64_t now_ns)
{
	struct admit_case prepared;

	admit_route(judge, workspace, request, &prepared);
	if (prepared.has_rules || heeds_blocked_users(judge, request)) {
		admit_weigh(judge, workspace, request, &prepared, now_ns);
		return admit_decide(judge, workspace, &prepared, mode, now_ns);
	}
	if (prepared.ruling.kind != RULING_REFUSE)
		claim_buckets(judge, workspace, request, &prepared);
	admit_prefetch_item(judge, &prepared);
	admit_prefetch_buckets(judge, &prepared);
	if (prepared.ruling.kind != RULING_REFUSE && is_sold_out(judge, &prepared))
		case_refuse(&prepared, REPLY_SOLD_OUT);
	return admit_decide(judge, workspace, &prepared, mode, now_ns);
}
