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

enum route_outcome router_match(const struct router *router, const struct key_reader *reader,
				struct route_match *match)
{
	const struct policy *policy = reader->policy;
	const struct http_request *http = reader->request->http;
	uint16_t first = reader->request->service->routes.first;
	uint16_t unmatched = policy_unmatched_route(reader->request->service);
	struct span path;

	*match = (struct route_match){.route = unmatched};
	if (first == unmatched)
		return ROUTE_CHOSEN;
	if (!http_normal_path(http->path, reader->scratch, &path))
		return ROUTE_INVALID;

	size_t scratch_used = reader->scratch->used;
	for (match->route = first; match->route < unmatched; match->route++) {
		const struct policy_route *route = &policy->routes[match->route];
		struct span captured = {0};

		if (!pattern_match(&router->patterns[match->route], path, &captured) ||
		    !takes_method(policy, route->methods, http) ||
		    !takes_host(policy, route->hosts, http->host))
			continue;
		if (captured.length == 0 && route->item_sources.count == 0)
			return ROUTE_CHOSEN;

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
		match->item = (struct item){.state = KEY_ABSENT};
		reader->scratch->used = scratch_used;
	}
	return ROUTE_CHOSEN;
}
