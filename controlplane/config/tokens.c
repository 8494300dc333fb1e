/* A route's `token`. */
#include "controlplane/config/rules.h"
#include "controlplane/config/sections.h"

#define DEFAULT_TTL_S 120

static void read_step(const struct value *value, void *field)
{
	const char *step = value_text(value);

	if (!is_http_token(step) || strlen(step) > POLICY_MAX_STEP_BYTES)
		value_fail(value,
			   "\"%.80s\" is not a step; write one word of up to %d letters, like pay",
			   step, POLICY_MAX_STEP_BYTES);
	*(struct policy_text *)field = policy_add_text(value, span_of(step));
}

static void read_occasion(const struct value *value, void *only_when_busy)
{
	*(bool *)only_when_busy = value_choice(value, CHOICES("always", "busy"));
}

static const struct key demand_keys[] = {
	{"step", read_step, offsetof(struct token_demand, step), .required = "checkout"},
	{"in", read_sources, offsetof(struct token_demand, sources), .required = "\"header:St\""},
	{"once", read_boolean, .offset = offsetof(struct token_demand, once)},
	{"when", read_occasion, .offset = offsetof(struct token_demand, only_when_busy)},
	{0},
};

/* A reply has only headers and cookies. */
static struct policy_source value_reply_source(const struct value *value, bool may_be_cookie)
{
	struct policy_source source = value_source(value);

	if (source.kind != SOURCE_HEADER && !(may_be_cookie && source.kind == SOURCE_COOKIE &&
					      is_http_token(strchr(value_text(value), ':') + 1)))
		value_fail(value, "\"%.80s\" is no part of a reply's head; write header:NAME%s",
			   value_text(value), may_be_cookie ? " or cookie:NAME" : "");
	return source;
}

static void read_carrier(const struct value *value, void *target)
{
	struct policy_source source = value_reply_source(value, true);
	struct token_grant *grant = target;

	grant->header = source.name;
	grant->is_cookie = source.kind == SOURCE_COOKIE;
}

static void read_condition(const struct value *value, void *name)
{
	*(struct policy_text *)name = value_reply_source(value, false).name;
}

static void read_ttl(const struct value *value, void *ttl_s)
{
	uint64_t ttl_ms;

	read_period_ms(value, &ttl_ms);
	*(uint32_t *)ttl_s = (uint32_t)((ttl_ms + 999) / 1000);
}

static const struct key grant_keys[] = {
	{"step", read_step, offsetof(struct token_grant, step), .required = "pay"},
	{"in", read_carrier, .required = "\"header:St\""},
	{"ttl", read_ttl, .offset = offsetof(struct token_grant, ttl_s)},
	{"when", read_condition, .offset = offsetof(struct token_grant, condition)},
	{0},
};

static const struct key token_keys[] = {
	{"require", read_section, offsetof(struct route_rules, demand), .keys = demand_keys},
	{"issue", read_section, offsetof(struct route_rules, grant), .keys = grant_keys},
	{0},
};

static bool leads_to(const struct policy *policy, const struct policy_route *from,
		     const struct policy_route *to)
{
	return from->rules.grant.step.length > 0 &&
	       span_equal(policy_span(policy, from->rules.grant.step),
			  policy_span(policy, to->rules.demand.step));
}

/* A token is bound to its item, or to having none. The shop may still mint one that fits. */
static void warn_of_unusable_tokens(const struct value *value, const struct route_draft *draft)
{
	const struct policy *policy = policy_of(value);

	for (unsigned i = 0; i < draft->service->routes.count; i++) {
		const struct policy_route *other =
			&policy->routes[draft->service->routes.first + i];

		if ((leads_to(policy, other, &draft->route) ||
		     leads_to(policy, &draft->route, other)) &&
		    route_has_item(policy, other) != route_has_item(policy, &draft->route))
			value_warn(
				value,
				"only one of this route and \"%.*s\" has an item, so a token from "
				"one will not pass at the other; give both an item, or neither",
				(int)other->name.length, policy_span(policy, other->name).data);
	}
}

void read_token(const struct value *value, void *route_draft)
{
	struct route_draft *draft = route_draft;
	struct route_rules *rules = &draft->route.rules;

	rules->grant.ttl_s = DEFAULT_TTL_S;
	value_read_mapping(value, token_keys, rules);
	if (rules->demand.step.length == 0 && rules->grant.step.length == 0)
		value_fail(value, "nothing is asked; add `require` or `issue`, or remove the key");
	require_secret(value);
	warn_of_unusable_tokens(value, draft);
}
