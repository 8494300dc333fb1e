#include "controlplane/pools/commands.h"

#include "controlplane/server.h"
#include "controlplane/text.h"

/* An address without a port names all of its servers. */
static bool names_server(struct span name, const struct socket_address *server)
{
	struct socket_address endpoint;
	struct address address;

	if (socket_address_parse(name, &endpoint))
		return socket_address_equal(&endpoint, server);
	return address_parse(name, &address) && address_equal(&address, &server->address);
}

/* "ROUTE" in any service, or "SERVICE/ROUTE" as `stats` shows it. */
static bool names_route(struct span name, const struct policy *policy,
			const struct policy_service *service, uint16_t route)
{
	struct span own = policy_span(policy, policy->routes[route].name);
	struct span owner = policy_span(policy, service->name);

	return span_equal(name, own) ||
	       (name.length > owner.length && name.data[owner.length] == '/' &&
		span_equal((struct span){name.data, owner.length}, owner) &&
		span_equal(span_after(name, owner.length + 1), own));
}

static void note_pool(json_t *notes, const struct client *client, const struct policy_pool *pool,
		      const uint8_t *server_bars)
{
	const struct policy *policy = client->plane->config->policy;
	struct span name = policy_span(policy, pool->name);
	bool is_concerned = false, has_one_up = false;

	FOR_EACH_SERVER (i, pool->servers) {
		is_concerned |=
			names_server(request_argument(&client->request), &policy->servers[i]);
		has_one_up |= server_bars[i] == 0;
	}
	if (is_concerned && !has_one_up)
		json_array_append_new(notes, text_json_format("pool %.*s has no server that is up",
							      (int)name.length, name.data));
}

static json_t *describe_outcome(const struct client *client)
{
	const struct request *request = &client->request;
	int length = request->argument_length;
	const char *name = request->argument;
	char until[TEXT_UNTIL_BYTES];

	switch (request->kind) {
	case REQUEST_DRAIN:
		return text_json_format("drained %.*s: it gets no new requests, and `stats` shows "
					"those still in flight",
					length, name);
	case REQUEST_UNDRAIN:
		return text_json_format(client->was_listed ? "undrained %.*s"
							   : "%.*s was not drained",
					length, name);
	case REQUEST_SHED:
		return text_json_format(
			"shedding %d%% of %.*s%s", client->body.data[0], length, name,
			request->duration_ms
				? text_until(unix_time_ms() + (int64_t)request->duration_ms, until)
				: " until `unshed`");
	default:
		return text_json_format(client->was_listed ? "no longer shedding %.*s"
							   : "%.*s was not being shed",
					length, name);
	}
}

/* The dataplane gives its state once the orders before are in force on every lcore. */
static void on_state(void *context, const void *answer)
{
	const struct dataplane_state *state = answer;
	struct client *client = context;
	const struct policy *policy = client->plane->config->policy;
	const char *problem = client->plane->orders.problem;
	json_t *notes = json_array();

	for (unsigned i = 0; state && i < policy->pool_count; i++)
		note_pool(notes, client, &policy->pools[i], state->pools.server_bars);
	if (!state)
		json_array_append_new(
			notes,
			json_string("the dataplane is restarting, and will obey from its start"));
	if (problem[0])
		json_array_append_new(notes, text_json(span_of(problem)));
	client_answer(client,
		      json_pack("{so so}", "message", describe_outcome(client), "notes", notes),
		      NULL);
}

static void carry_out(struct client *client)
{
	orders_commit(&client->plane->orders);
	if (!link_ask(client->plane->feeder.link, MESSAGE_GET_STATE, on_state, client))
		on_state(client, NULL);
}

void order_drain(struct client *client)
{
	const struct policy *policy = client->plane->config->policy;
	struct span name = request_argument(&client->request);
	bool is_known = false;

	for (unsigned i = 0; i < policy->server_count; i++) {
		if (!names_server(name, &policy->servers[i]))
			continue;
		is_known = true;
		client->was_listed |=
			orders_set_drained(&client->plane->orders, &policy->servers[i],
					   client->request.kind == REQUEST_DRAIN);
	}
	if (is_known)
		carry_out(client);
	else
		client_fail(client, "no pool has the server %.*s; `rushgate stats` lists them",
			    (int)name.length, name.data);
}

static bool read_shed(const struct client *client, struct shed *shed)
{
	uint64_t duration_ms = client->request.duration_ms;

	if (client->request.kind == REQUEST_UNSHED)
		return true;
	if (client->body.length != 1 || duration_ms > SHED_MOST_DURATION_MS)
		return false;
	shed->percent = (uint8_t)client->body.data[0];
	shed->until_ms = duration_ms ? unix_time_ms() + (int64_t)duration_ms : 0;
	return shed->percent >= 1 && shed->percent <= SHED_ALL_PERCENT;
}

void order_shed(struct client *client)
{
	const struct policy *policy = client->plane->config->policy;
	struct span name = request_argument(&client->request);
	struct shed shed = {0};
	bool is_known = false;

	if (!read_shed(client, &shed)) {
		client_fail(client, UNREADABLE_REQUEST);
		return;
	}
	FOR_EACH_ROUTE (service, route, policy) {
		if (!names_route(name, policy, service, route))
			continue;
		is_known = true;
		shed.route = policy_route_identity(policy, service, route);
		client->was_listed |= orders_set_shed(&client->plane->orders, shed);
	}
	if (is_known)
		carry_out(client);
	else
		client_fail(client, "no route is named \"%.*s\"; `rushgate stats` lists them",
			    (int)name.length, name.data);
}
