#include "common/succession.h"

_Static_assert(POLICY_MAX_ROUTES <= RENUMBERING_MOST && POLICY_MAX_SERVERS <= RENUMBERING_MOST,
	       "a renumbering has room for any of a policy's arrays");

typedef bool likeness(const struct succession *succession, uint16_t former, uint16_t index);

static bool same_text(const struct succession *succession, struct policy_text former,
		      struct policy_text text)
{
	return span_equal(policy_span(succession->former, former),
			  policy_span(succession->policy, text));
}

static bool same_service(const struct succession *succession, uint16_t former, uint16_t index)
{
	return same_text(succession, succession->former->services[former].name,
			 succession->policy->services[index].name);
}

static bool same_route(const struct succession *succession, uint16_t former, uint16_t index)
{
	return same_text(succession, succession->former->routes[former].name,
			 succession->policy->routes[index].name);
}

static bool same_pool(const struct succession *succession, uint16_t former, uint16_t index)
{
	return same_text(succession, succession->former->pools[former].name,
			 succession->policy->pools[index].name);
}

static bool same_server(const struct succession *succession, uint16_t former, uint16_t index)
{
	return socket_address_equal(&succession->former->servers[former],
				    &succession->policy->servers[index]);
}

static bool same_key(const struct succession *succession, uint16_t former, uint16_t index)
{
	struct policy_range was = succession->former->limits[former].key;
	struct policy_range is = succession->policy->limits[index].key;

	if (was.count != is.count)
		return false;
	for (unsigned i = 0; i < is.count; i++) {
		const struct policy_source *a = &succession->former->sources[was.first + i];
		const struct policy_source *b = &succession->policy->sources[is.first + i];

		if (a->kind != b->kind || !same_text(succession, a->name, b->name))
			return false;
	}
	return true;
}

static bool same_key_and_rate(const struct succession *succession, uint16_t former, uint16_t index)
{
	return same_key(succession, former, index) &&
	       succession->former->limits[former].interval_ns ==
		       succession->policy->limits[index].interval_ns;
}

static bool same_key_and_mode(const struct succession *succession, uint16_t former, uint16_t index)
{
	return same_key(succession, former, index) &&
	       succession->former->limits[former].dry_run ==
		       succession->policy->limits[index].dry_run;
}

static bool same_key_rate_and_mode(const struct succession *succession, uint16_t former,
				   uint16_t index)
{
	return same_key_and_rate(succession, former, index) &&
	       same_key_and_mode(succession, former, index);
}

static bool ends_dry_run(const struct succession *succession, uint16_t former, uint16_t index)
{
	return same_key_and_rate(succession, former, index) &&
	       succession->former->limits[former].dry_run;
}

/* Pairs each element that has no partner yet with the first free one that is like it. */
static void pair(const struct succession *succession, struct renumbering *renumbering,
		 struct policy_range former, struct policy_range range, likeness *is_same)
{
	for (uint16_t i = range.first; i < range.first + range.count; i++) {
		for (uint16_t f = former.first; f < former.first + former.count; f++) {
			if (renumbering->former_index[i] == INDEX_GONE &&
			    renumbering->new_index[f] == INDEX_GONE && is_same(succession, f, i)) {
				renumbering->former_index[i] = f;
				renumbering->new_index[f] = i;
			}
		}
	}
}

/*
 * "10/s and 100/min per ip" are two limits with one key, told apart by rate and then by order. A
 * dry limit gets an enforced one's buckets only if no enforced limit wants them.
 */
static void pair_limits(struct succession *succession, struct policy_range former,
			struct policy_range range)
{
	static likeness *const closest_first[] = {
		same_key_rate_and_mode, ends_dry_run, same_key_and_mode,
		same_key_and_rate,      same_key,
	};

	for (size_t i = 0; i < ARRAY_LENGTH(closest_first); i++)
		pair(succession, &succession->limits, former, range, closest_first[i]);
}

static struct policy_range all(uint16_t count)
{
	return (struct policy_range){0, count};
}

static void pair_all(struct succession *succession)
{
	const struct policy *former = succession->former, *policy = succession->policy;
	uint16_t was;

	pair(succession, &succession->services, all(former->service_count),
	     all(policy->service_count), same_service);
	pair(succession, &succession->pools, all(former->pool_count), all(policy->pool_count),
	     same_pool);
	for (uint16_t i = 0; i < policy->service_count; i++) {
		if ((was = succession->services.former_index[i]) == INDEX_GONE)
			continue;
		pair(succession, &succession->routes, former->services[was].routes,
		     policy->services[i].routes, same_route);
		pair_limits(succession, former->services[was].limits, policy->services[i].limits);
	}
	for (uint16_t i = 0; i < policy->route_count; i++)
		if ((was = succession->routes.former_index[i]) != INDEX_GONE)
			pair_limits(succession, former->routes[was].limits,
				    policy->routes[i].limits);
	for (uint16_t i = 0; i < policy->pool_count; i++)
		if ((was = succession->pools.former_index[i]) != INDEX_GONE)
			pair(succession, &succession->servers, former->pools[was].servers,
			     policy->pools[i].servers, same_server);
}

static void begin(struct renumbering *renumbering, uint16_t former_count, uint16_t count)
{
	renumbering->former_count = former_count;
	renumbering->count = count;
	for (unsigned i = 0; i < RENUMBERING_MOST; i++)
		renumbering->new_index[i] = renumbering->former_index[i] = INDEX_GONE;
}

static void plan_swaps(struct renumbering *renumbering)
{
	uint16_t place_of[RENUMBERING_MOST], element_at[RENUMBERING_MOST];

	for (uint16_t i = 0; i < RENUMBERING_MOST; i++)
		place_of[i] = element_at[i] = i;
	for (uint16_t i = 0; i < renumbering->count; i++) {
		uint16_t wanted = renumbering->former_index[i];
		uint16_t place = wanted == INDEX_GONE ? i : place_of[wanted];

		renumbering->swap_with[i] = place;
		element_at[place] = element_at[i];
		place_of[element_at[place]] = place;
	}
}

const struct policy_listener *policy_listener_at(const struct policy *policy,
						 const struct address *address, uint16_t port)
{
	for (unsigned i = 0; i < policy->listener_count; i++)
		if (socket_address_equal(&policy->listeners[i].address,
					 &(struct socket_address){*address, port}))
			return &policy->listeners[i];
	return NULL;
}

static void note_listener(struct succession *succession, const struct socket_address *listener)
{
	struct departed *departed = &succession->departed;

	if (departed->listener_count < ARRAY_LENGTH(departed->listeners) &&
	    !policy_listener_at(succession->policy, &listener->address, listener->port))
		departed->listeners[departed->listener_count++] = *listener;
}

static bool is_among(const struct socket_address *servers, unsigned count,
		     const struct socket_address *server)
{
	for (unsigned i = 0; i < count; i++)
		if (socket_address_equal(&servers[i], server))
			return true;
	return false;
}

static void note_server(struct succession *succession, const struct socket_address *server)
{
	struct departed *departed = &succession->departed;

	if (departed->server_count < ARRAY_LENGTH(departed->servers) &&
	    !is_among(succession->policy->servers, succession->policy->server_count, server) &&
	    !is_among(departed->servers, departed->server_count, server))
		departed->servers[departed->server_count++] = *server;
}

void succession_plan(struct succession *succession, const struct policy *former,
		     const struct policy *policy, const struct departed *earlier)
{
	succession->former = former;
	succession->policy = policy;
	begin(&succession->services, former->service_count, policy->service_count);
	begin(&succession->routes, former->route_count, policy->route_count);
	begin(&succession->limits, former->limit_count, policy->limit_count);
	begin(&succession->pools, former->pool_count, policy->pool_count);
	begin(&succession->servers, former->server_count, policy->server_count);
	pair_all(succession);
	plan_swaps(&succession->services);
	plan_swaps(&succession->routes);
	plan_swaps(&succession->limits);
	plan_swaps(&succession->pools);
	plan_swaps(&succession->servers);

	for (unsigned i = 0; i < former->listener_count; i++)
		note_listener(succession, &former->listeners[i].address);
	for (unsigned i = 0; earlier && i < earlier->listener_count; i++)
		note_listener(succession, &earlier->listeners[i]);
	for (unsigned i = 0; i < former->server_count; i++)
		note_server(succession, &former->servers[i]);
	for (unsigned i = 0; earlier && i < earlier->server_count; i++)
		note_server(succession, &earlier->servers[i]);
}

static void swap_bytes(char *restrict a, char *restrict b, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		char byte = a[i];

		a[i] = b[i];
		b[i] = byte;
	}
}

void renumber(void *array, size_t element_bytes, const struct renumbering *renumbering)
{
	char *elements = array;

	for (size_t i = 0; i < renumbering->count; i++)
		if (renumbering->swap_with[i] != i)
			swap_bytes(elements + i * element_bytes,
				   elements + renumbering->swap_with[i] * element_bytes,
				   element_bytes);
	for (size_t i = 0; i < MAX(renumbering->count, renumbering->former_count); i++)
		if (renumbering->former_index[i] == INDEX_GONE)
			memset(elements + i * element_bytes, 0, element_bytes);
}

static void add_verdicts(uint64_t *total, const uint64_t *counts)
{
	for (enum verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
		total[verdict] += counts[verdict];
}

/* So that a service's total, and the box's, never fall. */
static void keep_removed(struct removed_counts *removed, uint64_t by_route[][VERDICT_COUNT],
			 const struct succession *succession)
{
	for (uint16_t s = 0; s < succession->former->service_count; s++) {
		const struct policy_service *service = &succession->former->services[s];

		for (uint16_t r = service->routes.first; r <= policy_unmatched_route(service); r++)
			if (succession->routes.new_index[r] == INDEX_GONE)
				add_verdicts(removed->routes_of[s], by_route[r]);
		if (succession->services.new_index[s] == INDEX_GONE)
			add_verdicts(removed->services, removed->routes_of[s]);
	}
	RENUMBER(removed->routes_of, &succession->services);
}

void counters_renumber(struct counters *counters, const struct succession *succession)
{
	keep_removed(&counters->removed_requests, counters->requests, succession);
	keep_removed(&counters->removed_dry_run, counters->dry_run, succession);
	RENUMBER(counters->requests, &succession->routes);
	RENUMBER(counters->dry_run, &succession->routes);
	RENUMBER(counters->servers, &succession->servers);
}
