/* The rules that thin a crowd out: a route's `lottery` and `stock`, and a service's `ban`. */
#include <stdlib.h>

#include "common/rule_uses.h"
#include "controlplane/config/rules.h"
#include "controlplane/config/scope.h"
#include "controlplane/config/sections.h"

#define DEFAULT_STOCK_WINDOW_MS 1000
#define MOST_STOCK_FACTOR 1000000

/* A plain decimal and then `suffix`, in `units` to the whole. 0 for any other text. */
static uint32_t scaled(const char *text, struct span suffix, uint32_t units, double most)
{
	char *end;
	double number = strtod(text, &end);
	bool is_plain = end == text + strspn(text, "0123456789.") &&
			span_equal(span_trimmed(span_of(end)), suffix);

	return is_plain && number <= most ? (uint32_t)(number * units * 2 + 1) / 2 : 0;
}

static void read_chance(const struct value *value, void *field)
{
	uint32_t *chance = field;

	*chance = scaled(value_text(value), SPAN("%"), LOTTERY_CERTAIN / 100, 100);
	if (*chance == 0)
		value_fail(value,
			   "\"%.80s\" is not a share from 0.0001%% to 100%%; write it like 20%%",
			   value_text(value));
}

static const struct key lottery_keys[] = {
	{"admit", read_chance, offsetof(struct policy_lottery, chance), .required = "20%"},
	{"window", read_period_ms, .offset = offsetof(struct policy_lottery, window_ms)},
	{"secret_file", read_lottery_secret, .offset = offsetof(struct policy_lottery, secret)},
	{0},
};

void read_lottery(const struct value *value, void *route_draft)
{
	struct policy_lottery *lottery = &((struct route_draft *)route_draft)->route.rules.lottery;

	value_read_mapping(value, lottery_keys, lottery);
	if (lottery->secret.length == 0) {
		require_secret(value);
		lottery->secret = lottery_secret(&policy_of(value)->rules.secrets);
	}
	lottery->applies = true;
}

static void read_factor(const struct value *value, void *field)
{
	uint32_t *factor = field;

	*factor = scaled(value_text(value), SPAN(""), STOCK_FACTOR_UNIT, MOST_STOCK_FACTOR);
	if (*factor == 0)
		value_fail(value,
			   "\"%.80s\" is not a number from 0.001 to %d; write it like 3 or 1.5",
			   value_text(value), MOST_STOCK_FACTOR);
}

static const struct key stock_keys[] = {
	{"factor", read_factor, offsetof(struct stock_rule, factor), .required = "3"},
	{"window", read_period_ms, .offset = offsetof(struct stock_rule, window_ms)},
	{"scope", .read = read_stock_scope},
	{0},
};

void read_stock_rule(const struct value *value, void *route_draft)
{
	struct policy_route *route = &((struct route_draft *)route_draft)->route;

	route->rules.stock.window_ms = DEFAULT_STOCK_WINDOW_MS;
	value_read_mapping(value, stock_keys, &route->rules.stock);
	route_require_item(value, route);
	if (route->ignores_sold_out)
		value_fail(value,
			   "`sold_out: ignore` admits whatever the stock; keep one of the two");
	if (!value->reader->config->redis.stock_key.count)
		value_fail(value, "nothing says what the stock is; add stock_key: \"stock:{item}\" "
				  "under redis");
	if (key_template_slot_mask(&value->reader->config->redis.stock_key) &&
	    route->rules.windows.count == 0)
		value_fail(value,
			   "stock_key has a {slot}, and a route that is always open has none; "
			   "add `open`, or take {slot} out");
}

static void read_offender(const struct value *value, void *bans_users)
{
	*(bool *)bans_users = value_choice(value, CHOICES("ip", "user"));
}

static const struct key ban_keys[] = {
	{"per", read_offender, offsetof(struct ban_rule, bans_users), .required = "ip"},
	{"after", read_uint32, offsetof(struct ban_rule, refusals), .required = "100", .least = 1,
	 .most = 1000000},
	{"within", read_period_ms, offsetof(struct ban_rule, within_ms), .required = "10s"},
	{"for", read_period_ms, offsetof(struct ban_rule, for_ms), .required = "10min"},
	{0},
};

static bool any_per_client(const struct policy *policy, struct policy_range limits)
{
	for (unsigned i = limits.first; i < limits.first + limits.count; i++)
		if (limit_is_per_client(policy, &policy->limits[i]))
			return true;
	return false;
}

void read_ban(const struct value *value, void *service_draft)
{
	struct policy_service *service = &((struct service_draft *)service_draft)->service;
	const struct policy *policy = policy_of(value);
	bool can_offend = any_per_client(policy, service->limits);

	value_read_mapping(value, ban_keys, &service->rules.ban);
	if (service->rules.ban.bans_users)
		require_user(value, service->user_sources.count > 0);
	for (unsigned i = 0; i < service->routes.count; i++)
		can_offend |=
			any_per_client(policy, policy->routes[service->routes.first + i].limits);
	if (!can_offend)
		value_fail(value,
			   "only refusals by a client's own limits lead to a ban; add a limit "
			   "per ip or user");
}
