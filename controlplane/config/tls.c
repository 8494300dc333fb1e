#include "controlplane/config/tls.h"

/* Thousands of buyers can share one address, so this only decides who waits when some must. */
#define USUAL_HANDSHAKES_PER_S 100
#define USUAL_HANDSHAKE_BURST 500

static void set_protocol(const struct value *value, enum listener_protocol protocol)
{
	struct policy *policy = policy_of(value);

	for (unsigned i = 0; i < policy->listener_count; i++)
		if (policy->listeners[i].service == policy->service_count)
			policy->listeners[i].protocol = protocol;
}

static void read_certificates(const struct value *value, void *range)
{
	value_each_of_some(value, read_certificate, range);
}

static void read_min_version(const struct value *value, void *field)
{
	*(bool *)field = value_choice(value, CHOICES("1.2", "1.3")) == 1;
}

static const struct key rate_keys[] = {
	{"rate", read_rate, .required = "20/s"},
	{"burst", .read = read_burst},
	{0},
};

static void read_handshake_rate(const struct value *value, void *target)
{
	struct policy_tls *tls = target;
	struct policy_limit limit = {0};

	value_read_mapping(value, rate_keys, &limit);
	tls->rate_is_limit = true;
	tls->interval_ns = limit.interval_ns;
	tls->burst = limit.burst;
}

static const struct key tls_keys[] = {
	{"certificates", read_certificates, offsetof(struct policy_tls, certificates),
	 .required = "[{cert: shop.pem, key: shop.key}]"},
	{"min_version", read_min_version,
	 .offset = offsetof(struct policy_tls, refuses_version_1_2)},
	{"handshakes_per_address", .read = read_handshake_rate},
	{0},
};

void read_tls(const struct value *value, void *draft)
{
	struct policy_tls *tls = &((struct service_draft *)draft)->service.tls;

	tls->interval_ns = NS_PER_S / USUAL_HANDSHAKES_PER_S;
	tls->burst = USUAL_HANDSHAKE_BURST;
	value_read_mapping(value, tls_keys, tls);
	set_protocol(value, PROTOCOL_TLS);
}

void read_plain_listeners(const struct value *value, void *draft)
{
	if (((struct service_draft *)draft)->service.tls.certificates.count == 0)
		value_fail(value, "without tls every address is plain; list these under listen");
	read_listeners(value, draft);
}

static void refuse_unless_about_addresses(const struct value *name, const struct value *value,
					  void *mode)
{
	const char *const *allowed =
		CHOICES("name", "listen", "pool", "mode", "proxy_protocol", "limits", "dry_run",
			"trusted_proxies", "client_from", "<<");

	(void)value;
	while (*allowed && strcmp(*allowed, value_text(name)) != 0)
		allowed++;
	if (!*allowed)
		value_fail(mode,
			   "tcp passes bytes unread, so \"%s\" cannot apply; remove one of them",
			   value_text(name));
}

static void check_limit_keys(const struct value *value, struct policy_range limits)
{
	const struct policy *policy = policy_of(value);

	for (unsigned i = limits.first; i < limits.first + limits.count; i++)
		for (unsigned part = 0; part < policy->limits[i].key.count; part++) {
			enum source_kind kind =
				policy->sources[policy->limits[i].key.first + part].kind;

			if (kind != SOURCE_IP && kind != SOURCE_ROUTE)
				value_fail(value,
					   "tcp reads no request, so a limit finds no key in "
					   "one; use per: ip or per: route");
		}
}

void read_mode(const struct value *value, void *draft)
{
	const struct policy_service *service = &((struct service_draft *)draft)->service;

	if (value_choice(value, CHOICES("http", "tcp")) == 0)
		return;
	value_each_pair(value->parent, refuse_unless_about_addresses, (void *)value);
	if (service->routes.count > 0 || service->tls.certificates.count > 0)
		value_fail(value,
			   "tcp passes bytes unread; merge no routes or tls into this service");
	if (service->trusted_proxies.count > 0 &&
	    service->client_naming != CLIENT_IN_PROXY_PROTOCOL)
		value_fail(value, "tcp reads no header, so trusted proxies cannot name a client in "
				  "one; add client_from: proxy_protocol");
	check_limit_keys(value, service->limits);
	set_protocol(value, PROTOCOL_TCP);
}

void read_proxy_protocol(const struct value *value, void *draft)
{
	const struct policy *policy = policy_of(value);

	if (policy->listeners[policy->listener_count - 1].protocol != PROTOCOL_TCP)
		value_fail(value, "only mode: tcp sends this header to backends; to take it from a "
				  "balancer, write client_from: proxy_protocol");
	((struct service_draft *)draft)->service.omits_proxy_protocol = !value_boolean(value);
}
