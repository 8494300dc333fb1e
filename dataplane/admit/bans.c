#include "admit/bans.h"

#include "admit/fingerprint.h"
#include "admit/user.h"

/* While a ban is on its way to the lists, further refusals ask for no second one. */
#define BAN_TRANSIT_MS 1000

/* An IPv6 ban takes the whole /64, and the blacklist is every service's. */
static bool would_ban_a_proxy(const struct policy *policy, const struct address *client)
{
	struct prefix banned = {*client, address_is_ipv4(client) ? PREFIX_HOST_LENGTH : 64};

	banned.address = address_masked(client, banned.length);
	for (unsigned i = 0; i < policy->proxy_count; i++)
		if (prefix_contains(&policy->proxies[i], client) ||
		    prefix_contains(&banned, &policy->proxies[i].address))
			return true;
	return false;
}

struct offender offender_of(const struct judge *judge, const struct key_reader *reader,
			    uint64_t now_ns)
{
	const struct admit_request *request = reader->request;
	const struct policy_service *service = request->service;
	struct offender offender = {lists_allows(judge->lists, &request->client), SPAN(""), 0};

	if (service->rules.ban.bans_users && !offender.is_exempt) {
		struct user user = user_read(reader, judge_user_keyring(judge, service),
					     judge_unix_s(judge, now_ns));

		/* Many may share the address, so it does not answer for a user still to come. */
		offender.is_exempt = user.state == PROOF_ABSENT && user.awaits_body;
		if (user.name.length <= MESSAGE_MAX_TEXT_BYTES)
			offender.user = user.name;
	}
	if (offender.user.length == 0)
		offender.is_exempt |= would_ban_a_proxy(judge->policy, &request->client);
	offender.key = fingerprint_join(
		judge->limiter.route_identities[policy_unmatched_route(service)],
		offender.user.length ? fingerprint_text(&judge->key, offender.user)
				     : fingerprint_customer(&judge->key, &request->client));
	return offender;
}

/* True for the refusal that fills the count. */
static bool count_strike(const struct ledger *strikes, struct counters *counters,
			 const struct ban_rule *rule, uint64_t key, uint64_t now_ns)
{
	struct ledger_hold hold = ledger_lock(strikes, key, now_ns);
	struct allowance strike = hold.allowance;

	if (strike.until_ns == 0)
		strike = (struct allowance){now_ns + rule->within_ms * NS_PER_MS, rule->refusals};

	bool is_last = hold.has_room && strike.left == 1;
	if (is_last)
		strike.until_ns = now_ns + MIN(rule->for_ms, BAN_TRANSIT_MS) * NS_PER_MS;
	if (!hold.has_room)
		count_event(counters, EVENT_STRIKES_SKIPPED);
	else if (strike.left > 0)
		ledger_write(&hold, (struct allowance){strike.until_ns, strike.left - 1});
	ledger_unlock(&hold);
	return is_last;
}

OUT_OF_LINE void admit_note_offence(struct judge *judge, struct admit_workspace *workspace,
				    const struct admit_request *request, uint64_t now_ns)
{
	const struct ledger *strikes = &judge->rules.ledgers->strikes;
	const struct ban_rule *rule = &request->service->rules.ban;
	struct http_scratch scratch = workspace_scratch(workspace);
	struct key_reader reader = {judge->policy, &judge->key, request, &scratch};
	struct offender offender = offender_of(judge, &reader, now_ns);

	if (offender.is_exempt || allowance_is_spent(ledger_look(strikes, offender.key, now_ns)) ||
	    !count_strike(strikes, workspace->counters, rule, offender.key, now_ns))
		return;
	if (offender.user.length ? lists_ban_user(judge->lists, offender.user, rule->for_ms)
				 : lists_ban_address(judge->lists, &request->client, rule->for_ms))
		count_event(workspace->counters, EVENT_BANS_DECIDED);
}
