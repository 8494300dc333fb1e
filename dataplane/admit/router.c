#include "admit/router.h"

#include "admit/fingerprint.h"
#include "common/memory.h"

static struct span word_at(const struct policy *policy, struct policy_range words, unsigned index)
{
	return policy_span(policy, policy->words[words.first + index]);
}

static uint64_t listed_item_key(const struct hash_key *key, uint16_t route, struct span item)
{
	return fingerprint_join(route, fingerprint_text(key, item));
}

static void list_items(struct router *router, const struct policy *policy,
		       const struct hash_key *key, uint16_t index)
{
	const struct policy_route *route = &policy->routes[index];

	for (unsigned i = 0; i < route->items.count; i++) {
		char room[POLICY_MAX_ITEM_BYTES];
		struct http_scratch scratch = {.bytes = room, .capacity = sizeof(room)};
		struct span item = item_canonical(route->item_format,
						  word_at(policy, route->items, i), &scratch);

		if (item.length > 0)
			key_set_add(&router->listed_items, listed_item_key(key, index, item));
	}
}

bool router_init(struct router *router, const struct policy *policy, const struct hash_key *key)
{
	struct http_scratch storage = {0};
	uint32_t item_count = 0;

	for (uint16_t i = 0; i < policy->route_count; i++) {
		storage.capacity += policy->routes[i].path.length + sizeof("/");
		item_count += policy->routes[i].items.count;
	}
	router->pattern_text = storage.bytes = table_allocate(storage.capacity, 1);
	if (!storage.bytes || !key_set_init(&router->listed_items, item_count))
		return false;

	for (uint16_t i = 0; i < policy->route_count; i++) {
		pattern_compile(&router->patterns[i], policy_span(policy, policy->routes[i].path),
				&storage);
		list_items(router, policy, key, i);
	}
	return true;
}

void router_release(struct router *router)
{
	table_free(router->pattern_text);
	key_set_release(&router->listed_items);
}

/*
 * Backends run their GET handler for HEAD. Case needs no care: the parser refuses a method that is
 * not in capitals, and the policy's are.
 */
static bool takes_method(const struct policy *policy, struct policy_range methods,
			 const struct http_request *http)
{
	for (unsigned i = 0; i < methods.count; i++) {
		struct span listed = word_at(policy, methods, i);

		if (span_equal(listed, http->method) ||
		    (http->is_head && span_equal(listed, SPAN("GET"))))
			return true;
	}
	return methods.count == 0;
}

static bool takes_host(const struct policy *policy, struct policy_range hosts, struct span host)
{
	if (hosts.count == 0)
		return true;

	struct span name = http_host_name(host);
	for (unsigned i = 0; i < hosts.count; i++)
		if (span_equal_any_case(word_at(policy, hosts, i), name))
			return true;
	return false;
}

static bool is_listed(const struct router *router, const struct key_reader *reader,
		      const struct route_match *match)
{
	return match->item.state == KEY_FOUND &&
	       key_set_contains(&router->listed_items,
				listed_item_key(reader->hash_key, match->route, match->item.text));
}

static inline bool takes_request(const struct router *router, const struct key_reader *reader,
				 uint16_t index, struct span path, struct span *captured)
{
	const struct policy *policy = reader->policy;
	const struct http_request *http = reader->request->http;

	return pattern_match(&router->patterns[index], path, captured) &&
	       takes_method(policy, policy->routes[index].methods, http) &&
	       takes_host(policy, policy->routes[index].hosts, http->host);
}

static inline __attribute__((always_inline)) enum route_outcome
match_path(const struct router *router, const struct key_reader *reader, struct span path,
	   struct route_match *match)
{
	const struct policy_service *service = reader->request->service;
	uint16_t unmatched = policy_unmatched_route(service);
	size_t scratch_used = reader->scratch->used;
	enum route_outcome without_item = ROUTE_CHOSEN;
	bool has_shown_item = false;

	for (match->route = service->routes.first; match->route < unmatched; match->route++) {
		const struct policy_route *route = &reader->policy->routes[match->route];
		struct span captured = {0};

		if (!takes_request(router, reader, match->route, path, &captured))
			continue;
		if (captured.length == 0 && route->item_sources.count == 0)
			return without_item;

		/* A doubtful item stops here even under `items`: it may be one of them in disguise.
		 */
		item_read(reader, route, captured, &match->item);
		if (match->item.state == KEY_INVALID)
			return ROUTE_INVALID;
		if (route->items.count == 0)
			return match->item.state == KEY_FOUND || match->item.awaits_body
				       ? ROUTE_CHOSEN
				       : ROUTE_INVALID;
		if (is_listed(router, reader, match))
			return ROUTE_CHOSEN;
		if (match->item.awaits_body)
			return ROUTE_AWAITS_BODY;

		/* An unread body may hold a listed item, unless some route finds another. */
		has_shown_item |= match->item.state == KEY_FOUND;
		if (has_shown_item)
			without_item = ROUTE_CHOSEN;
		else if (match->item.has_unread_body)
			without_item = ROUTE_INVALID;
		match->item = (struct item){.state = KEY_ABSENT};
		reader->scratch->used = scratch_used;
	}
	return without_item;
}

/* To a backend, "42/" is item 42 or none at all. */
static struct span without_outer_separators(struct span item)
{
	while (item.length > 0 && item.data[0] == HTTP_INNER_SEPARATOR)
		item = span_after(item, 1);
	while (item.length > 0 && item.data[item.length - 1] == HTTP_INNER_SEPARATOR)
		item.length--;
	return item;
}

/* Whether the rival reading meets a route that the normal one misses, or gives it another item. */
static bool leads_elsewhere(const struct router *router, const struct key_reader *reader,
			    struct span normal, struct span rival, uint16_t *route)
{
	const struct policy_service *service = reader->request->service;

	for (uint16_t i = service->routes.first; i < policy_unmatched_route(service); i++) {
		struct span ours = SPAN(""), theirs = SPAN("");

		if (!takes_request(router, reader, i, rival, &theirs))
			continue;
		if (!pattern_match(&router->patterns[i], normal, &ours) ||
		    !span_equal(ours, without_outer_separators(theirs))) {
			*route = i;
			return true;
		}
		if (reader->policy->routes[i].items.count == 0)
			break;
	}
	return false;
}

static bool names_a_segment(const struct router *router, const struct key_reader *reader,
			    uint16_t route)
{
	return route != policy_unmatched_route(reader->request->service) &&
	       (router->patterns[route].before.length > 0 || router->patterns[route].has_item);
}

OUT_OF_LINE static enum route_outcome match_every_reading(const struct router *router,
							  const struct key_reader *reader,
							  struct route_match *match)
{
	struct span sent = reader->request->http->path, normal, rival;

	if (!http_normal_path(sent, reader->scratch, &normal))
		return ROUTE_INVALID;

	enum route_outcome outcome = match_path(router, reader, normal, match);
	for (unsigned i = 0; i < HTTP_RIVAL_READINGS && outcome != ROUTE_INVALID; i++) {
		struct http_scratch spare = *reader->scratch;
		enum http_lookup found = http_rival_path(sent, i, &spare, &rival);

		if (found == HTTP_AMBIGUOUS)
			return ROUTE_INVALID;
		/* "//buy" is a host and the root to a URL parser, yet belongs to its own route. */
		if (found == HTTP_ABSENT ||
		    (span_equal(rival, SPAN("/")) && names_a_segment(router, reader, match->route)))
			continue;
		if (leads_elsewhere(router, reader, normal, rival, &match->route))
			return ROUTE_INVALID;
	}
	return outcome;
}

const char *router_near_miss(const struct router *router, const struct key_reader *reader,
			     uint16_t index)
{
	const struct policy_route *route = &reader->policy->routes[index];
	const struct http_request *http = reader->request->http;
	struct http_scratch spare = *reader->scratch;
	struct span path;

	if (!http_normal_path(http->path, &spare, &path) ||
	    !pattern_match(&router->patterns[index], path, &(struct span){0}))
		return NULL;
	if (!takes_method(reader->policy, route->methods, http))
		return "methods";
	return takes_host(reader->policy, route->hosts, http->host) ? "items" : "hosts";
}

enum route_outcome router_match(const struct router *router, const struct key_reader *reader,
				struct route_match *match)
{
	const struct policy_service *service = reader->request->service;
	struct span path;

	*match = (struct route_match){.route = policy_unmatched_route(service)};
	if (service->routes.first == match->route)
		return ROUTE_CHOSEN;
	if (LIKELY(http_plain_path(reader->request->http->path, &path)))
		return match_path(router, reader, path, match);
	return match_every_reading(router, reader, match);
}
