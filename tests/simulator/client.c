#include "simulator/client.h"

#include "simulator/world.h"

enum farewell {
	FAREWELL_AFTER_REPLIES,
	FAREWELL_AFTER_REQUESTS, /* a half-close */
	FAREWELL_ASKS_TO_CLOSE,
	FAREWELL_LINGERS, /* until the gateway closes */
	/* These strike at any moment. */
	FAREWELL_RESETS,
	FAREWELL_VANISHES,
};

struct client {
	struct host host;
	unsigned slot; /* its port and address */
	bool is_ipv6, pipelines, started, finished;
	struct endpoint_traits traits;
	enum farewell farewell;
	uint64_t next_request_ns, quit_ns;
	struct client *successor; /* starts when this one ends, if it can on the same port */

	struct order *orders[ORDERS_PER_CONVERSATION];
	unsigned order_count, asked, answered;
	struct message reply;
	bool was_told_to_close;
};

static struct client clients[WORLD_CONVERSATIONS];

#define CHECK_CLIENT(client, condition, text) \
	CHECK(condition, "the client on port %u: " text, WORLD_FIRST_CLIENT_PORT + (client)->slot)

static void start(struct client *client)
{
	struct socket_address self = {network_client(client->slot, client->is_ipv6),
				      WORLD_FIRST_CLIENT_PORT + client->slot};
	struct socket_address service = {network_address(client->is_ipv6 ? BOX_IPV6 : BOX_IPV4),
					 SERVICE_PORT};
	struct packet header = network_segment(&self, &service);

	client->started = true;
	world.clients[client->slot] = &client->host;
	endpoint_connect(&client->host.endpoint, &header, &client->traits, world_now());
	if (dice_percent(&world.dice, 3)) /* as browsers connect early */
		client->next_request_ns = world_now() + dice_between(&world.dice, 0, 45 * NS_PER_S);
	client->quit_ns =
		client->farewell < FAREWELL_RESETS
			? NEVER_NS
			: world_now() + dice_between(&world.dice, 0, 8 * world.outside.delay_ns);
}

static void take_reply(struct client *client)
{
	const struct message *reply = &client->reply;
	struct order *order = client->orders[client->answered++];
	struct span body = bytes_span(&reply->body);

	order->status = reply->status;
	CHECK_CLIENT(client, reply->status, "what came is not a reply");
	if (reply->status == 200) {
		order->served_by = order_named_in(reply);
		CHECK_CLIENT(client,
			     order_is_head(order) || span_equal(body, order->served_by->reply_body),
			     "a reply's body has changed on the way");
	} else if (!order_is_head(order)) {
		CHECK_CLIENT(client,
			     body.length > 12 && memcmp(body.data, "{\"error\":\"", 10) == 0,
			     "a refusal's body is garbled");
	}
	if (message_field(reply, "\r\nConnection: close\r\n")) {
		client->was_told_to_close = true;
		CHECK_CLIENT(client,
			     reply->status != 200 || client->answered == client->order_count ||
				     world.is_overwhelmed,
			     "a healthy connection was closed");
		for (unsigned i = client->answered; i < client->asked; i++)
			client->orders[i]->closed_out_by = order;
	}
	if (dice_percent(&world.dice, 20))
		client->next_request_ns = world_now() + dice_between(&world.dice, 0, 6 * NS_PER_S);
}

/* With no room for a connection, the door refuses a first segment that may end within "HEAD". */
static bool may_have_been_refused_unread(const struct client *client)
{
	return world.is_overwhelmed && client->was_told_to_close && client->answered == 1 &&
	       order_is_head(client->orders[0]) && client->orders[0]->status == 503;
}

static void read_replies(struct client *client)
{
	const struct endpoint *endpoint = &client->host.endpoint;
	struct span stream = bytes_span(&endpoint->incoming);

	while (client->answered < client->asked && !client->was_told_to_close) {
		if (!message_read(&client->reply, stream, endpoint->peer_closed,
				  order_is_head(client->orders[client->answered])))
			return;
		take_reply(client);
		message_next(&client->reply);
	}
	CHECK_CLIENT(client,
		     client->reply.offset == stream.length || may_have_been_refused_unread(client),
		     "bytes came that answer nothing");
}

static void write_requests(struct client *client)
{
	struct endpoint *endpoint = &client->host.endpoint;

	while (client->asked < client->order_count &&
	       (client->pipelines || client->asked == client->answered)) {
		if (world_now() < client->next_request_ns) {
			host_wake_at(&client->host, client->next_request_ns);
			return;
		}
		struct order *order = client->orders[client->asked++];
		bool is_last = client->asked == client->order_count;

		order->client_port = WORLD_FIRST_CLIENT_PORT + client->slot;
		order_write_request(order, &endpoint->outgoing,
				    is_last && client->farewell == FAREWELL_ASKS_TO_CLOSE);
	}
}

static bool wants_to_close(const struct client *client)
{
	if (client->host.endpoint.peer_closed)
		return true;
	if (client->farewell == FAREWELL_AFTER_REQUESTS)
		return client->asked == client->order_count;
	if (client->farewell == FAREWELL_ASKS_TO_CLOSE || client->farewell == FAREWELL_LINGERS)
		return client->order_count == 0; /* the gateway knows nothing of it */
	return client->answered == client->order_count;
}

static bool may_fail(const struct client *client)
{
	for (unsigned i = client->answered; i < client->asked; i++)
		if (client->orders[i]->conduct == SERVER_CUTS_REPLY_SHORT)
			return true;
	return world.is_overwhelmed || world_now() >= client->quit_ns;
}

static void start_successor(const struct client *client)
{
	const struct endpoint *endpoint = &client->host.endpoint;
	struct client *successor = client->successor;

	if (endpoint->state == ENDPOINT_CLOSED) {
		world.tallies.ports_reused++;
		successor->slot = client->slot;
		/* Sequence numbers on one port only ever rise (RFC 9293, 3.4.1). */
		successor->traits.first_sequence = client->traits.first_sequence + endpoint->sent +
						   dice_between(&world.dice, 2, 1000000);
	}
	host_wake_at(&successor->host, world_now() + dice_between(&world.dice, 0, 60 * NS_PER_MS));
}

static void finish(struct client *client)
{
	const struct endpoint *endpoint = &client->host.endpoint;
	bool has_all = client->answered == client->order_count || client->was_told_to_close;

	client->finished = true;
	world.conversations_left--;
	world.tallies.conversations++;
	CHECK_CLIENT(client, has_all || may_fail(client),
		     "the connection ended before its replies");
	CHECK_CLIENT(client, endpoint->peer_closed || may_fail(client),
		     "the connection ended without a FIN");
	if (client->successor)
		start_successor(client);
}

static void act(struct host *host)
{
	struct client *client = CONTAINER_OF(host, struct client, host);
	struct endpoint *endpoint = &host->endpoint;

	if (client->finished)
		return;
	if (!client->started)
		start(client);
	read_replies(client);
	host_read(host);
	if (world_now() < client->quit_ns)
		host_wake_at(host, client->quit_ns);
	else if (client->farewell == FAREWELL_RESETS)
		endpoint_abort(endpoint);
	else
		endpoint->state = ENDPOINT_VANISHED;

	if (endpoint_has_ended(endpoint)) {
		finish(client);
	} else if (endpoint->state == ENDPOINT_OPEN && !endpoint->closing) {
		if (!client->was_told_to_close)
			write_requests(client);
		endpoint->closing = wants_to_close(client);
	}
}

static void draw_client(struct client *client, bool is_ipv6)
{
	struct dice *dice = &world.dice;

	host_init(&client->host, act);
	client->slot = client - clients;
	client->is_ipv6 = is_ipv6;
	/* With no connection to spare, the door must refuse in one segment whatever the window. */
	client->traits = world_draw_traits(!is_ipv6, world.is_overwhelmed ? 536 : 0);
	client->pipelines = dice_percent(dice, 40);
	if (dice_percent(dice, 40))
		client->farewell =
			dice_between(dice, FAREWELL_AFTER_REQUESTS, FAREWELL_ASKS_TO_CLOSE);
	else if (dice_percent(dice, 12))
		client->farewell = dice_between(dice, FAREWELL_LINGERS, FAREWELL_VANISHES);
	if (dice_percent(dice, 5))
		client->host.path_mtu = dice_between(dice, is_ipv6 ? 1280 : 576, 1499);
	client->order_count =
		dice_percent(dice, 70) ? 1 : dice_between(dice, 0, ORDERS_PER_CONVERSATION);
	for (unsigned i = 0; i < client->order_count; i++)
		client->orders[i] = order_draw(20 * (size_t)client->traits.window_bytes);
}

void clients_plan(void)
{
	struct dice *dice = &world.dice;

	world.conversations_left = WORLD_CONVERSATIONS;
	for (unsigned i = 0; i < WORLD_CONVERSATIONS; i++) {
		struct client *client = &clients[i];

		if (i > 0 && dice_percent(dice, 15)) {
			draw_client(client, clients[i - 1].is_ipv6);
			clients[i - 1].successor = client;
			continue;
		}
		draw_client(client, dice_percent(dice, 35));
		/* On a coarse grid, so that the box sees bursts. */
		host_wake_at(&client->host,
			     world.start_ns + dice_between(dice, 0, 100) * (world.sale_ns / 100));
	}
}

void clients_check_ended(void)
{
	for (unsigned i = 0; i < WORLD_CONVERSATIONS; i++)
		CHECK_CLIENT(&clients[i], clients[i].finished, "the conversation never ends");
}
