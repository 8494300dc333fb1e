#include "admit/validate_rules.h"

#define MOST_PERIOD_MS (UINT64_C(365) * SECONDS_PER_DAY * 1000)

/* To read a bool that holds anything else is already undefined. */
#define IS_BOOLEAN(flag) (*(const unsigned char *)&(flag) <= 1)

static bool valid_text(const struct policy *policy, struct policy_text text)
{
	return (uint64_t)text.offset + text.length <= policy->text_length;
}

static bool valid_range(struct policy_range range, unsigned count)
{
	return (unsigned)range.first + range.count <= count;
}

static bool valid_time(int64_t time_s)
{
	return time_s >= 0 && time_s <= FOR_EVER_S;
}

static bool valid_sources(const struct policy *policy, struct policy_range sources)
{
	if (!valid_range(sources, policy->source_count))
		return false;
	for (unsigned i = sources.first; i < sources.first + sources.count; i++)
		if (policy->sources[i].kind > SOURCE_JSON)
			return false;
	return true;
}

static bool valid_secrets(const struct policy *policy, const struct policy_secrets *secrets)
{
	bool valid = secrets->count <= POLICY_MAX_SECRETS;

	for (unsigned i = 0; i < POLICY_MAX_SECRETS; i++)
		valid &= valid_text(policy, secrets->texts[i]);
	return valid;
}

static bool valid_window(const struct policy *policy, const struct policy_window *window)
{
	return valid_time(window->from_s) && valid_time(window->until_s) &&
	       valid_text(policy, window->zone) &&
	       valid_range(window->shifts, policy->rules.shift_count) &&
	       (window->days == 0 || window->shifts.count > 0);
}

static bool valid_tokens(const struct policy *policy, const struct token_demand *demand,
			 const struct token_grant *grant)
{
	return valid_text(policy, demand->step) && valid_sources(policy, demand->sources) &&
	       IS_BOOLEAN(demand->once) && IS_BOOLEAN(demand->only_when_busy) &&
	       valid_text(policy, grant->step) && valid_text(policy, grant->header) &&
	       valid_text(policy, grant->condition) && IS_BOOLEAN(grant->is_cookie);
}

static bool valid_route(const struct policy *policy, const struct route_rules *rules)
{
	return valid_range(rules->windows, policy->rules.window_count) &&
	       valid_range(rules->parameters, policy->rules.parameter_count) &&
	       IS_BOOLEAN(rules->needs_user) && IS_BOOLEAN(rules->needs_reservation) &&
	       IS_BOOLEAN(rules->has_purchase_limit) &&
	       (rules->needs_user || !(rules->needs_reservation || rules->has_purchase_limit)) &&
	       valid_tokens(policy, &rules->demand, &rules->grant) &&
	       IS_BOOLEAN(rules->lottery.applies) && rules->lottery.window_ms <= MOST_PERIOD_MS &&
	       valid_text(policy, rules->lottery.secret) &&
	       rules->stock.window_ms <= MOST_PERIOD_MS;
}

static bool valid_service(const struct policy *policy, const struct service_rules *rules)
{
	return rules->user_proof <= USER_JWT && valid_text(policy, rules->user_claim) &&
	       valid_text(policy, rules->audience) && valid_text(policy, rules->issuer) &&
	       (rules->user_proof != USER_JWT || rules->user_claim.length > 0) &&
	       valid_secrets(policy, &rules->user_secrets) && IS_BOOLEAN(rules->ban.bans_users) &&
	       rules->ban.within_ms <= MOST_PERIOD_MS && rules->ban.for_ms <= MOST_PERIOD_MS;
}

bool validate_rules(const struct policy *policy)
{
	const struct policy_rules *rules = &policy->rules;

	if (rules->window_count > POLICY_MAX_WINDOWS ||
	    rules->shift_count > POLICY_MAX_ZONE_SHIFTS ||
	    rules->parameter_count > POLICY_MAX_PARAMETERS)
		return false;

	bool valid = valid_secrets(policy, &rules->secrets);
	for (unsigned i = 0; i < rules->window_count; i++)
		valid &= valid_window(policy, &rules->windows[i]);
	for (unsigned i = 0; i < rules->shift_count; i++)
		valid &= valid_time(rules->shifts[i].from_s);
	for (unsigned i = 0; i < rules->parameter_count; i++)
		valid &= valid_sources(policy, rules->parameters[i].sources) &&
			 rules->parameters[i].format < PARAMETER_FORMAT_COUNT;
	for (unsigned i = 0; i < policy->route_count; i++)
		valid &= valid_route(policy, &policy->routes[i].rules);
	for (unsigned i = 0; i < policy->service_count; i++)
		valid &= valid_service(policy, &policy->services[i].rules);
	return valid;
}
