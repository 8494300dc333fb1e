#include "simulator/server.h"

#include <stdlib.h>

#include "simulator/order.h"

#define LEAST_WINDOW_BYTES 2000

struct server {
	struct host host;
	struct message request;
	struct order *order; /* whose head has been read */
	bool has_read_order;
	uint64_t answer_ns, close_ns;
};

/* By the box's source port. */
static struct server *servers[WORLD_SERVERS][UINT16_MAX + 1];

static void enter_head(struct server *server)
{
	const struct message *request = &server->request;
	struct order *order = order_named_in(request);
	const char *forwarded = message_field(request, "\r\nX-Forwarded-For: ");

	CHECK(strncmp(request->head.data, order->method, strlen(order->method)) == 0 && forwarded,
	      "a request's head has changed on the way:\n%s", request->head.data);
	if (order->heads_seen++ == 0)
		order->first_seen_ns = world_now();
	server->order = order;
}

static void read_request(struct server *server)
{
	struct message *request = &server->request;
	bool is_whole =
		message_read(request, bytes_span(&server->host.endpoint.incoming), false, false);

	if (!server->order && request->stage != STAGE_HEAD)
		enter_head(server);
	if (!is_whole || !server->order)
		return;
	CHECK(span_equal(bytes_span(&request->body), bytes_span(&server->order->request_body)),
	      "the body of order %u has changed on the way", server->order->number);
	server->order->times_read++;
	server->has_read_order = true;
	server->answer_ns = world_now() + server->order->server_delay_ns;
	message_next(request);
}

static void answer(struct server *server)
{
	struct endpoint *endpoint = &server->host.endpoint;
	const struct order *order = server->order;
	size_t start = endpoint->outgoing.length;

	CHECK(server->request.offset == endpoint->incoming.length,
	      "bytes followed order %u before its reply", order->number);
	switch (order->conduct) {
	case SERVER_ANSWERS:
		order_write_reply(order, &endpoint->outgoing);
		break;
	case SERVER_ANSWERS_AND_SAYS_CLOSE:
		order_write_reply(order, &endpoint->outgoing);
		endpoint->closing = true;
		break;
	case SERVER_ANSWERS_AND_CLOSES_UNANNOUNCED:
		order_write_reply(order, &endpoint->outgoing);
		server->close_ns = world_now() + dice_between(&world.dice, 0, 50 * NS_PER_MS);
		break;
	case SERVER_CLOSES_INSTEAD:
		endpoint->closing = true;
		break;
	case SERVER_RESETS_INSTEAD:
		endpoint_abort(endpoint);
		break;
	case SERVER_CUTS_REPLY_SHORT:
		order_write_reply(order, &endpoint->outgoing);
		endpoint->outgoing.length =
			dice_between(&world.dice, start, endpoint->outgoing.length - 1);
		endpoint->closing = true;
		break;
	}
	server->order = NULL;
	server->has_read_order = false;
}

static void act(struct host *host)
{
	struct server *server = CONTAINER_OF(host, struct server, host);
	struct endpoint *endpoint = &host->endpoint;

	if (endpoint->state != ENDPOINT_OPEN)
		return;
	host_read(host);
	if (!server->has_read_order && !endpoint->closing && server->close_ns == NEVER_NS)
		read_request(server);
	if (server->has_read_order && world_now() < server->answer_ns) {
		host_wake_at(host, server->answer_ns);
		return;
	}
	if (server->has_read_order)
		answer(server);
	if (endpoint->peer_closed || world_now() >= server->close_ns)
		endpoint->closing = true;
	else
		host_wake_at(host, server->close_ns);
}

static struct server *accept_connection(const struct packet *syn, bool port_was_used)
{
	struct server *server = calloc(1, sizeof(*server));
	struct endpoint_traits traits =
		world_draw_traits(address_is_ipv4(&syn->source), LEAST_WINDOW_BYTES);

	CHECK(server, "out of memory");
	if (port_was_used) /* old duplicates must not fit the new connection by chance */
		traits.first_sequence = (uint32_t)dice_roll(&world.dice);
	host_init(&server->host, act);
	server->close_ns = NEVER_NS;
	endpoint_accept(&server->host.endpoint, syn, &traits, world_now());
	return server;
}

struct host *server_host_for(const struct packet *packet)
{
	struct server **server =
		&servers[address_is_ipv4(&packet->destination)][packet->tcp.source_port];

	if (packet->tcp.flags == SYN && (!*server || endpoint_has_ended(&(*server)->host.endpoint)))
		*server = accept_connection(packet, *server != NULL);
	return *server ? &(*server)->host : NULL;
}
