/* The `services` section. */
#include "controlplane/config/answers.h"
#include "controlplane/config/rules.h"
#include "controlplane/config/sections.h"
#include "controlplane/config/tls.h"

#define DEFAULT_CLIENT_HEADER SPAN("X-Forwarded-For")

static void read_service_name(const struct value *value, void *field)
{
	const struct policy *policy = policy_of(value);
	const char *name = value_text(value);

	for (unsigned i = 0; i < policy->service_count; i++)
		if (span_equal(policy_span(policy, policy->services[i].name), span_of(name)))
			value_fail(value, "two services are named \"%s\"; rename one", name);
	read_name(value, field);
}

static bool has_family(const struct settings *settings, bool ipv4)
{
	for (unsigned p = 0; p < settings->port_count; p++)
		for (unsigned i = 0; i < settings->ports[p].address_count; i++)
			if (address_is_ipv4(&settings->ports[p].addresses[i].address) == ipv4)
				return true;
	return false;
}

static void read_listener(const struct value *value, void *unused)
{
	struct policy *policy = policy_of(value);
	struct socket_address address = value_socket_address(value);
	bool ipv4 = address_is_ipv4(&address.address);

	(void)unused;
	if (!has_family(&value->reader->config->settings, ipv4))
		value_fail(value,
			   "no port has an %s address, so %s cannot be reached; add one to a "
			   "port's addresses",
			   ipv4 ? "IPv4" : "IPv6", value_text(value));
	for (unsigned i = 0; i < policy->listener_count; i++)
		if (socket_address_equal(&policy->listeners[i].address, &address))
			value_fail(value,
				   "%s is listened on twice; keep one, and tell sites apart "
				   "with the hosts of routes",
				   value_text(value));
	*POLICY_APPEND(value, listeners, listener_count, NULL) =
		(struct policy_listener){address, policy->service_count, PROTOCOL_HTTP};
}

void read_listeners(const struct value *value, void *unused)
{
	value_each_of_some(value, read_listener, unused);
}

static void read_trusted_proxy(const struct value *value, void *range)
{
	*POLICY_APPEND(value, proxies, proxy_count, range) = value_list_entry(value);
}

static void read_trusted_proxies(const struct value *value, void *range)
{
	value_each(value, read_trusted_proxy, range);
}

static void read_client_from(const struct value *value, void *target)
{
	struct policy_service *service = target;
	const char *text = value_text(value), *colon = strchr(text, ':');

	if (strcmp(text, "proxy_protocol") == 0)
		service->client_naming = CLIENT_IN_PROXY_PROTOCOL;
	else if (colon && strncmp(text, "header:", 7) == 0 && is_http_token(colon + 1))
		service->client_header = policy_add_text(value, span_of(colon + 1));
	else
		value_fail(value, "unknown value \"%.80s\"; write header:NAME or proxy_protocol",
			   text);
	if (service->trusted_proxies.count == 0)
		value_fail(value, "no proxy is trusted to name a client; add trusted_proxies");
}

static void read_service_limits(const struct value *value, void *target)
{
	struct service_draft *draft = target;
	struct policy_service *service = &draft->service;
	unsigned most_on_a_route = 0;

	read_limits(value, (struct limit_scope){&service->limits, service->user_sources.count > 0,
						draft->has_item});
	for (unsigned i = 0; i < service->routes.count; i++)
		most_on_a_route =
			MAX(most_on_a_route,
			    policy_of(value)->routes[service->routes.first + i].limits.count);
	if (service->limits.count + most_on_a_route > POLICY_MAX_REQUEST_LIMITS)
		value_fail(value,
			   "a request meets at most %d limits, the service's and its route's "
			   "together; use fewer",
			   POLICY_MAX_REQUEST_LIMITS);
}

#define SERVICE_FIELD(field) offsetof(struct service_draft, service.field)

static const struct key service_keys[] = {
	{"name", read_service_name, SERVICE_FIELD(name), .required = "shop"},
	{"listen", read_listeners, .required = "[\"198.18.0.1:80\"]"},
	{"pool", read_pool_choice, offsetof(struct service_draft, pool), .required = "shop"},
	{"user", .read = read_user},
	{"trusted_proxies", read_trusted_proxies, .offset = SERVICE_FIELD(trusted_proxies)},
	{"client_from", read_client_from, .offset = offsetof(struct service_draft, service)},
	{"routes", .read = read_routes},
	{"limits", .read = read_service_limits},
	{"ban", .read = read_ban},
	{"cors", read_cors, .offset = offsetof(struct service_draft, service)},
	{"tls", .read = read_tls},
	{"listen_plain", .read = read_plain_listeners},
	{"mode", .read = read_mode},
	{"proxy_protocol", .read = read_proxy_protocol},
	{"dry_run", read_boolean, .offset = SERVICE_FIELD(dry_run)},
	{0},
};

static void read_service(const struct value *value, void *unused)
{
	struct service_draft draft = {.service.client_header =
					      policy_add_text(value, DEFAULT_CLIENT_HEADER)};

	(void)unused;
	value_read_mapping(value, service_keys, &draft);
	add_unmatched_route(value, &draft);
	*POLICY_APPEND(value, services, service_count, NULL) = draft.service;
}

void read_services(const struct value *value, void *unused)
{
	value_each_of_some(value, read_service, unused);
	warn_of_dead_end_redirects(value);
}
