/* The rules that a request meets or fails on its own, cheapest and most final first. */
#include "admit/rules.h"

#include "admit/fleet.h"
#include "admit/hearing.h"
#include "admit/parameter.h"

#define NO_OBJECTION REPLY_COUNT

static enum reply_kind check_schedule(struct hearing *hearing)
{
	const struct timetable *timetable = hearing->timetable;

	if (timetable->is_open)
		return NO_OBJECTION;
	if (timetable->next_s)
		hearing->prepared->ruling.retry_after_s =
			(uint32_t)MIN(timetable->next_s - hearing->unix_s, UINT32_MAX);
	return REPLY_NOT_OPEN;
}

static enum reply_kind check_login(struct hearing *hearing)
{
	if (!hearing->rules->needs_user || hearing_lacks_user(hearing) ||
	    hearing->user.state == PROOF_GOOD)
		return NO_OBJECTION;
	return hearing->user.state == PROOF_AMBIGUOUS ? REPLY_INVALID : REPLY_LOGIN_REQUIRED;
}

static enum reply_kind check_parameters(struct hearing *hearing)
{
	struct policy_range range = hearing->rules->parameters;

	if (hearing->prepared->is_unroutable)
		return REPLY_INVALID;
	for (unsigned i = range.first; i < range.first + range.count; i++)
		if (parameter_check(hearing->reader, &hearing->judge->policy->rules.parameters[i],
				    &hearing->awaits_body) != PARAMETER_IS_GOOD)
			return REPLY_INVALID;
	return NO_OBJECTION;
}

/* Only an invalid key outranks a sold-out item, so most of those need no key read. */
static enum reply_kind check_stock_and_claim(struct hearing *hearing)
{
	const struct judge *judge = hearing->judge;
	struct admit_case *prepared = hearing->prepared;
	struct stock_level stock = hearing_stock(hearing);
	bool is_sold_out =
		prepared->has_item &&
		!judge->policy->routes[prepared->ruling.route].ignores_sold_out &&
		(stock_is_sold_out(stock) || lists_sold_out(judge->lists, prepared->item));

	if (!is_sold_out || judge->limiter.keys_can_clash[prepared->ruling.route]) {
		hearing_note_user(hearing);

		enum claims_outcome claims =
			limiter_claim(&judge->limiter, judge->lists, hearing->reader, prepared);
		if (claims == CLAIMS_INVALID)
			return REPLY_INVALID;
		hearing->awaits_body |= claims == CLAIMS_AWAIT_BODY;
	}
	if (is_sold_out)
		return REPLY_SOLD_OUT;
	if (hearing->rules->stock.factor && prepared->has_item)
		hearing_note_stock(hearing, stock);
	return NO_OBJECTION;
}

static enum reply_kind check_entitlement(struct hearing *hearing)
{
	const struct route_rules *rules = hearing->rules;

	if (!(rules->needs_reservation || rules->has_purchase_limit) ||
	    !hearing->prepared->has_item || hearing_lacks_user(hearing))
		return NO_OBJECTION;
	if (rules->needs_reservation && !hearing_is_reserved(hearing))
		return REPLY_NOT_RESERVED;
	return rules->has_purchase_limit && hearing_has_bought(hearing) ? REPLY_LIMIT_REACHED
									: NO_OBJECTION;
}

static enum reply_kind check_token(struct hearing *hearing)
{
	enum proof_state state =
		hearing_demands_token(hearing) ? hearing_token(hearing) : PROOF_GOOD;

	if (state == PROOF_GOOD)
		return NO_OBJECTION;
	return state == PROOF_AMBIGUOUS ? REPLY_INVALID : REPLY_BAD_TOKEN;
}

static enum reply_kind find_objection(struct hearing *hearing)
{
	enum reply_kind reply;

	if (hearing_is_blocked(hearing))
		return judge_blacklist_reply(hearing->judge, hearing->prepared->ruling.route);
	if ((reply = check_schedule(hearing)) != NO_OBJECTION ||
	    (reply = check_login(hearing)) != NO_OBJECTION ||
	    (reply = check_parameters(hearing)) != NO_OBJECTION ||
	    (reply = check_stock_and_claim(hearing)) != NO_OBJECTION ||
	    (reply = check_entitlement(hearing)) != NO_OBJECTION ||
	    (reply = check_token(hearing)) != NO_OBJECTION)
		return reply;
	if (hearing->rules->lottery.applies)
		hearing_note_draw(hearing);
	if (hearing->rules->grant.step.length > 0 ||
	    hearing->reader->request->service->rules.user_proof != USER_UNVERIFIED)
		hearing_await_user(hearing);
	return hearing_doubts_user(hearing) ? REPLY_INVALID : NO_OBJECTION;
}

OUT_OF_LINE void rules_weigh(const struct judge *judge, struct admit_workspace *workspace,
			     const struct admit_request *request, struct admit_case *prepared,
			     uint64_t now_ns)
{
	struct http_scratch scratch = workspace_scratch(workspace);
	struct key_reader reader = {judge->policy, &judge->key, request, &scratch};
	struct hearing hearing;

	hearing_begin(&hearing, judge, workspace, &reader, prepared, now_ns);
	prepared->rules.may_offend = request->service->rules.ban.refusals > 0;

	enum reply_kind reply = find_objection(&hearing);
	if (reply != NO_OBJECTION)
		case_refuse(prepared, reply);
	else if (hearing.awaits_body || prepared->item_awaits_body)
		prepared->ruling.kind = RULING_NEEDS_BODY;
	if (reply == NO_OBJECTION && hearing.rules->fleet.name)
		fleet_note(&hearing, workspace);
}
