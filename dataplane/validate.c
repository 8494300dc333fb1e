#include "validate.h"

#include "common/replies.h"

#include "admit/validate_rules.h"
#include "pool/validate.h"

#define MAX_VLAN 4094
#define LEAST_MTU 1280
#define MOST_MTU 1500
#define MAX_BUCKET_NS (UINT64_C(1) << 62)

static bool within(uint64_t value, uint64_t least, uint64_t most)
{
	return value >= least && value <= most;
}

/* To read a bool that holds anything else is already undefined. */
static bool is_boolean(const bool *flag)
{
	return *(const unsigned char *)flag <= 1;
}

bool validate_list_prefix(const struct prefix *prefix)
{
	if (prefix->length > PREFIX_HOST_LENGTH)
		return false;
	struct address masked = address_masked(&prefix->address, prefix->length);
	return address_equal(&masked, &prefix->address);
}

static bool valid_port(const struct port_settings *port)
{
	if (!within(strnlen(port->device, sizeof(port->device)), 1, sizeof(port->device) - 1) ||
	    port->address_count > SETTINGS_MAX_PORT_ADDRESSES ||
	    port->gateway_count > SETTINGS_MAX_GATEWAYS || port->vlan > MAX_VLAN ||
	    !within(port->mtu, LEAST_MTU, MOST_MTU) || port->xdp_mode > XDP_MODE_GENERIC ||
	    port->answer_syns > SYNS_ENGINE || !tap_settings_are_valid(&port->tap))
		return false;
	for (unsigned i = 0; i < port->address_count; i++)
		if (port->addresses[i].length > PREFIX_HOST_LENGTH)
			return false;
	return true;
}

static bool valid_tables(const struct table_sizes *tables)
{
#define X(name, preset, least, most) within(tables->name, least, most) &&
	return TABLE_SIZES(X) true;
#undef X
}

bool validate_settings(const struct settings *settings)
{
	struct port_range sources = settings_source_ports(settings);

	if (!within(settings->lcore_count, 1, SETTINGS_MAX_LCORES) ||
	    !within(settings->port_count, 1, SETTINGS_MAX_PORTS) ||
	    settings->hugepages > HUGEPAGES_NEVER || settings->idle > IDLE_SPIN ||
	    settings->driver > DRIVER_XDP ||
	    sources.last + 1 - sources.first < SETTINGS_LEAST_SOURCE_PORTS)
		return false;
	for (unsigned i = 0; i < settings->port_count; i++)
		if (!valid_port(&settings->ports[i]))
			return false;
	return valid_tables(&settings->tables);
}

static bool valid_text(const struct policy *policy, struct policy_text text, uint32_t most)
{
	return text.length <= most && (uint64_t)text.offset + text.length <= policy->text_length;
}

static bool valid_word(const struct policy *policy, const struct policy_text *word)
{
	return valid_text(policy, *word, POLICY_MAX_TEXT_BYTES);
}

static bool valid_range(struct policy_range range, unsigned count)
{
	return (unsigned)range.first + range.count <= count;
}

static bool valid_source(const struct policy *policy, const struct policy_source *source)
{
	return source->kind < SOURCE_KIND_COUNT && valid_word(policy, &source->name);
}

/* A user or an item that is found by "user" or "item" would be sought for ever. */
static bool valid_named_sources(const struct policy *policy, struct policy_range sources)
{
	if (!valid_range(sources, policy->source_count))
		return false;
	for (unsigned i = 0; i < sources.count; i++)
		if (policy->sources[sources.first + i].kind > SOURCE_JSON)
			return false;
	return true;
}

static bool valid_limit(const struct policy *policy, const struct policy_limit *limit)
{
	return valid_range(limit->key, policy->source_count) && limit->burst > 0 &&
	       is_boolean(&limit->dry_run) &&
	       within(limit->interval_ns, 1, (MAX_BUCKET_NS - 1) / limit->burst);
}

static bool valid_route(const struct policy *policy, const struct policy_route *route)
{
	return valid_word(policy, &route->name) && valid_word(policy, &route->path) &&
	       valid_range(route->methods, policy->word_count) &&
	       valid_range(route->hosts, policy->word_count) &&
	       valid_range(route->items, policy->word_count) &&
	       valid_named_sources(policy, route->item_sources) &&
	       valid_range(route->limits, policy->limit_count) &&
	       route->item_format <= ITEM_INTEGER && route->pool < policy->pool_count &&
	       is_boolean(&route->ignores_sold_out);
}

static bool valid_certificate(const struct policy *policy,
			      const struct policy_certificate *certificate)
{
	return valid_word(policy, &certificate->file) && valid_word(policy, &certificate->chain) &&
	       valid_word(policy, &certificate->key) &&
	       valid_range(certificate->names, policy->word_count);
}

static bool valid_tls(const struct policy *policy, const struct policy_tls *tls)
{
	return valid_range(tls->certificates, policy->certificate_count) &&
	       is_boolean(&tls->refuses_version_1_2) && is_boolean(&tls->rate_is_limit);
}

static bool valid_listener(const struct policy *policy, const struct policy_listener *listener)
{
	return listener->service < policy->service_count && listener->protocol <= PROTOCOL_TCP &&
	       (listener->protocol != PROTOCOL_TLS ||
		policy->services[listener->service].tls.certificates.count > 0);
}

static bool valid_service(const struct policy *policy, const struct policy_service *service)
{
	if (!valid_tls(policy, &service->tls) || !is_boolean(&service->omits_proxy_protocol))
		return false;
	if (service->routes.count == 0 || !valid_range(service->routes, policy->route_count))
		return false;
	for (unsigned i = 0; i < service->routes.count; i++)
		if (service->limits.count + policy->routes[service->routes.first + i].limits.count >
		    POLICY_MAX_REQUEST_LIMITS)
			return false;
	return valid_word(policy, &service->name) &&
	       valid_range(service->limits, policy->limit_count) &&
	       valid_named_sources(policy, service->user_sources) &&
	       valid_range(service->trusted_proxies, policy->proxy_count) &&
	       service->client_naming <= CLIENT_IN_PROXY_PROTOCOL &&
	       is_boolean(&service->dry_run) && valid_word(policy, &service->client_header);
}

static bool valid_pool(const struct policy *policy, const struct policy_pool *pool)
{
	return valid_word(policy, &pool->name) && pool->servers.count > 0 &&
	       valid_range(pool->servers, policy->server_count);
}

static bool valid_counts(const struct policy *policy)
{
	return policy->listener_count <= POLICY_MAX_LISTENERS &&
	       policy->service_count <= POLICY_MAX_SERVICES &&
	       policy->route_count <= POLICY_MAX_ROUTES &&
	       policy->limit_count <= POLICY_MAX_LIMITS &&
	       policy->source_count <= POLICY_MAX_SOURCES &&
	       policy->word_count <= POLICY_MAX_WORDS &&
	       policy->proxy_count <= POLICY_MAX_PROXIES &&
	       policy->certificate_count <= POLICY_MAX_CERTIFICATES &&
	       policy->pool_count <= POLICY_MAX_POOLS &&
	       policy->server_count <= POLICY_MAX_SERVERS &&
	       policy->text_length <= POLICY_MAX_TEXT_BYTES;
}

static bool valid_sizes(const struct policy_sizes *sizes)
{
#define X(name, preset, least, most) within(sizes->name, least, most) &&
	return SIZE_LIMITS(X) true;
#undef X
}

bool validate_policy(const struct policy *policy, size_t bytes)
{
	if (bytes < sizeof(*policy) || bytes != policy_bytes(policy) || !valid_counts(policy))
		return false;
	bool valid = policy->blacklist_action <= BLACKLIST_DISGUISE &&
		     valid_sizes(&policy->sizes) && validate_rules(policy);

	valid &= policy_replies_are_valid(policy);
	for (unsigned i = 0; i < policy->listener_count; i++)
		valid &= valid_listener(policy, &policy->listeners[i]);
	for (unsigned i = 0; i < policy->certificate_count; i++)
		valid &= valid_certificate(policy, &policy->certificates[i]);
	for (unsigned i = 0; i < policy->service_count; i++)
		valid &= valid_service(policy, &policy->services[i]);
	for (unsigned i = 0; i < policy->route_count; i++)
		valid &= valid_route(policy, &policy->routes[i]);
	for (unsigned i = 0; i < policy->limit_count; i++)
		valid &= valid_limit(policy, &policy->limits[i]);
	for (unsigned i = 0; i < policy->source_count; i++)
		valid &= valid_source(policy, &policy->sources[i]);
	for (unsigned i = 0; i < policy->word_count; i++)
		valid &= valid_word(policy, &policy->words[i]);
	for (unsigned i = 0; i < policy->proxy_count; i++)
		valid &= policy->proxies[i].length <= PREFIX_HOST_LENGTH;
	for (unsigned i = 0; i < policy->pool_count; i++)
		valid &= valid_pool(policy, &policy->pools[i]);
	return valid && pools_are_valid(policy);
}
