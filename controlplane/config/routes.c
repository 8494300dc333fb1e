/* A service's routes. */
#include <ctype.h>

#include "controlplane/config/answers.h"
#include "controlplane/config/rules.h"
#include "controlplane/config/sections.h"

#define UNMATCHED_NAME SPAN("unmatched")
#define MAX_WORD_BYTES 255

#define ROUTE_FIELD(field) offsetof(struct route_draft, route.field)

bool route_has_item(const struct policy *policy, const struct policy_route *route)
{
	struct span path = policy_span(policy, route->path);

	return route->item_sources.count || memchr(path.data, '{', path.length);
}

void route_require_item(const struct value *value, const struct policy_route *route)
{
	if (!route_has_item(policy_of(value), route))
		value_fail(value, "the route has no item; add item: query:NAME or another source, "
				  "or {item} to its path");
}

static struct policy_text add_word(const struct value *value, struct policy_range *range,
				   struct span word)
{
	if (word.length == 0 || word.length > MAX_WORD_BYTES)
		value_fail(value, "a value is empty or too long; give 1 to %d bytes",
			   MAX_WORD_BYTES);
	return *POLICY_APPEND(value, words, word_count, range) = policy_add_text(value, word);
}

static void read_method(const struct value *value, void *range)
{
	const char *method = value_text(value);

	if (!is_http_token(method) || strpbrk(method, "*|"))
		value_fail(value,
			   "\"%.80s\" is not a method; write a list like [GET, POST], or "
			   "remove the key for any",
			   method);

	struct policy_text word = add_word(value, range, span_of(method));
	char *text = policy_of(value)->text + word.offset;
	for (size_t i = 0; i < word.length; i++)
		text[i] = (char)toupper((unsigned char)text[i]);
}

static void read_methods(const struct value *value, void *range)
{
	value_each_of_some(value, read_method, range);
}

static bool is_host_name(struct span host)
{
	struct address address;

	if (host.length > 2 && host.data[0] == '[' && host.data[host.length - 1] == ']')
		return address_parse((struct span){host.data + 1, host.length - 2}, &address);
	for (size_t i = 0; i < host.length; i++)
		if (!isalnum((unsigned char)host.data[i]) && !strchr("-._", host.data[i]))
			return false;
	return true;
}

static void read_host(const struct value *value, void *range)
{
	struct span host = span_of(value_text(value));

	if (!is_host_name(host))
		value_fail(value,
			   "\"%.80s\" is not a host name; write it in ASCII like shop.example, "
			   "with no scheme, port or wildcard",
			   host.data);
	if (host.length && host.data[host.length - 1] == '.')
		host.length--;
	add_word(value, range, host);
}

static void read_hosts(const struct value *value, void *range)
{
	value_each_of_some(value, read_host, range);
}

static void read_item_format(const struct value *value, void *target)
{
	struct policy_route *route = target;

	route->item_format = value_choice(value, CHOICES("text", "integer"));
	route_require_item(value, route);
}

/* Spelled as the judge spells a request's item. */
static struct span plain_integer(const struct value *value)
{
	struct span digits = span_of(value_text(value));

	digits = span_after(digits, digits.data[0] == '+');
	if (digits.length == 0 || strspn(digits.data, "0123456789") != digits.length)
		value_fail(value,
			   "\"%.80s\" is not a whole number; correct it, or remove "
			   "item_format: integer",
			   value_text(value));
	return span_after(digits, MIN(strspn(digits.data, "0"), digits.length - 1));
}

void route_add_item(const struct value *value, enum item_format format, struct policy_range *words)
{
	add_word(value, words,
		 format == ITEM_INTEGER ? plain_integer(value) : span_of(value_text(value)));
}

static void read_item(const struct value *value, void *target)
{
	struct policy_route *route = target;

	route_add_item(value, route->item_format, &route->items);
}

static void read_items(const struct value *value, void *route)
{
	route_require_item(value, route);
	value_each_of_some(value, read_item, route);
}

static void read_route_limits(const struct value *value, void *target)
{
	struct route_draft *draft = target;

	read_limits(value, (struct limit_scope){&draft->route.limits,
						draft->service->user_sources.count > 0,
						route_has_item(policy_of(value), &draft->route)});
	if (draft->route.limits.count > POLICY_MAX_REQUEST_LIMITS)
		value_fail(value, "a request meets at most %d limits; use fewer",
			   POLICY_MAX_REQUEST_LIMITS);
}

static void read_sold_out(const struct value *value, void *target)
{
	struct policy_route *route = target;

	value_choice(value, CHOICES("ignore"));
	route_require_item(value, route);
	route->ignores_sold_out = true;
}

static const struct key route_keys[] = {
	{"name", read_name, .offset = ROUTE_FIELD(name)},
	{"path", read_path_pattern, ROUTE_FIELD(path), .required = "/buy (or \"/*\" for any)"},
	{"methods", read_methods, .offset = ROUTE_FIELD(methods)},
	{"hosts", read_hosts, .offset = ROUTE_FIELD(hosts)},
	{"item", read_sources, .offset = ROUTE_FIELD(item_sources)},
	{"item_format", read_item_format, .offset = offsetof(struct route_draft, route)},
	{"items", read_items, .offset = offsetof(struct route_draft, route)},
	{"limits", .read = read_route_limits},
	{"sold_out", read_sold_out, .offset = offsetof(struct route_draft, route)},
	{"pool", read_pool_choice, .offset = ROUTE_FIELD(pool)},
	{"require", .read = read_requirements},
	{"open", .read = read_open},
	{"stock", .read = read_stock_rule},
	{"lottery", .read = read_lottery},
	{"token", .read = read_token},
	{"cache", read_route_cache, .offset = offsetof(struct route_draft, route)},
	{"responses", read_route_responses, .offset = ROUTE_FIELD(answers)},
	{"redirect", read_route_redirect, .offset = ROUTE_FIELD(answers)},
	{"priority", read_priority, .offset = ROUTE_FIELD(priority)},
	{"hot", read_hot, .offset = offsetof(struct route_draft, route)},
	{0},
};

static bool words_cover(const struct policy *policy, struct policy_range wide,
			struct policy_range narrow, bool (*takes)(struct span, struct span))
{
	if (wide.count == 0 || narrow.count == 0)
		return wide.count == 0;
	for (unsigned n = 0; n < narrow.count; n++) {
		struct span word = policy_span(policy, policy->words[narrow.first + n]);
		bool found = false;

		for (unsigned w = 0; w < wide.count && !found; w++)
			found = takes(policy_span(policy, policy->words[wide.first + w]), word);
		if (!found)
			return false;
	}
	return true;
}

/* The judge takes HEAD wherever it takes GET. */
static bool method_takes(struct span listed, struct span method)
{
	return span_equal(listed, method) ||
	       (span_equal(listed, SPAN("GET")) && span_equal(method, SPAN("HEAD")));
}

static bool sources_equal(const struct policy *policy, struct policy_range a, struct policy_range b)
{
	for (unsigned i = 0; i < MIN(a.count, b.count); i++) {
		const struct policy_source *ours = &policy->sources[a.first + i];
		const struct policy_source *theirs = &policy->sources[b.first + i];

		if (ours->kind != theirs->kind ||
		    !span_equal(policy_span(policy, ours->name), policy_span(policy, theirs->name)))
			return false;
	}
	return a.count == b.count;
}

static bool route_covers(const struct policy *policy, const struct policy_route *wide,
			 const struct policy_route *narrow)
{
	struct span wide_path = policy_span(policy, wide->path);
	struct span narrow_path = policy_span(policy, narrow->path);
	bool finds_same_item = span_equal_any_case(wide_path, narrow_path) &&
			       wide->item_format == narrow->item_format &&
			       sources_equal(policy, wide->item_sources, narrow->item_sources);

	return path_pattern_covers(wide_path, narrow_path) &&
	       words_cover(policy, wide->methods, narrow->methods, method_takes) &&
	       words_cover(policy, wide->hosts, narrow->hosts, span_equal_any_case) &&
	       (wide->items.count == 0 ||
		(finds_same_item && words_cover(policy, wide->items, narrow->items, span_equal)));
}

/* Whether each combination of the route's methods, hosts and items has an earlier route. */
static bool routes_cover(const struct policy *policy, struct policy_range earlier,
			 const struct policy_route *route)
{
	struct policy_route part = *route;
	struct policy_range *lists[] = {&part.methods, &part.hosts, &part.items};
	const struct policy_range whole[] = {route->methods, route->hosts, route->items};
	uint64_t combinations = 1;

	for (size_t i = 0; i < ARRAY_LENGTH(whole); i++)
		combinations *= MAX(whole[i].count, 1);
	for (uint64_t combination = 0; combination < combinations; combination++) {
		uint64_t rest = combination;
		bool is_covered = false;

		for (size_t i = 0; i < ARRAY_LENGTH(whole); i++) {
			if (whole[i].count == 0)
				continue;
			*lists[i] = (struct policy_range){
				(uint16_t)(whole[i].first + rest % whole[i].count), 1};
			rest /= whole[i].count;
		}
		for (unsigned i = 0; i < earlier.count && !is_covered; i++)
			is_covered =
				route_covers(policy, &policy->routes[earlier.first + i], &part);
		if (!is_covered)
			return false;
	}
	return true;
}

static void check_against_earlier_routes(const struct value *value, const struct route_draft *draft)
{
	const struct policy *policy = policy_of(value);
	struct span name = policy_span(policy, draft->route.name);

	if (span_equal(name, UNMATCHED_NAME))
		value_fail(value, "the name \"unmatched\" counts requests that match no route; "
				  "choose another");
	for (unsigned i = 0; i < draft->service->routes.count; i++) {
		const struct policy_route *earlier =
			&policy->routes[draft->service->routes.first + i];
		struct span earlier_name = policy_span(policy, earlier->name);

		if (span_equal(name, earlier_name))
			value_fail(value, "two routes are named \"%.*s\"; give each its own name",
				   (int)name.length, name.data);
		if (route_covers(policy, earlier, &draft->route))
			value_fail(value,
				   "\"%.*s\" is never reached, since \"%.*s\" matches its "
				   "requests first; move it above that route",
				   (int)name.length, name.data, (int)earlier_name.length,
				   earlier_name.data);
	}
	if (routes_cover(policy, draft->service->routes, &draft->route))
		value_fail(value,
			   "\"%.*s\" is never reached, since earlier routes share all of its "
			   "requests among them; move it above them",
			   (int)name.length, name.data);
}

static void read_route(const struct value *value, void *target)
{
	struct service_draft *owner = target;
	struct route_draft draft = {.route.pool = owner->pool, .service = &owner->service};

	value_read_mapping(value, route_keys, &draft);
	if (draft.route.name.length == 0)
		draft.route.name = draft.route.path;
	check_against_earlier_routes(value, &draft);
	owner->has_item |= route_has_item(policy_of(value), &draft.route);
	*POLICY_APPEND(value, routes, route_count, &owner->service.routes) = draft.route;
}

void read_routes(const struct value *value, void *service_draft)
{
	value_each(value, read_route, service_draft);
}

void add_unmatched_route(const struct value *value, struct service_draft *draft)
{
	*POLICY_APPEND(value, routes, route_count, &draft->service.routes) = (struct policy_route){
		.name = policy_add_text(value, UNMATCHED_NAME), .pool = draft->pool};
}
