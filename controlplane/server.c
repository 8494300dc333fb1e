#include "controlplane/server.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <unistd.h>

#include "controlplane/observe/observe.h"
#include "controlplane/pools/commands.h"
#include "controlplane/text.h"

#define MAX_CLIENTS 256
#define REQUEST_TIMEOUT_S 5

struct server {
	struct controlplane *plane;
	TAILQ_HEAD(, client) clients; /* oldest first */
	unsigned client_count;
};

static void (*const handlers[REQUEST_KIND_COUNT])(struct client *) = {
	[REQUEST_STATUS] = report_status,
	[REQUEST_STATS] = report_stats,
	[REQUEST_BLOCK] = edit_blacklist,
	[REQUEST_UNBLOCK] = edit_blacklist,
	[REQUEST_LIST_BLOCKED] = report_blocked,
	[REQUEST_SELL_OUT] = edit_sold_out,
	[REQUEST_RESTOCK] = edit_sold_out,
	[REQUEST_LIST_SOLD_OUT] = report_sold_out,
	[REQUEST_BLOCK_USER] = edit_blocked_users,
	[REQUEST_UNBLOCK_USER] = edit_blocked_users,
	[REQUEST_LIST_STOCK] = report_stock,
	[REQUEST_RELOAD] = reload_for_client,
	[REQUEST_BUSIEST] = report_busiest,
	[REQUEST_EXPLAIN] = report_explanation,
	[REQUEST_CAPTURE] = report_frames,
	[REQUEST_DRAIN] = order_drain,
	[REQUEST_UNDRAIN] = order_drain,
	[REQUEST_SHED] = order_shed,
	[REQUEST_UNSHED] = order_shed,
	[REQUEST_LEAVE] = leave_or_join,
	[REQUEST_JOIN] = leave_or_join,
};

static void client_free(struct client *client)
{
	TAILQ_REMOVE(&client->server->clients, client, in_server);
	client->server->client_count--;
	bufferevent_free(client->stream);
	free(client);
}

static void send_line(struct client *client, json_t *line)
{
	char *text = must_have(json_dumps(line, JSON_COMPACT));

	evbuffer_add_printf(bufferevent_get_output(client->stream), "%s\n", text);
	free(text);
	json_decref(line);
}

void client_send_row(struct client *client, json_t *row)
{
	send_line(client, json_pack("{so}", "row", row));
}

void client_answer(struct client *client, json_t *result, json_t *error)
{
	client->answered = true;
	send_line(client, json_pack("{so* so*}", "result", result, "error", error));
}

void client_ask(struct client *client, enum message_type question, link_answer_handler *handler)
{
	if (!link_ask(client->plane->feeder.link, question, handler, client))
		client_fail(client, DATAPLANE_RESTARTING);
}

static void on_request(struct bufferevent *stream, void *context)
{
	struct evbuffer *input = bufferevent_get_input(stream);
	struct client *client = context;
	struct request *request = &client->request;

	evbuffer_copyout(input, request, sizeof(*request));

	bool is_readable = request->magic == REQUEST_MAGIC && request->kind < REQUEST_KIND_COUNT &&
			   request->body_length <= REQUEST_MAX_BODY_BYTES;
	if (is_readable && evbuffer_get_length(input) < sizeof(*request) + request->body_length)
		return;
	bufferevent_disable(stream, EV_READ);
	client->has_request = true;
	if (!is_readable) {
		client_fail(client, UNREADABLE_REQUEST);
		return;
	}
	client->body = span_after((struct span){must_have(evbuffer_pullup(input, -1)),
						sizeof(*request) + request->body_length},
				  sizeof(*request));
	handlers[request->kind](client);
}

static void on_sent(struct bufferevent *stream, void *context)
{
	struct client *client = context;

	(void)stream;
	if (client->answered)
		client_free(client);
	else if (client->continue_rows)
		client->continue_rows(client);
}

static void on_closed(struct bufferevent *stream, short events, void *client)
{
	(void)stream;
	(void)events;
	client_free(client);
}

/*
 * Drops the oldest of those that have not asked, or of those that have yet to read, whichever are
 * more: a crowd of one kind then harms no honest client of the other.
 */
static bool make_room(struct server *server)
{
	struct client *client, *oldest[2] = {0};
	unsigned counts[2] = {0};

	TAILQ_FOREACH (client, &server->clients, in_server)
		if ((!client->has_request || client->answered || client->continue_rows) &&
		    counts[client->has_request]++ == 0)
			oldest[client->has_request] = client;
	client = oldest[counts[true] > counts[false]];
	if (client)
		client_free(client);
	return client != NULL;
}

static void on_accepted(struct evconnlistener *listener, evutil_socket_t descriptor,
			struct sockaddr *address, int address_length, void *context)
{
	struct server *server = context;

	(void)listener;
	(void)address;
	(void)address_length;
	if (server->client_count == MAX_CLIENTS && !make_room(server)) {
		close(descriptor);
		return;
	}

	struct client *client = NEW(struct client);
	client->server = server;
	client->plane = server->plane;
	client->stream = must_have(
		bufferevent_socket_new(server->plane->loop, descriptor, BEV_OPT_CLOSE_ON_FREE));
	TAILQ_INSERT_TAIL(&server->clients, client, in_server);
	server->client_count++;
	bufferevent_setcb(client->stream, on_request, on_sent, on_closed, client);
	bufferevent_setwatermark(client->stream, EV_READ, sizeof(struct request), 0);
	/* None for writing: the reader may be a pager. */
	bufferevent_set_timeouts(client->stream, &(struct timeval){REQUEST_TIMEOUT_S, 0}, NULL);
	bufferevent_enable(client->stream, EV_READ);
}

void server_start(struct controlplane *plane, int listener)
{
	struct server *server = NEW(struct server);

	server->plane = plane;
	TAILQ_INIT(&server->clients);
	must_have(evconnlistener_new(plane->loop, on_accepted, server, 0, 0, listener));
}
