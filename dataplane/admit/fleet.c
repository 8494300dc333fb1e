#include "admit/fleet.h"

#include <stdio.h>

#include "admit/inquiry.h"
#include "admit/leases.h"
#include "common/pool_messages.h"

#define MOST_CLAIMS (POLICY_MAX_REQUEST_LIMITS + 1)

struct purses *judge_purses(const struct judge *judge)
{
	return judge->rules.ledgers->purses;
}

static const struct policy_route *route_of(const struct judge *judge,
					   const struct admit_case *prepared)
{
	return &judge->policy->routes[prepared->ruling.route];
}

static void note_subject(struct hearing *hearing)
{
	struct admit_case *prepared = hearing->prepared;

	if (prepared->has_item)
		prepared->rules.fleet.item = stable_hash(0, hearing_item_text(hearing));
	prepared->rules.fleet.opening_s = hearing->timetable->opening.from_s;
}

void fleet_note(struct hearing *hearing, struct admit_workspace *workspace)
{
	/* The workspace of `explain` counts nothing, and its questions are no demand. */
	if (!workspace->purse_tally && workspace->counters)
		workspace->purse_tally = purses_issue_tally(judge_purses(hearing->judge));
	hearing->prepared->rules.fleet.applies = true;
	hearing->prepared->rules.fleet.tally = workspace->purse_tally;
	note_subject(hearing);
}

/* False where the limit is this box's alone, as one per item is for a request without an item. */
static bool claim_limit(const struct judge *judge, const struct admit_case *prepared,
			const struct policy_limit *limit, struct purse_claim *claim)
{
	const struct fleet_limit *scope = &limit->fleet;
	uint64_t route = scope->per_route ? route_of(judge, prepared)->rules.fleet.name : 0;

	*claim = (struct purse_claim){
		{scope->name, route ^ (scope->per_item ? prepared->rules.fleet.item : 0)},
		{limit->interval_ns, limit->burst, .is_window = false}};
	return scope->name && (prepared->has_item || !scope->per_item);
}

static bool claim_window(const struct judge *judge, const struct admit_case *prepared,
			 struct purse_claim *claim)
{
	const struct route_rules *rules = &route_of(judge, prepared)->rules;
	const struct rules_case *notes = &prepared->rules;

	*claim = (struct purse_claim){
		{rules->fleet.stock_name, notes->fleet.item ^ (uint64_t)notes->fleet.opening_s},
		{rules->stock.window_ms * NS_PER_MS, notes->stock_quota, .is_window = true}};
	return rules->fleet.stock_name && notes->stock_window;
}

static unsigned claim_all(const struct judge *judge, const struct admit_case *prepared,
			  struct purse_claim claims[MOST_CLAIMS])
{
	unsigned count = 0;

	for (unsigned i = 0; i < prepared->bucket_count; i++)
		count += claim_limit(judge, prepared, prepared->buckets[i].limit, &claims[count]);
	return count + claim_window(judge, prepared, &claims[count]);
}

static struct ruling refusal(const struct purse_claim *claim, uint16_t route, uint64_t wait_ns)
{
	return (struct ruling){.kind = RULING_REFUSE,
			       .reply = claim->terms.is_window ? REPLY_BUSY : REPLY_RATE_LIMITED,
			       .retry_after_s = seconds_rounded_up(wait_ns),
			       .route = route};
}

struct ruling fleet_check(const struct judge *judge, const struct admit_case *prepared,
			  struct ruling so_far, uint64_t now_ns)
{
	struct purse_claim claims[MOST_CLAIMS];
	unsigned count = claim_all(judge, prepared, claims);

	for (unsigned i = 0; i < count; i++) {
		uint64_t wait_ns = purses_check(judge_purses(judge), prepared->rules.fleet.tally,
						&claims[i], now_ns);

		if (wait_ns)
			return refusal(&claims[i], so_far.route, wait_ns);
	}
	return so_far;
}

struct ruling fleet_spend(struct judge *judge, struct admit_workspace *workspace,
			  const struct admit_case *prepared, struct ruling admission,
			  uint64_t now_ns)
{
	struct purse_claim claims[MOST_CLAIMS];
	bool took_token[MOST_CLAIMS] = {0};
	unsigned count = claim_all(judge, prepared, claims);
	struct ruling ruling = admission;

	for (unsigned i = 0; i < count && ruling.kind == RULING_ADMIT; i++) {
		struct purse_taking taking = purses_take(
			judge_purses(judge), prepared->rules.fleet.tally, &claims[i], now_ns);

		took_token[i] = taking.took_token;
		if (taking.found_no_room)
			count_event(workspace->counters, EVENT_LIMITS_SKIPPED);
		if (taking.wait_ns)
			ruling = refusal(&claims[i], ruling.route, taking.wait_ns);
	}
	if (ruling.kind == RULING_ADMIT)
		ruling = judge_ask_buckets(judge, workspace, prepared->buckets,
					   prepared->bucket_count, ruling, ADMIT_SPEND, now_ns);
	for (unsigned i = 0; i < count && ruling.kind != RULING_ADMIT; i++)
		if (took_token[i])
			purses_give_back(judge_purses(judge), &claims[i]);
	return ruling;
}

static void explain_purse(struct inquiry *inquiry, const struct purse_claim *claim,
			  const char *rule)
{
	struct purses *purses = judge_purses(inquiry->judge);
	struct purse_view view = purses_view(purses, claim, inquiry->now_ns);
	enum verdict verdict = claim->terms.is_window ? VERDICT_BUSY : VERDICT_RATE_LIMITED;

	FIND(inquiry, "fleet",
	     purses_check(purses, NULL, claim, inquiry->now_ns) ? verdict : VERDICT_ADMITTED,
	     "%s is shared by %u box%s, and this one holds %u token%s %s", rule, view.boxes,
	     view.boxes == 1 ? "" : "es", view.tokens, view.tokens == 1 ? "" : "s",
	     view.is_leased ? "on lease from Redis" : "of its even share");
}

static void explain_limit_purses(struct inquiry *inquiry, const char *owner,
				 struct policy_range limits)
{
	for (unsigned i = 0; i < limits.count; i++) {
		struct purse_claim claim;
		char rule[48];

		snprintf(rule, sizeof(rule), "limit %u of the %s", i + 1, owner);
		if (claim_limit(inquiry->judge, &inquiry->prepared,
				&inquiry->judge->policy->limits[limits.first + i], &claim))
			explain_purse(inquiry, &claim, rule);
	}
}

void explain_fleet(struct inquiry *inquiry)
{
	const struct policy_route *route = route_of(inquiry->judge, &inquiry->prepared);
	struct purse_claim claim;

	if (!route->rules.fleet.name || !inquiry->prepared.knows_route)
		return;
	note_subject(&inquiry->hearing);
	explain_limit_purses(inquiry, "service", inquiry->request.service->limits);
	explain_limit_purses(inquiry, "route", route->limits);
	if (claim_window(inquiry->judge, &inquiry->prepared, &claim))
		explain_purse(inquiry, &claim, "the stock window");
}
