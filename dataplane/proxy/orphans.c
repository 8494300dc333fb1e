#include "pool/places.h"
#include "pool/servers.h"
#include "proxy/internal.h"

/* A server may act on a head alone, and cannot tell us when it has done so. */
#define PARTIAL_REQUEST_LASTS_NS NS_PER_S

static void end(struct proxy *proxy, struct upstream *upstream)
{
	if (upstream->orphan.is_counted)
		servers_add_in_flight(proxy->pooling.pools, upstream->server, -1);
	if (upstream->orphan.place_pool != INDEX_GONE)
		places_give_back(proxy->pooling.pools, upstream->orphan.place_pool);
	upstream_abort(&proxy->upstreams, upstream);
}

static void end_with_outcome(struct proxy *proxy, struct upstream *upstream, bool failed)
{
	if (upstream->server != INDEX_GONE)
		dispatch_tell_breaker(proxy, upstream, upstream->orphan.pool,
				      upstream->orphan.is_trial, failed);
	end(proxy, upstream);
}

void orphan_adopt(struct proxy *proxy, struct session *session)
{
	struct exchange *exchange = &session->exchange;
	struct dispatch *dispatch = &exchange->dispatch;
	struct upstream *upstream = session->upstream;
	bool is_whole = exchange->upload.status == RELAY_DONE;

	upstream->orphan = (struct orphan){
		.pool = exchange->pool,
		.place_pool = dispatch->place_pool,
		.is_whole = is_whole,
		.is_trial = dispatch->is_trial && is_whole,
		.is_counted = dispatch->is_counted,
	};
	dispatch->holds_place = dispatch->is_counted = false;
	dispatch->is_trial &= !is_whole;
	session->upstream = NULL;

	upstream_orphan(&proxy->upstreams, upstream);
	upstream_set_timer(&proxy->upstreams, upstream,
			   proxy->network->now_ns +
				   (is_whole ? proxy->policy->timeouts.backend_ms * NS_PER_MS
					     : PARTIAL_REQUEST_LASTS_NS));
	if (is_whole)
		orphan_step(proxy, upstream);
	else
		tcp_abort(proxy->tcp, &upstream->tcp);
}

void orphan_step(struct proxy *proxy, struct upstream *upstream)
{
	struct http_response response;

	if (!upstream->orphan.is_whole)
		return;

	enum http_parse parse =
		pooling_read_final_head(proxy, upstream, &upstream->orphan.reader, &response);
	if (parse != HTTP_INCOMPLETE || tcp_input_has_ended(&upstream->tcp))
		end_with_outcome(proxy, upstream,
				 parse != HTTP_COMPLETE || status_is_failure(response.status));
}

void orphan_time_out(struct proxy *proxy, struct upstream *upstream)
{
	if (upstream->orphan.is_whole)
		end_with_outcome(proxy, upstream, true);
	else
		end(proxy, upstream);
}

void orphans_switch_policy(struct proxy *proxy, const struct succession *succession)
{
	struct upstream *upstream;

	TAILQ_FOREACH (upstream, &proxy->upstreams.orphans, spare_link) {
		struct orphan *orphan = &upstream->orphan;

		upstream->server = renumbered(&succession->servers, upstream->server);
		orphan->pool = renumbered(&succession->pools, orphan->pool);
		orphan->place_pool = renumbered(&succession->pools, orphan->place_pool);
		orphan->is_counted &= upstream->server != INDEX_GONE;
	}
}

void orphans_end_all(struct proxy *proxy)
{
	while (!TAILQ_EMPTY(&proxy->upstreams.orphans))
		end(proxy, TAILQ_FIRST(&proxy->upstreams.orphans));
}
