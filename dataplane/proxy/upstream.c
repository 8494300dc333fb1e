#include "proxy/upstream.h"

#include "common/memory.h"
#include "proxy/server_tally.h"

/* How many free ports to try for one whose replies reach this lcore without a hand-over. */
#define PORT_PREFERENCE_TRIES 16

static bool add_server(struct upstreams *upstreams, uint16_t index)
{
	struct network *network = upstreams->tcp->network;
	struct upstream_server *server = &upstreams->servers[index];

	if (!settings_route(network->settings, &upstreams->policy->servers[index].address,
			    &server->hop))
		return false;
	server->neighbour = network_add_neighbour(network, &server->hop);
	/* Unlikely to meet the connections that an earlier run, or policy, left at the backend. */
	server->next_port_index = (uint16_t)hash_pair(&upstreams->port_key, index, network->now_ns);
	return true;
}

bool upstreams_init(struct upstreams *upstreams, struct tcp_stack *tcp, const struct policy *policy,
		    uint32_t capacity, const struct hash_key *secret)
{
	upstreams->tcp = tcp;
	upstreams->policy = policy;
	upstreams->capacity = capacity;
	upstreams->all = table_allocate(capacity, sizeof(struct upstream));
	if (!upstreams->all)
		return false;

	TAILQ_INIT(&upstreams->free);
	TAILQ_INIT(&upstreams->reclaimable);
	TAILQ_INIT(&upstreams->orphans);
	for (uint32_t i = 0; i < capacity; i++)
		TAILQ_INSERT_TAIL(&upstreams->free, &upstreams->all[i], spare_link);

	hash_key_derive(&upstreams->port_key, secret, "source ports");
	for (uint16_t i = 0; i < policy->server_count; i++)
		if (!add_server(upstreams, i))
			return false;
	return true;
}

void upstreams_free(struct upstreams *upstreams)
{
	table_free(upstreams->all);
}

static void remove_server(struct upstreams *upstreams, struct upstream_server *server)
{
	while (!LIST_EMPTY(&server->idle))
		upstream_close(upstreams, LIST_FIRST(&server->idle));
	if (server->neighbour)
		server->neighbour->users--;
}

void upstreams_switch_policy(struct upstreams *upstreams, const struct succession *succession)
{
	const struct renumbering *servers = &succession->servers;

	upstreams->policy = succession->policy;
	upstreams->departed = &succession->departed;
	for (uint16_t i = 0; i < servers->former_count; i++)
		if (servers->new_index[i] == INDEX_GONE)
			remove_server(upstreams, &upstreams->servers[i]);
	RENUMBER(upstreams->servers, servers);
	for (uint16_t i = 0; i < servers->count; i++) {
		struct upstream **first = &LIST_FIRST(&upstreams->servers[i].idle);

		if (servers->former_index[i] == INDEX_GONE)
			add_server(upstreams, i);
		else if (*first) /* the list's head has moved */
			(*first)->idle_link.le_prev = first;
	}
}

static bool has_request(enum upstream_role role)
{
	return role == UPSTREAM_SERVING || role == UPSTREAM_ORPHANED;
}

static bool is_in_use(enum upstream_role role)
{
	return has_request(role) || role == UPSTREAM_CHECKING;
}

static void change_role(struct upstreams *upstreams, struct upstream *upstream,
			enum upstream_role role)
{
	struct network *network = upstreams->tcp->network;
	enum upstream_role old = upstream->role;

	if (old == UPSTREAM_IDLE)
		LIST_REMOVE(upstream, idle_link);
	if (old == UPSTREAM_FREE)
		TAILQ_REMOVE(&upstreams->free, upstream, spare_link);
	else if (old == UPSTREAM_ORPHANED)
		TAILQ_REMOVE(&upstreams->orphans, upstream, spare_link);
	else if (!is_in_use(old))
		TAILQ_REMOVE(&upstreams->reclaimable, upstream, spare_link);

	upstream->role = role;
	upstream->session = NULL;
	upstreams->serving_count += is_in_use(role) - is_in_use(old);
	upstreams->open_count += (old == UPSTREAM_FREE) - (role == UPSTREAM_FREE);
	tally_in_flight(network, upstream, has_request(role) - has_request(old));
	COUNTER_SET(network->counters->gauges[GAUGE_BACKEND_CONNECTIONS], upstreams->open_count);

	if (role == UPSTREAM_FREE) {
		timer_stop(&upstream->timer);
		upstream->neighbour->users--;
		TAILQ_INSERT_HEAD(&upstreams->free, upstream, spare_link);
	} else if (is_in_use(role)) {
		upstream->serving_since_ns = network->now_ns;
		timer_set(&upstreams->timers, &upstream->timer, NEVER_NS);
	} else {
		TAILQ_INSERT_TAIL(&upstreams->reclaimable, upstream, spare_link);
		timer_set(&upstreams->timers, &upstream->timer,
			  network->now_ns +
				  upstreams->policy->timeouts.backend_idle_ms * NS_PER_MS);
	}
	if (role == UPSTREAM_IDLE)
		LIST_INSERT_HEAD(&upstreams->servers[upstream->server].idle, upstream, idle_link);
}

void upstream_abort(struct upstreams *upstreams, struct upstream *upstream)
{
	tcp_abort(upstreams->tcp, &upstream->tcp);
	tcp_release(upstreams->tcp, &upstream->tcp);
	change_role(upstreams, upstream, UPSTREAM_FREE);
}

void upstream_orphan(struct upstreams *upstreams, struct upstream *upstream)
{
	change_role(upstreams, upstream, UPSTREAM_ORPHANED);
	TAILQ_INSERT_TAIL(&upstreams->orphans, upstream, spare_link);
}

/* Bytes that nobody asked for could be taken for the next request's reply. */
static bool has_stray_bytes(const struct upstream *upstream)
{
	return upstream->tcp.receive.bytes.buffer_count > 0;
}

static bool is_fit_for_request(const struct upstream *upstream)
{
	return upstream->tcp.state == TCP_STATE_ESTABLISHED && !has_stray_bytes(upstream) &&
	       !tcp_is_sending(&upstream->tcp);
}

void upstream_close(struct upstreams *upstreams, struct upstream *upstream)
{
	if (upstream->tcp.state == TCP_STATE_CLOSED || has_stray_bytes(upstream)) {
		upstream_abort(upstreams, upstream);
		return;
	}
	tcp_close(upstreams->tcp, &upstream->tcp);
	change_role(upstreams, upstream, UPSTREAM_CLOSING);
}

void upstream_keep(struct upstreams *upstreams, struct upstream *upstream)
{
	if (!is_fit_for_request(upstream) || upstream->server == INDEX_GONE) {
		upstream_close(upstreams, upstream);
		return;
	}
	tcp_defer_ack(upstreams->tcp, &upstream->tcp);
	change_role(upstreams, upstream, UPSTREAM_IDLE);
}

void upstream_tend(struct upstreams *upstreams, struct upstream *upstream)
{
	if (upstream->tcp.state == TCP_STATE_CLOSED || has_stray_bytes(upstream))
		upstream_abort(upstreams, upstream);
	else if (upstream->role == UPSTREAM_IDLE && !is_fit_for_request(upstream))
		upstream_close(upstreams, upstream);
}

struct upstream *upstreams_expire_timers(struct upstreams *upstreams)
{
	struct timer *timer;

	while ((timer = timer_wheel_expire(&upstreams->timers, upstreams->tcp->network->now_ns))) {
		struct upstream *upstream = CONTAINER_OF(timer, struct upstream, timer);

		if (is_in_use(upstream->role))
			return upstream;
		if (upstream->role == UPSTREAM_IDLE)
			upstream_close(upstreams, upstream);
		else
			upstream_abort(upstreams, upstream);
	}
	return NULL;
}

struct upstream *upstream_take_idle(struct upstreams *upstreams, uint16_t server,
				    struct session *session)
{
	struct upstream *upstream;

	/* Its FIN may have come in this very burst, and its event still be queued. */
	while ((upstream = LIST_FIRST(&upstreams->servers[server].idle)) &&
	       !is_fit_for_request(upstream))
		upstream_close(upstreams, upstream);
	if (upstream) {
		upstream->server = server;
		change_role(upstreams, upstream, UPSTREAM_SERVING);
		upstream->session = session;
		upstream->is_reused = true;
	}
	return upstream;
}

static bool port_is_taken(const struct upstreams *upstreams, const struct flow *flow)
{
	const struct policy *policy = upstreams->policy;

	for (uint16_t i = 0; i < policy->listener_count; i++)
		if (policy->listeners[i].address.port == flow->local_port)
			return true;
	if (upstreams->departed &&
	    departed_has_listener(upstreams->departed, &flow->local, flow->local_port))
		return true;
	return tcp_find(upstreams->tcp, flow, tcp_flow_hash(upstreams->tcp, flow)) != NULL;
}

/* Goes round this lcore's ports, so that each rests as long as it can before its next use. */
static bool choose_port(struct upstreams *upstreams, struct upstream_server *server,
			struct flow *flow)
{
	const struct network *network = upstreams->tcp->network;
	const struct frame_output *output = &network->output;
	unsigned stride = network->settings->lcore_count;
	struct port_range range = settings_source_ports(network->settings);
	unsigned port_count = (range.last + 1u - range.first) / stride;
	unsigned passed_over = 0;
	uint16_t usable = 0;

	for (unsigned i = 0; i < port_count && passed_over < PORT_PREFERENCE_TRIES; i++) {
		server->next_port_index = (server->next_port_index + 1) % port_count;
		flow->local_port =
			(uint16_t)(range.first + server->next_port_index * stride + network->lcore);
		if (port_is_taken(upstreams, flow))
			continue;
		usable = flow->local_port;
		if (!output->arrives_here ||
		    output->arrives_here(output->context, server->hop.port, flow))
			break;
		passed_over++;
	}
	flow->local_port = usable;
	return usable != 0;
}

struct upstream *upstream_open(struct upstreams *upstreams, uint16_t server,
			       struct session *session, uint32_t receive_capacity)
{
	struct upstream_server *target = &upstreams->servers[server];
	struct flow flow = {
		.remote = upstreams->policy->servers[server].address,
		.remote_port = upstreams->policy->servers[server].port,
		.local = target->hop.source,
	};

	if (UNLIKELY(!target->neighbour))
		target->neighbour = network_add_neighbour(upstreams->tcp->network, &target->hop);
	if (!target->neighbour || !upstreams_have_room(upstreams) ||
	    !choose_port(upstreams, target, &flow))
		return NULL;
	if (TAILQ_EMPTY(&upstreams->free))
		upstream_abort(upstreams, TAILQ_FIRST(&upstreams->reclaimable));

	struct upstream *upstream = TAILQ_FIRST(&upstreams->free);
	upstream->server = server;
	change_role(upstreams, upstream, session ? UPSTREAM_SERVING : UPSTREAM_CHECKING);
	upstream->session = session;
	upstream->is_reused = false;
	upstream->neighbour = target->neighbour;
	upstream->neighbour->users++;
	tcp_connect(upstreams->tcp, &upstream->tcp, &flow, target->neighbour, receive_capacity);
	count_event(upstreams->tcp->network->counters, EVENT_BACKEND_CONNECTS);
	return upstream;
}
