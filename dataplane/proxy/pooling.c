#include "proxy/internal.h"

void pooling_init(struct proxy *proxy)
{
	proxy->pooling.pools = judge_pools(proxy->judge);
	queues_init(&proxy->pooling.queues);
}

void pooling_switch_policy(struct proxy *proxy, const struct succession *succession)
{
	proxy->pooling.pools = judge_pools(proxy->judge);
	upstreams_switch_policy(&proxy->upstreams, succession);
	balancer_switch_policy(&proxy->pooling.balancer, succession);
	queues_switch_policy(proxy, succession);
	health_switch_policy(proxy, succession);
	orphans_switch_policy(proxy, succession);
}

enum http_parse pooling_read_final_head(struct proxy *proxy, struct upstream *upstream,
					struct section_reader *reader,
					struct http_response *response)
{
	for (;;) {
		enum http_parse parse = section_read_response(
			reader, head_source(proxy, &upstream->tcp), false, response);

		if (parse != HTTP_COMPLETE || response->status >= 200 || response->status == 101)
			return parse;
		tcp_consume(proxy->tcp, &upstream->tcp, (uint32_t)response->head.bytes.length);
	}
}

void pooling_tend(struct proxy *proxy, struct upstream *upstream)
{
	if (upstream->role == UPSTREAM_CHECKING)
		health_step(proxy, upstream);
	else if (upstream->role == UPSTREAM_ORPHANED)
		orphan_step(proxy, upstream);
	else
		upstream_tend(&proxy->upstreams, upstream);
}

void pooling_expire_timers(struct proxy *proxy)
{
	struct upstream *upstream;

	while ((upstream = upstreams_expire_timers(&proxy->upstreams))) {
		if (upstream->role == UPSTREAM_CHECKING)
			health_time_out(proxy, upstream);
		else if (upstream->role == UPSTREAM_ORPHANED)
			orphan_time_out(proxy, upstream);
		else
			dispatch_check_pace(proxy, upstream->session);
	}
	if (UNLIKELY(proxy->stop.has_begun))
		orphans_end_all(proxy);
	queues_serve(proxy);
	health_begin_due_checks(proxy);
}

uint64_t pooling_next_deadline(const struct proxy *proxy)
{
	uint64_t upstreams_ns = timer_wheel_next_ns(&proxy->upstreams.timers);
	uint64_t queues_ns = queues_next_deadline(proxy);

	return MIN(MIN(upstreams_ns, queues_ns), proxy->pooling.health.due_at_ns);
}
