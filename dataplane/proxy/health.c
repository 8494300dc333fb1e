#include "http/client.h"
#include "pool/servers.h"
#include "proxy/internal.h"
#include "proxy/server_tally.h"

static uint16_t pool_of(const struct policy *policy, uint16_t server)
{
	const struct policy_pool *pool = policy->pools;

	while ((unsigned)(server - pool->servers.first) >= pool->servers.count)
		pool++;
	return (uint16_t)(pool - policy->pools);
}

static const struct policy_health *rule_of(const struct policy *policy, uint16_t server)
{
	return &policy->pools[pool_of(policy, server)].health;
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

		if (server == INDEX_GONE || !rule_of(succession->policy, server)->is_checked) {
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

		if (!pool->health.is_checked)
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

static bool expects_proxy_header(const struct policy *policy, uint16_t pool)
{
	for (uint16_t i = 0; i < policy->listener_count; i++) {
		const struct policy_listener *listener = &policy->listeners[i];
		const struct policy_service *service = &policy->services[listener->service];

		if (listener->protocol == PROTOCOL_TCP && !service->omits_proxy_protocol &&
		    policy->routes[policy_unmatched_route(service)].pool == pool)
			return true;
	}
	return false;
}

/* It names the check's own connection. */
static struct span proxy_header(struct proxy *proxy, const struct upstream *upstream)
{
	const struct flow *flow = &upstream->tcp.flow;
	struct socket_address own = {flow->local, flow->local_port};
	struct socket_address server = {flow->remote, flow->remote_port};
	char *text = proxy->scratch.rewritten;

	if (!expects_proxy_header(proxy->policy, pool_of(proxy->policy, upstream->server)))
		return SPAN("");
	return (struct span){text, proxy_protocol_write(text, &own, &server)};
}

static bool send_request(struct proxy *proxy, struct upstream *upstream)
{
	const struct policy *policy = proxy->policy;
	const struct policy_health *rule = rule_of(policy, upstream->server);
	char address[ADDRESS_TEXT_BYTES];
	struct span parts[] = {
		proxy_header(proxy, upstream),
		SPAN("GET "),
		policy_span(policy, rule->path),
		SPAN(" HTTP/1.1\r\nHost: "),
		rule->host.length ? policy_span(policy, rule->host)
				  : span_of(socket_address_format(
					    &policy->servers[upstream->server], address)),
		SPAN("\r\nUser-Agent: rushgate-health\r\nConnection: close\r\n\r\n"),
	};

	if (rule->path.length == 0)
		return parts[0].length == 0 || tcp_write(proxy->tcp, &upstream->tcp, parts, 1);
	return tcp_write(proxy->tcp, &upstream->tcp, parts, ARRAY_LENGTH(parts));
}

static bool status_passes(const struct policy_health *rule, unsigned status)
{
	return rule->status ? status == rule->status : status >= 200 && status < 400;
}

static void seek_result(struct proxy *proxy, struct upstream *upstream)
{
	const struct policy_health *rule = rule_of(proxy->policy, upstream->server);
	struct http_response response;

	if (rule->path.length == 0) {
		note_result(proxy, upstream, upstream->tcp.state != TCP_STATE_CLOSED);
		return;
	}

	enum http_parse parse = pooling_read_final_head(
		proxy, upstream, &check_of(proxy, upstream)->reader, &response);
	if (parse != HTTP_INCOMPLETE)
		note_result(proxy, upstream,
			    parse == HTTP_COMPLETE && status_passes(rule, response.status));
}

void health_step(struct proxy *proxy, struct upstream *upstream)
{
	struct health_check *check = check_of(proxy, upstream);
	struct tcp_endpoint *server = &upstream->tcp;

	if (server->state == TCP_STATE_SYN_SENT)
		return;
	if (check->stage == CHECK_CONNECTS && send_request(proxy, upstream))
		check->stage = CHECK_AWAITS_HEAD;
	if (check->stage == CHECK_AWAITS_HEAD)
		seek_result(proxy, upstream);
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
