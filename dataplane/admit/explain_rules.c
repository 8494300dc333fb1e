/* The findings of a sale's rules. None quotes a secret, a signature or a token. */
#include <stdio.h>
#include <time.h>

#include "admit/bans.h"
#include "admit/inquiry.h"
#include "admit/parameter.h"

#define TIME_TEXT_BYTES 32
#define MOST_QUOTED_BYTES 128

/* For "%.*s". */
#define QUOTED(span) (int)MIN((span).length, MOST_QUOTED_BYTES), (span).data

static const char *const proof_words[] = {
#define X(id, words) words,
	PROOF_STATES(X)
#undef X
};

static enum verdict unless(bool passes, enum verdict verdict)
{
	return passes ? VERDICT_ADMITTED : verdict;
}

static const char *utc(int64_t time_s, char text[TIME_TEXT_BYTES])
{
	strftime(text, TIME_TEXT_BYTES, "%FT%TZ", gmtime_r(&(time_t){time_s}, &(struct tm){0}));
	return text;
}

void explain_blocked_user(struct inquiry *inquiry)
{
	if (hearing_is_blocked(&inquiry->hearing))
		FIND(inquiry, "blocked", VERDICT_BLACKLISTED, "user %.*s is blocked",
		     QUOTED(inquiry->hearing.user.name));
}

void explain_schedule(struct inquiry *inquiry)
{
	const struct timetable *timetable = inquiry->hearing.timetable;
	const struct opening *opening = &timetable->opening;
	char from[TIME_TEXT_BYTES], until[TIME_TEXT_BYTES];

	if (inquiry->hearing.rules->windows.count == 0)
		return;
	if (timetable->is_open)
		FIND(inquiry, "open", VERDICT_ADMITTED, "the route is open%s%s%s%s",
		     opening->from_s ? " from " : "",
		     opening->from_s ? utc(opening->from_s, from) : "",
		     opening->until_s < FOR_EVER_S ? " until " : "",
		     opening->until_s < FOR_EVER_S ? utc(opening->until_s, until) : "");
	else if (timetable->next_s)
		FIND(inquiry, "open", VERDICT_NOT_OPEN, "the route opens at %s",
		     utc(timetable->next_s, from));
	else
		FIND(inquiry, "open", VERDICT_NOT_OPEN, "the route's last opening is over");
}

void explain_user(struct inquiry *inquiry)
{
	static const char *const subjects[] = {
		[USER_UNVERIFIED] = "user", [USER_SIGNED] = "signed user", [USER_JWT] = "JWT"};
	const struct policy_service *service = inquiry->request.service;
	struct hearing *hearing = &inquiry->hearing;
	const struct route_rules *rules = hearing->rules;
	char sources[SOURCES_TEXT_BYTES];

	if (rules->needs_user || rules->lottery.applies || hearing_demands_token(hearing))
		hearing_user(hearing);
	if (!hearing->knows_user || service->user_sources.count == 0)
		return;

	const struct user *user = &hearing->user;
	bool is_wanting = rules->needs_user && !hearing_lacks_user(hearing);
	if (user->state == PROOF_GOOD)
		FIND(inquiry, "user", VERDICT_ADMITTED, "the user is %.*s, %s", QUOTED(user->name),
		     service->rules.user_proof == USER_UNVERIFIED ? "on the client's word"
								  : "verified");
	else
		FIND(inquiry, "user",
		     hearing_doubts_user(hearing) ? VERDICT_INVALID
						  : unless(!is_wanting, VERDICT_LOGIN_REQUIRED),
		     "the %s in %s %s", subjects[service->rules.user_proof],
		     list_sources(inquiry->judge->policy, service->user_sources, sources),
		     proof_words[user->state]);
}

static void explain_parameter(struct inquiry *inquiry, const struct policy_parameter *parameter)
{
	static const char *const formats[] = {
#define X(name) #name,
		PARAMETER_FORMATS(X)
#undef X
	};
	enum parameter_state state =
		parameter_check(&inquiry->reader, parameter, &inquiry->hearing.awaits_body);
	char sources[SOURCES_TEXT_BYTES], words[64];

	if (state == PARAMETER_HAS_WRONG_LENGTH)
		snprintf(words, sizeof(words), "does not have %u to %u bytes",
			 parameter->least_bytes, parameter->most_bytes);
	else if (state == PARAMETER_HAS_WRONG_FORMAT)
		snprintf(words, sizeof(words), "does not have the format %s",
			 formats[parameter->format]);
	else if (state == PARAMETER_IS_OUT_OF_RANGE)
		snprintf(words, sizeof(words), "is not from %u to %u", parameter->least,
			 parameter->most);
	else
		snprintf(words, sizeof(words), "%s",
			 proof_words[state == PARAMETER_IS_GOOD     ? PROOF_GOOD
				     : state == PARAMETER_IS_ABSENT ? PROOF_ABSENT
								    : PROOF_AMBIGUOUS]);
	FIND(inquiry, "require", unless(state == PARAMETER_IS_GOOD, VERDICT_INVALID), "%s %s",
	     list_sources(inquiry->judge->policy, parameter->sources, sources), words);
}

void explain_parameters(struct inquiry *inquiry)
{
	struct policy_range range = inquiry->hearing.rules->parameters;

	for (unsigned i = range.first; i < range.first + range.count; i++)
		explain_parameter(inquiry, &inquiry->judge->policy->rules.parameters[i]);
}

void explain_sold_out(struct inquiry *inquiry)
{
	const struct admit_case *prepared = &inquiry->prepared;
	struct stock_level stock = hearing_stock(&inquiry->hearing);

	if (!prepared->has_item)
		return;

	bool is_flagged = lists_sold_out(inquiry->judge->lists, prepared->item);
	if (!is_flagged && !stock.is_known)
		FIND(inquiry, "sold_out", VERDICT_ADMITTED, "the item is on sale");
	else if (!is_flagged && stock.units > 0)
		FIND(inquiry, "sold_out", VERDICT_ADMITTED, "the item is on sale, with %u in stock",
		     stock.units);
	else if (inquiry->judge->policy->routes[prepared->ruling.route].ignores_sold_out)
		FIND(inquiry, "sold_out", VERDICT_ADMITTED,
		     "the item is sold out, which this route ignores");
	else
		FIND(inquiry, "sold_out", VERDICT_SOLD_OUT, "%s",
		     is_flagged ? "the item is marked as sold out"
		     : stock.is_missing
			     ? "Redis has no stock for the item, and missing_stock is sold_out"
			     : "the item's stock is at zero");
}

static bool has_user_and_item(struct inquiry *inquiry)
{
	return inquiry->prepared.has_item && hearing_user(&inquiry->hearing)->state == PROOF_GOOD;
}

void explain_reservation(struct inquiry *inquiry)
{
	if (!inquiry->hearing.rules->needs_reservation || !has_user_and_item(inquiry))
		return;

	bool is_reserved = hearing_is_reserved(&inquiry->hearing);
	FIND(inquiry, "require", unless(is_reserved, VERDICT_NOT_RESERVED),
	     "the user has %s reservation for the item", is_reserved ? "a" : "no");
}

void explain_purchase_limit(struct inquiry *inquiry)
{
	if (!inquiry->hearing.rules->has_purchase_limit || !has_user_and_item(inquiry))
		return;

	bool has_bought = hearing_has_bought(&inquiry->hearing);
	FIND(inquiry, "require", unless(!has_bought, VERDICT_LIMIT_REACHED),
	     "the user has %sreached the item's purchase limit", has_bought ? "" : "not ");
}

void explain_token(struct inquiry *inquiry)
{
	const struct token_demand *demand = &inquiry->hearing.rules->demand;
	const struct policy *policy = inquiry->judge->policy;
	char sources[SOURCES_TEXT_BYTES];

	if (demand->step.length == 0 || inquiry->prepared.is_unroutable)
		return;
	if (!hearing_demands_token(&inquiry->hearing)) {
		FIND(inquiry, "token", VERDICT_ADMITTED, "the pool is not busy, so none is needed");
		return;
	}

	enum proof_state state = hearing_token(&inquiry->hearing);
	FIND(inquiry, "token",
	     state == PROOF_AMBIGUOUS ? VERDICT_INVALID
				      : unless(state == PROOF_GOOD, VERDICT_BAD_TOKEN),
	     "the token for step %.*s in %s %s%s", NAME(policy, demand->step),
	     list_sources(policy, demand->sources, sources), proof_words[state],
	     state == PROOF_FORGED ? ", or is for another step, user or item" : "");
}

void explain_ban(struct inquiry *inquiry)
{
	const struct ban_rule *rule = &inquiry->request.service->rules.ban;

	if (rule->refusals == 0 || inquiry->request.client_is_cleared)
		return;

	struct offender offender = offender_of(inquiry->judge, &inquiry->reader, inquiry->now_ns);
	struct allowance strikes =
		ledger_look(&inquiry->judge->rules.ledgers->strikes, offender.key, inquiry->now_ns);
	if (offender.is_exempt)
		FIND(inquiry, "ban", VERDICT_ADMITTED, "this client is never banned");
	else
		FIND(inquiry, "ban", VERDICT_ADMITTED,
		     "refusals by its own limits until this %s is banned: %u",
		     offender.user.length ? "user" : "address",
		     strikes.until_ns ? strikes.left : rule->refusals);
}

void explain_lottery(struct inquiry *inquiry)
{
	const struct policy_lottery *lottery = &inquiry->hearing.rules->lottery;
	const struct rules_case *notes = &inquiry->prepared.rules;
	char next[48] = "";

	if (!lottery->applies || inquiry->prepared.is_unroutable ||
	    !inquiry->hearing.timetable->is_open)
		return;
	hearing_note_draw(&inquiry->hearing);
	if (notes->next_draw_s)
		snprintf(next, sizeof(next), "; the next is in %u s", notes->next_draw_s);
	FIND(inquiry, "lottery", unless(!notes->has_lost_draw, VERDICT_UNLUCKY),
	     "this %s has %s a draw that admits %g%%%s",
	     inquiry->hearing.user.name.length ? "user" : "address",
	     notes->has_lost_draw ? "lost" : "won", 100.0 * lottery->chance / LOTTERY_CERTAIN,
	     next);
}

void explain_stock_window(struct inquiry *inquiry)
{
	const struct rules_case *notes = &inquiry->prepared.rules;
	struct stock_level stock = hearing_stock(&inquiry->hearing);

	if (inquiry->hearing.rules->stock.factor == 0 || !inquiry->prepared.has_item)
		return;
	hearing_note_stock(&inquiry->hearing, stock);

	struct allowance window = ledger_look(&inquiry->judge->rules.ledgers->stock_windows,
					      notes->stock_window, inquiry->now_ns);
	if (window.until_ns)
		FIND(inquiry, "stock", unless(window.left > 0, VERDICT_BUSY),
		     "the item's window admits %u more, and ends in %.3f s", window.left,
		     (double)(window.until_ns - inquiry->now_ns) / 1e9);
	else if (stock.is_known)
		FIND(inquiry, "stock", VERDICT_ADMITTED, "the item's next window will admit %u",
		     notes->stock_quota);
	else
		FIND(inquiry, "stock", VERDICT_ADMITTED,
		     "the item's stock is not known, so no window opens");
}

void explain_grant(struct inquiry *inquiry)
{
	const struct token_grant *grant = &inquiry->hearing.rules->grant;
	const struct policy *policy = inquiry->judge->policy;

	if (grant->step.length > 0)
		FIND(inquiry, "token", VERDICT_ADMITTED,
		     "a 2xx reply%s%.*s gets a token for step %.*s in %.*s, good for %u s",
		     grant->condition.length ? " with " : "", NAME(policy, grant->condition),
		     NAME(policy, grant->step), NAME(policy, grant->header), grant->ttl_s);
}
