#include "replay/client.h"

#include "replay/allocate.h"

/* A connection can outlive its use, while it closes. */
struct line {
	struct peer peer;
	struct wire *wire;
	struct client *client; /* NULL once it has hung up */
	bool owes_preamble;
	bool is_in_reply;
	bool reply_closes;
	uint64_t reply_bytes_left;
};

struct deed {
	STAILQ_ENTRY(deed) link;
	struct request_part part; /* what is left of it */
	bool breaks_off;
	enum breaking_off how;
	char bytes[];
};

struct client {
	struct crowd *crowd;
	struct address address;
	uint16_t service;
	struct line *line; /* or NULL */
	STAILQ_HEAD(, deed) deeds;
	bool awaits_reply;
	bool asked_for_head;
	bool is_finishing;
	size_t preamble_length;
	char preamble[];
};

static void drain(struct line *line)
{
	struct tcp_endpoint *tcp = &line->peer.tcp;

	if (tcp->state == TCP_STATE_CLOSED || line->peer.is_ignored) {
		tcp_release(&line->wire->tcp, tcp);
		deallocate(line);
	} else {
		tcp_consume(&line->wire->tcp, tcp, stream_length(&tcp->receive.bytes));
	}
}

static void hang_up(struct client *client)
{
	struct line *line = client->line;
	struct replay_tally *tally = client->crowd->tally;

	if (client->awaits_reply && line->peer.is_ignored)
		tally->dropped_requests++;
	else if (client->awaits_reply)
		tally->unanswered_requests++;
	client->awaits_reply = false;
	client->line = NULL;
	line->client = NULL;
	tcp_close(&line->wire->tcp, &line->peer.tcp);
	drain(line);
}

/* The gateway's replies and the shop's all state their length. True once a final one is whole. */
static bool read_reply(struct line *line)
{
	static char scratch[POLICY_MAX_HEAD_BYTES];
	struct tcp_endpoint *tcp = &line->peer.tcp;
	struct stream *input = &tcp->receive.bytes;
	struct http_response reply;

	while (!line->is_in_reply) {
		if (stream_length(input) == 0 ||
		    http_parse_response(
			    stream_view(input, MIN(stream_length(input), sizeof(scratch)), scratch),
			    sizeof(scratch), line->client->asked_for_head, &reply) != HTTP_COMPLETE)
			return false;
		line->is_in_reply = reply.status >= 200;
		line->reply_closes = !reply.head.keep_alive;
		line->reply_bytes_left =
			reply.head.framing == HTTP_LENGTH ? reply.head.content_length : 0;
		tcp_consume(&line->wire->tcp, tcp, reply.head.bytes.length);
	}

	uint32_t length = MIN(stream_length(input), line->reply_bytes_left);
	tcp_consume(&line->wire->tcp, tcp, length);
	line->reply_bytes_left -= length;
	line->is_in_reply = line->reply_bytes_left > 0;
	return !line->is_in_reply;
}

static void proceed(struct client *client);

static void on_event(struct peer *peer)
{
	struct line *line = CONTAINER_OF(peer, struct line, peer);
	struct client *client = line->client;

	if (!client) {
		drain(line);
		return;
	}

	bool is_answered = read_reply(line);
	client->awaits_reply &= !is_answered;
	if ((is_answered && line->reply_closes) || peer->is_ignored ||
	    tcp_input_has_ended(&peer->tcp))
		hang_up(client);
	proceed(client);
}

static struct line *open_line(struct client *client)
{
	struct line *line = ALLOCATE(struct line, 0);

	line->peer.on_event = on_event;
	line->wire = client->crowd->wire;
	line->client = client;
	line->owes_preamble = client->preamble_length > 0;
	if (wire_connect(line->wire, &line->peer, &client->address, client->service))
		return line;
	deallocate(line);
	return NULL;
}

static void start_request(struct client *client)
{
	struct replay_tally *tally = client->crowd->tally;

	if (!client->line)
		client->line = open_line(client);
	tally->requests++;
	tally->unanswered_requests += !client->line;
	client->awaits_reply = client->line != NULL;
	client->asked_for_head = false;
}

/* This and the next return false while they must wait. */
static bool write_part(struct client *client, struct request_part *part)
{
	struct line *line = client->line;
	struct tcp_stack *stack = &line->wire->tcp;
	struct tcp_endpoint *tcp = &line->peer.tcp;

	if (tcp->state == TCP_STATE_SYN_SENT)
		return false;

	struct span parts[] = {
		{client->preamble, line->owes_preamble ? client->preamble_length : 0},
		{part->bytes.data, MIN(part->bytes.length, tcp_send_room(stack, tcp))},
	};
	if (!tcp_write(stack, tcp, parts, ARRAY_LENGTH(parts)))
		return false;
	line->owes_preamble = false;
	client->asked_for_head |= part->is_head;
	part->bytes = span_after(part->bytes, parts[1].length);
	return part->bytes.length == 0;
}

static bool break_off(struct client *client, enum breaking_off how)
{
	struct line *line = client->line;

	if (tcp_is_sending(&line->peer.tcp))
		return false;
	if (how != BREAK_WITH_FIN)
		tcp_abort(&line->wire->tcp, &line->peer.tcp);
	client->awaits_reply &= how != BREAK_FOR_GAP;
	hang_up(client);
	return true;
}

/* What is left of a request whose connection has ended is thrown away. */
static bool carry_out(struct client *client, struct deed *deed)
{
	if (deed->part.starts) {
		if (client->awaits_reply)
			return false;
		deed->part.starts = false;
		start_request(client);
	}
	if (!client->line)
		return true;
	return deed->breaks_off ? break_off(client, deed->how) : write_part(client, &deed->part);
}

static void proceed(struct client *client)
{
	struct deed *deed;

	while ((deed = STAILQ_FIRST(&client->deeds))) {
		if (!carry_out(client, deed))
			return;
		STAILQ_REMOVE_HEAD(&client->deeds, link);
		deallocate(deed);
	}
	if (!client->is_finishing || client->awaits_reply)
		return;
	if (client->line)
		hang_up(client);
	client->crowd->client_count--;
	deallocate(client);
}

struct client *client_create(struct crowd *crowd, const struct address *address, uint16_t service,
			     struct span preamble)
{
	struct client *client = ALLOCATE(struct client, preamble.length);

	client->crowd = crowd;
	client->address = *address;
	client->service = service;
	client->preamble_length = preamble.length;
	span_put(client->preamble, preamble);
	STAILQ_INIT(&client->deeds);
	crowd->client_count++;
	return client;
}

void client_send(struct client *client, const struct request_part *part)
{
	struct deed *deed = ALLOCATE(struct deed, part->bytes.length);

	deed->part = *part;
	deed->part.bytes.data = deed->bytes;
	span_put(deed->bytes, part->bytes);
	STAILQ_INSERT_TAIL(&client->deeds, deed, link);
	proceed(client);
}

void client_break_off(struct client *client, enum breaking_off how)
{
	struct deed *deed = ALLOCATE(struct deed, 0);

	deed->breaks_off = true;
	deed->how = how;
	STAILQ_INSERT_TAIL(&client->deeds, deed, link);
	proceed(client);
}

void client_finish(struct client *client)
{
	client->is_finishing = true;
	proceed(client);
}

void crowd_knock(struct crowd *crowd, const struct address *address, uint16_t service)
{
	struct wire *wire = crowd->wire;
	struct peer peer;

	if (!wire_connect(wire, &peer, address, service))
		return;
	tcp_flush(&wire->tcp);
	tcp_release(&wire->tcp, &peer.tcp);
}
