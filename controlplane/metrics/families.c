#include "controlplane/metrics/families.h"

#include <stdio.h>

#include "controlplane/lists/list.h"
#include "controlplane/pools/report.h"

#define BUFFERS_PER_MEGABYTE 512.0
#define TEXT_BYTES 256

typedef const uint64_t verdict_counts[VERDICT_COUNT];

static void expose_verdicts(struct exposition *exposition, const struct policy *policy,
			    verdict_counts *by_route, enum verdict first)
{
	for (unsigned s = 0; s < policy->service_count; s++) {
		const struct policy_service *service = &policy->services[s];

		for (unsigned r = service->routes.first; r <= policy_unmatched_route(service); r++)
			for (enum verdict verdict = first; verdict < VERDICT_COUNT; verdict++)
				expose_count(exposition,
					     LABELS({"service", policy_span(policy, service->name)},
						    {"route",
						     policy_span(policy, policy->routes[r].name)},
						    {"verdict", span_of(verdict_names[verdict])}),
					     by_route[r][verdict]);
	}
}

static void expose_requests(struct exposition *exposition, const struct reading *reading)
{
	expose_counter(exposition, "requests", "requests judged");
	expose_verdicts(exposition, reading->policy, reading->counters->requests, VERDICT_ADMITTED);
	expose_counter(exposition, "dry_run_requests",
		       "requests admitted only because of a dry run");
	expose_verdicts(exposition, reading->policy, reading->counters->dry_run,
			VERDICT_ADMITTED + 1);
}

struct server_name {
	struct label labels[3];
	char address[ADDRESS_TEXT_BYTES];
};

static const struct label *name_server(const struct policy *policy, unsigned server,
				       struct server_name *name)
{
	const struct policy_pool *pool = policy->pools;

	while (server - pool->servers.first >= pool->servers.count)
		pool++;
	socket_address_format(&policy->servers[server], name->address);
	name->labels[0] = (struct label){"pool", policy_span(policy, pool->name)};
	name->labels[1] = (struct label){"server", span_of(name->address)};
	name->labels[2] = (struct label){0};
	return name->labels;
}

static void expose_servers(struct exposition *exposition, const struct reading *reading)
{
	const struct server_counters *servers = reading->counters->servers;
	const struct policy *policy = reading->policy;
	struct server_name name;
	char family[TEXT_BYTES];

	for (enum server_event event = 0; event < SERVER_EVENT_COUNT; event++) {
		snprintf(family, sizeof(family), "server_%s",
			 server_event_descriptions[event].name);
		expose_counter(exposition, family, server_event_descriptions[event].help);
		for (unsigned s = 0; s < policy->server_count; s++)
			expose_count(exposition, name_server(policy, s, &name),
				     servers[s].events[event]);
	}

	expose_gauge(exposition, "server_in_flight", "requests and tunnels that a server has now");
	for (unsigned s = 0; s < policy->server_count; s++)
		expose_count(exposition, name_server(policy, s, &name), servers[s].in_flight);

	expose_histogram(exposition, "backend_latency_seconds",
			 "time from the choice of a server to the head of its reply");
	for (unsigned s = 0; s < policy->server_count; s++)
		expose_durations(exposition, name_server(policy, s, &name), latency_bounds_ns,
				 servers[s].latency.buckets, LATENCY_BUCKET_COUNT,
				 servers[s].latency.sum_ns);
}

static void expose_counter_tables(struct exposition *exposition, const struct counters *counters)
{
	expose_counter(exposition, "drops", "frames thrown away");
	for (enum drop_reason reason = 0; reason < DROP_COUNT; reason++)
		expose_count(exposition,
			     LABELS({"reason", span_of(drop_descriptions[reason].name)}),
			     counters->drops[reason]);

	for (enum counted_event event = 0; event < EVENT_COUNT; event++) {
		if (event == EVENT_BUSY_NS) /* given by lcore, in seconds */
			continue;
		expose_counter(exposition, event_descriptions[event].name,
			       event_descriptions[event].help);
		expose_count(exposition, NULL, counters->events[event]);
	}

	for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
		expose_gauge(exposition, gauge_descriptions[gauge].name,
			     gauge_descriptions[gauge].help);
		expose_count(exposition, NULL, counters->gauges[gauge]);
	}
}

/* Lives until the end of the block. */
#define DECIMAL(number) decimal(number, (char[16]){0})

static struct span decimal(unsigned number, char text[16])
{
	return (struct span){text, (size_t)snprintf(text, 16, "%u", number)};
}

static void expose_lcores(struct exposition *exposition, const struct reading *reading)
{
	const struct lcore_load *loads = reading->counters->lcores;
	const struct settings *settings = reading->settings;

	expose_counter(exposition, "lcore_busy_seconds", "time that an lcore spent on frames");
	for (unsigned i = 0; i < settings->lcore_count; i++)
		expose_real(exposition, LABELS({"lcore", DECIMAL(i)}),
			    seconds_of(loads[i].busy_ns));

	expose_counter(exposition, "lcore_frames", "frames that an lcore read from ports");
	for (unsigned i = 0; i < settings->lcore_count; i++)
		expose_count(exposition, LABELS({"lcore", DECIMAL(i)}), loads[i].frames);
}

static void expose_ports(struct exposition *exposition, const struct reading *reading)
{
	const struct settings *settings = reading->settings;

	expose_gauge(exposition, "port_link_up", "1 if the port has a link");
	for (unsigned i = 0; i < settings->port_count; i++)
		expose_count(exposition, LABELS({"device", span_of(settings->ports[i].device)}),
			     reading->state->ports[i].link_up);
}

static void expose_tables(struct exposition *exposition, const struct reading *reading)
{
	const struct table_sizes *sizes = &reading->settings->tables;
	const struct list_state *lists = reading->state->lists;
	const struct list_state *blocked = &lists[LIST_BLACKLIST],
				*allowed = &lists[LIST_ALLOWLIST];
	const uint64_t *gauges = reading->counters->gauges;
#define TABLE(key, used)                         \
	{                                        \
#key, (double)(used), sizes->key \
	}
	const struct {
		const char *key;
		double used;
		uint32_t capacity;
	} tables[] = {
		TABLE(blacklist_addresses, blocked->entries - blocked->cidrs),
		TABLE(blacklist_cidrs, blocked->cidrs),
		/* Addresses and CIDRs each have that much room. */
		TABLE(allowlist_entries, MAX(allowed->entries - allowed->cidrs, allowed->cidrs)),
		TABLE(sold_out_items, lists[LIST_SOLD_OUT].entries),
		TABLE(blocked_users, lists[LIST_BLOCKED_USERS].entries),
		TABLE(reservations, lists[LIST_RESERVED].entries),
		TABLE(purchases, lists[LIST_BOUGHT].entries),
		TABLE(stock_keys, lists[LIST_STOCK].entries),
		TABLE(buckets, reading->state->live_buckets),
		TABLE(connections, gauges[GAUGE_CONNECTIONS]),
		TABLE(unfinished_connections, gauges[GAUGE_UNFINISHED_CONNECTIONS]),
		TABLE(tls_sessions, gauges[GAUGE_TLS_SESSIONS]),
		TABLE(waiting_handshakes, gauges[GAUGE_WAITING_HANDSHAKES]),
		TABLE(backend_connections, gauges[GAUGE_BACKEND_CONNECTIONS]),
		TABLE(buffer_megabytes, (double)gauges[GAUGE_BUFFERS] / BUFFERS_PER_MEGABYTE),
	};
#undef TABLE

	expose_gauge(exposition, "table_used", "how much of a table is in use");
	for (size_t i = 0; i < ARRAY_LENGTH(tables); i++)
		expose_real(exposition, LABELS({"table", span_of(tables[i].key)}), tables[i].used);

	expose_gauge(exposition, "table_capacity", "a table's size, as in dataplane.tables");
	for (size_t i = 0; i < ARRAY_LENGTH(tables); i++)
		expose_count(exposition, LABELS({"table", span_of(tables[i].key)}),
			     tables[i].capacity);

	expose_counter(exposition, "list_rejections", "additions that found a list full");
	for (enum list_id list = 0; list < LIST_COUNT; list++)
		expose_count(exposition, LABELS({"list", span_of(list_names[list])}),
			     lists[list].rejected);
}

static void expose_certificates(struct exposition *exposition, const struct policy *policy)
{
	expose_gauge(exposition, "certificate_expiry_timestamp_seconds",
		     "when a certificate, or the first of its issuers, expires");
	for (unsigned s = 0; s < policy->service_count; s++) {
		struct span service = policy_span(policy, policy->services[s].name);
		struct policy_range range = policy->services[s].tls.certificates;

		for (unsigned i = range.first; i < range.first + range.count; i++) {
			struct span file = policy_span(policy, policy->certificates[i].file);

			expose_count(exposition, LABELS({"service", service}, {"file", file}),
				     (uint64_t)policy->certificates[i].expires_at_s);
		}
	}
}

void expose_reading(struct exposition *exposition, const struct reading *reading)
{
	expose_certificates(exposition, reading->policy);
	expose_requests(exposition, reading);
	expose_servers(exposition, reading);
	pools_expose(exposition, reading);
	expose_counter_tables(exposition, reading->counters);
	expose_lcores(exposition, reading);
	expose_ports(exposition, reading);
	expose_tables(exposition, reading);
}
