#include "pool/servers.h"
#include "proxy/internal.h"
#include "proxy/server_tally.h"

static const struct policy_health *rule_of(const struct policy *policy, uint16_t server)
{
	const struct policy_pool *pool = policy->pools;

	while ((unsigned)(server - pool->servers.first) >= pool->servers.count)
		pool++;
	return &pool->health;
}

static struct health_check *check_of(struct proxy *proxy, const struct upstream *upstream)
{
	return &proxy->pooling.health.checks[upstream->server];
}

void health_switch_policy(struct proxy *proxy, const struct succession *succession)
{
	struct health *health = &proxy->pooling.health;

	for (uint16_t i = 0; i < succession->servers.former_count; i++) {
		struct health_check *check = &health->checks[i];
		uint16_t server = succession->servers.new_index[i];

		if (server == INDEX_GONE || !rule_of(succession->policy, server)->path.length) {
			if (check->upstream)
				upstream_abort(&proxy->upstreams, check->upstream);
			*check = (struct health_check){0};
		} else if (check->upstream) {
			check->upstream->server = server;
		}
	}
	RENUMBER(health->checks, &succession->servers);
	health->due_at_ns = 0;
}

/* Returns when the next is due. One that finds no connection free is left out, not failed. */
static uint64_t begin_if_due(struct proxy *proxy, const struct policy_health *rule, uint16_t server)
{
	struct health_check *check = &proxy->pooling.health.checks[server];
	uint64_t now_ns = proxy->network->now_ns, interval_ns = rule->interval_ms * NS_PER_MS;

	if (check->upstream)
		return NEVER_NS;
	if (check->began_at_ns && now_ns < check->began_at_ns + interval_ns)
		return check->began_at_ns + interval_ns;

	check->began_at_ns = now_ns;
	check->stage = CHECK_CONNECTS;
	check->reader = (struct section_reader){0};
	check->upstream =
		upstream_open(&proxy->upstreams, server, NULL, session_head_capacity(proxy));
	if (check->upstream)
		upstream_set_timer(&proxy->upstreams, check->upstream,
				   now_ns + rule->timeout_ms * NS_PER_MS);
	return now_ns + interval_ns;
}

void health_begin_due_checks(struct proxy *proxy)
{
	struct health *health = &proxy->pooling.health;

	if (LIKELY(proxy->network->now_ns < health->due_at_ns))
		return;
	health->due_at_ns = NEVER_NS;
	if (proxy->network->lcore != 0 || proxy->stop.has_begun)
		return;
	for (uint16_t i = 0; i < proxy->policy->pool_count; i++) {
		const struct policy_pool *pool = &proxy->policy->pools[i];

		if (pool->health.path.length == 0)
			continue;
		FOR_EACH_SERVER (server, pool->servers) {
			uint64_t due_at_ns = begin_if_due(proxy, &pool->health, server);

			health->due_at_ns = MIN(health->due_at_ns, due_at_ns);
		}
	}
}

static void note_result(struct proxy *proxy, struct upstream *upstream, bool passed)
{
	const struct policy_health *rule = rule_of(proxy->policy, upstream->server);
	struct health_check *check = check_of(proxy, upstream);

	check->stage = CHECK_AWAITS_END;
	if (!passed)
		tally_server_event(proxy->network, upstream, SERVER_FAILED_CHECKS);
	if (passed == servers_is_healthy(proxy->pooling.pools, upstream->server)) {
		check->contrary_results = 0;
	} else if (++check->contrary_results >= (passed ? rule->rise : rule->fall)) {
		check->contrary_results = 0;
		servers_set_healthy(proxy->pooling.pools, upstream->server, passed);
	}
}

/* A check that has no result by its end has failed. The caller lets go of the connection. */
static void end(struct proxy *proxy, struct upstream *upstream)
{
	struct health *health = &proxy->pooling.health;
	struct health_check *check = check_of(proxy, upstream);
	uint64_t interval_ns = rule_of(proxy->policy, upstream->server)->interval_ms * NS_PER_MS;

	if (check->stage != CHECK_AWAITS_END)
		note_result(proxy, upstream, false);
	check->upstream = NULL;
	health->due_at_ns = MIN(health->due_at_ns, check->began_at_ns + interval_ns);
}

static bool send_request(struct proxy *proxy, struct upstream *upstream)
{
	const struct policy *policy = proxy->policy;
	const struct policy_health *rule = rule_of(policy, upstream->server);
	char address[ADDRESS_TEXT_BYTES];
	struct span parts[] = {
		SPAN("GET "),
		policy_span(policy, rule->path),
		SPAN(" HTTP/1.1\r\nHost: "),
		rule->host.length ? policy_span(policy, rule->host)
				  : span_of(socket_address_format(
					    &policy->servers[upstream->server], address)),
		SPAN("\r\nUser-Agent: rushgate-health\r\nConnection: close\r\n\r\n"),
	};

	return tcp_write(proxy->tcp, &upstream->tcp, parts, ARRAY_LENGTH(parts));
}

/* False if there is no whole head yet. */
static bool read_head(struct proxy *proxy, struct upstream *upstream)
{
	uint16_t wanted = rule_of(proxy->policy, upstream->server)->status;
	struct http_response response;
	enum http_parse parse =
		section_read_response(&check_of(proxy, upstream)->reader,
				      head_source(proxy, &upstream->tcp), false, &response);

	if (parse == HTTP_INCOMPLETE)
		return false;
	if (parse == HTTP_COMPLETE && response.status < 200)
		tcp_consume(proxy->tcp, &upstream->tcp, (uint32_t)response.head.bytes.length);
	else
		note_result(proxy, upstream,
			    parse == HTTP_COMPLETE &&
				    (wanted ? response.status == wanted : response.status < 400));
	return true;
}

void health_step(struct proxy *proxy, struct upstream *upstream)
{
	struct health_check *check = check_of(proxy, upstream);
	struct tcp_endpoint *server = &upstream->tcp;

	if (server->state == TCP_STATE_SYN_SENT)
		return;
	if (check->stage == CHECK_CONNECTS && send_request(proxy, upstream))
		check->stage = CHECK_AWAITS_HEAD;
	while (check->stage == CHECK_AWAITS_HEAD && read_head(proxy, upstream))
		;
	if (check->stage == CHECK_AWAITS_END || tcp_input_has_ended(server)) {
		tcp_consume(proxy->tcp, server, stream_length(&server->receive.bytes));
		tcp_close(proxy->tcp, server);
	}
	if (tcp_input_has_ended(server)) {
		end(proxy, upstream);
		upstream_close(&proxy->upstreams, upstream);
	}
}

void health_time_out(struct proxy *proxy, struct upstream *upstream)
{
	end(proxy, upstream);
	upstream_abort(&proxy->upstreams, upstream);
}
