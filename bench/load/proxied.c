#include "proxied.h"

#include <err.h>
#include <inttypes.h>

#include "arp.h"
#include "port/clock.h"

#define CLIENTS 256
#define REQUESTS_EACH 100 /* then the client leaves, and another comes */

/* A request's number tells its client, and so does a sequence number. */
#define NUMBERS (CLIENTS * (1000000 / CLIENTS))
#define SEQUENCE_CLIENT_SHIFT 16

_Static_assert((REQUESTS_EACH + 1) * REQUEST_BYTES < 1 << SEQUENCE_CLIENT_SHIFT,
	       "a connection stays within its client's sequence numbers");

/* The proxy leaves out the Connection line, and adds its own before the blank one. */
#define DROPPED_BYTES (REQUEST_OFFSET(AGENT) - REQUEST_OFFSET(CONNECTION))
#define FORWARDED_USER_OFFSET (REQUEST_OFFSET(USER) - DROPPED_BYTES)
#define FORWARDED_FORMAT "%.*s%.*sX-Forwarded-For: %s\r\nX-Forwarded-Proto: http\r\n\r\n"
#define MOST_FORWARDED_BYTES (REQUEST_BYTES + sizeof(FORWARDED_FORMAT))

#define REPLY_TO_USER                             \
	"HTTP/1.1 200 OK\r\n"                     \
	"Server: shop\r\n"                        \
	"Date: Fri, 27 Nov 2026 09:00:00 GMT\r\n" \
	"Content-Type: application/json\r\n"      \
	"Content-Length: 31\r\n"                  \
	"\r\n"                                    \
	"{\"added\":true,\"buyer\":\""
#define REPLY REPLY_TO_USER "000000\"}"
#define REPLY_USER_OFFSET (sizeof(REPLY_TO_USER) - 1)

enum stage {
	STAGE_GONE,
	STAGE_CONNECTING,
	STAGE_ASKED,
	STAGE_FORWARDED,
	STAGE_CLOSING,
};

struct client {
	struct segment_end end;
	enum stage stage;
	uint32_t requests;
	uint32_t number; /* of the latest request */
	uint32_t forwarded_length;
	char forwarded[MOST_FORWARDED_BYTES]; /* what the backend must get */
};

struct player {
	struct client_segments segments;
	struct segment_template syn_ack, reply;
	struct memif *link;
	struct crowd *crowd;
	struct backend *backend;
	enum errand errand;
	uint64_t unstarted;
	unsigned open;
	struct score score;
	struct client clients[CLIENTS];
};

static struct segment *send_segment(struct player *player, const struct segment_template *template,
				    struct segment_end *end)
{
	struct segment *segment = memif_write(player->link, template->length);

	segment_write(segment, template, end);
	player->score.packets++;
	return segment;
}

static void arrive(struct player *player, struct client *client)
{
	const char *request = (const char *)player->segments.request.tail;
	uint32_t index = client - player->clients;
	uint32_t lap = crowd_roll(player->crowd) >> 32;

	client->end = client_from(&player->crowd->clients, (lap * CLIENTS + index)
								   << SEQUENCE_CLIENT_SHIFT);
	client->stage = STAGE_CONNECTING;
	client->requests = 0;
	client->number = index;
	client->forwarded_length = snprintf(
		client->forwarded, sizeof(client->forwarded), FORWARDED_FORMAT,
		(int)REQUEST_OFFSET(CONNECTION), REQUEST,
		(int)(REQUEST_BYTES - REQUEST_OFFSET(AGENT) - 2), &REQUEST[REQUEST_OFFSET(AGENT)],
		inet_ntoa((struct in_addr){client->end.address}));
	memcpy(client->forwarded, request, REQUEST_OFFSET(ITEM));
	send_segment(player, &player->segments.syn, &client->end);
	player->open++;
}

static void make_way(struct player *player, struct client *client)
{
	send_segment(player, &player->segments.ack, &client->end);
	client->stage = STAGE_GONE;
	player->open--;
	if (player->unstarted > 0)
		arrive(player, client);
}

static void ask_or_leave(struct player *player, struct client *client)
{
	if (player->errand == ERRAND_LINGER && client->requests > 0) {
		make_way(player, client);
		return;
	}
	if (player->unstarted == 0 || client->requests == REQUESTS_EACH) {
		send_segment(player, &player->segments.fin, &client->end);
		client->stage = STAGE_CLOSING;
		return;
	}
	struct segment *request = send_segment(player, &player->segments.request, &client->end);
	uint32_t item = player->errand != ERRAND_LIMITED_ITEM ? crowd_item_on_sale(player->crowd)
							      : CROWD_LIMITED_ITEM;

	client->number = (client->number + CLIENTS) % NUMBERS;
	segment_fill_in(request, REQUEST_OFFSET(ITEM), item);
	segment_fill_in(request, REQUEST_OFFSET(USER), client->number);
	request_put_number(client->forwarded + REQUEST_OFFSET(ITEM), item);
	request_put_number(client->forwarded + FORWARDED_USER_OFFSET, client->number);
	client->stage = STAGE_ASKED;
	client->requests++;
	player->unstarted--;
	player->score.started++;
}

static void check_reply(const struct client *client, struct span payload)
{
	char due[] = REPLY;

	request_put_number(due + REPLY_USER_OFFSET, client->number);
	if (client->stage != STAGE_FORWARDED ||
	    !span_equal(payload, (struct span){due, sizeof(due) - 1}))
		errx(1, "a client expected the backend's reply, and got \"%.*s\"",
		     STATUS_OF(payload));
}

static void be_client(struct player *player, const struct segment *segment, struct span payload)
{
	uint32_t index = (ntohl(segment->acknowledgment) >> SEQUENCE_CLIENT_SHIFT) % CLIENTS;
	struct client *client = &player->clients[index];
	struct segment_end *end = &client->end;
	uint32_t span = segment_sequence_span(segment->flags, payload);

	if (segment->flags & SEGMENT_RST)
		errx(1, "the proxy reset a client");
	/* A proxy that has waited for the generator repeats itself. */
	if (span == 0 || !segment_is_for(segment, end) ||
	    (client->stage != STAGE_CONNECTING && ntohl(segment->sequence) != end->acknowledgment))
		return;
	if (ntohl(segment->acknowledgment) != end->sequence)
		errx(1, "the proxy answered a client without acknowledging what it sent");
	end->acknowledgment = ntohl(segment->sequence) + span;

	if (client->stage == STAGE_CONNECTING && segment->flags & SEGMENT_SYN) {
		send_segment(player, &player->segments.ack, end);
		ask_or_leave(player, client);
	} else if (client->stage == STAGE_CLOSING && payload.length == 0) {
		make_way(player, client);
	} else {
		check_reply(client, payload);
		player->score.conversations++;
		ask_or_leave(player, client);
	}
}

static struct client *find_sender(struct player *player, struct span request)
{
	uint32_t number = 0;

	if (request.length >= FORWARDED_USER_OFFSET + REQUEST_NUMBER_BYTES)
		for (int i = 0; i < REQUEST_NUMBER_BYTES; i++)
			number = number * 10 + (request.data[FORWARDED_USER_OFFSET + i] - '0');
	struct client *client = &player->clients[number % CLIENTS];

	if (client->stage != STAGE_ASKED ||
	    !span_equal(request, (struct span){client->forwarded, client->forwarded_length}))
		errx(1, "the backend got a request that was not due: \"%.*s\"",
		     (int)strcspn(request.data, "\r"), request.data);
	return client;
}

static void be_backend(struct player *player, const struct segment *segment, struct span payload)
{
	struct segment_end *end = &player->backend->ends[segment->source_port];

	if (segment->flags & SEGMENT_SYN) {
		*end = segment_answerer(segment, payload);
		/* The same again, should the SYN be repeated. */
		end->sequence = ~end->acknowledgment;
		send_segment(player, &player->syn_ack, end);
	} else if (segment->flags & SEGMENT_FIN) {
		*end = segment_answerer(segment, payload);
		send_segment(player, &player->segments.fin, end);
	} else if (payload.length > 0 && ntohl(segment->sequence) == end->acknowledgment) {
		struct client *client = find_sender(player, payload);

		end->acknowledgment += payload.length;
		segment_fill_in(send_segment(player, &player->reply, end), REPLY_USER_OFFSET,
				client->number);
		client->stage = STAGE_FORWARDED;
	}
}

static void take_frame(struct player *player)
{
	uint32_t length;
	const void *frame = memif_read(player->link, &length);
	const struct segment *segment = frame;
	struct span payload;

	if (UNLIKELY(segment->ether_type != htons(ETHERTYPE_IP))) {
		if (arp_asks_for(frame, BACKEND_ADDRESS)) {
			arp_answer(memif_write(player->link, sizeof(struct arp_frame)), frame);
			player->score.packets++;
		}
		return;
	}
	if (!segment_is_sound(segment, length, &payload))
		errx(1, "the proxy sent a broken segment of %" PRIu32 " bytes", length);
	player->score.replies++;
	if (segment->destination == htonl(BACKEND_ADDRESS) &&
	    segment->destination_port == htons(BACKEND_PORT))
		be_backend(player, segment, payload);
	else
		be_client(player, segment, payload);
}

static void prepare(struct player *player)
{
	struct segment_template *request = &player->segments.request;

	client_segments_prepare(&player->segments);
	if (player->errand != ERRAND_LIMITED_ITEM)
		span_put((char *)request->tail + REQUEST_OFFSET(PATH), SPAN("/bag"));
	segment_leave_blank(request, REQUEST_OFFSET(USER));
	segment_prepare(&player->syn_ack, SEGMENT_SYN | SEGMENT_ACK, SEGMENT_SYN_ACK_OPTIONS);
	segment_prepare(&player->reply, SEGMENT_ACK | SEGMENT_PSH, SPAN(REPLY));
	segment_leave_blank(&player->reply, REPLY_USER_OFFSET);
}

struct score proxied_play(struct memif *link, struct crowd *crowd, struct backend *backend,
			  enum errand errand, const struct order *order)
{
	struct player player = {.link = link,
				.crowd = crowd,
				.backend = backend,
				.errand = errand,
				.unstarted = order->most_conversations};

	prepare(&player);
	uint64_t start_ns = clock_now_ns();
	uint64_t progress_ns = start_ns;
	struct memif_top_ups top_ups = {0};

	for (uint64_t i = 0; i < MIN(CLIENTS, order->most_conversations); i++)
		arrive(&player, &player.clients[i]);
	memif_publish(link);
	while (player.open > 0 || memif_backlog(link) > 0) {
		uint64_t now_ns = clock_now_ns();
		/* A frame is answered with two at most. */
		unsigned room = (MEMIF_SLOTS - memif_backlog(link)) / 2;
		unsigned arrived = memif_fetch(link, MIN(room, PLAY_BURST));
		uint64_t packets = player.score.packets;

		if (now_ns - start_ns > order->most_ns)
			player.unstarted = 0;
		for (unsigned i = 0; i < arrived; i++)
			take_frame(&player);
		if (player.score.packets > packets) {
			memif_count_top_up(link, &top_ups);
			progress_ns = now_ns;
		} else if (now_ns - progress_ns > PLAY_PATIENCE_NS) {
			errx(1, "the proxy fell silent after %" PRIu64 " requests",
			     player.score.conversations);
		}
		if (arrived > 0)
			memif_publish(link);
	}
	player.score.elapsed_ns = clock_now_ns() - start_ns;
	player.score.was_the_limit = memif_starved_server(&top_ups);
	return player.score;
}
