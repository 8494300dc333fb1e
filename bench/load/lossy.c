#include "lossy.h"

#include <err.h>
#include <inttypes.h>

#include "arp.h"
#include "port/clock.h"

/* With two frames each, they fit the 256 that a veth queues. */
#define MOST_OPEN 120
#define GIVE_UP_NS (250 * NS_PER_MS)
#define NAP_NS 100000
#define IDLE_TURN_NS 500

/* A reply's acknowledgment number tells its conversation. */
#define SLOTS (1 << 18)
#define SEQUENCE_SLOT_SHIFT 9

_Static_assert(REQUEST_BYTES + 2 < 1 << SEQUENCE_SLOT_SHIFT,
	       "a conversation stays within its slot's sequence numbers");

enum stage {
	STAGE_OVER,
	STAGE_CONNECTING,
	STAGE_ASKED,
	STAGE_READING, /* the status was right, and the body is still to come */
	STAGE_REFUSED, /* and the server said that it would close */
	STAGE_CLOSING, /* our FIN has been sent */
};

struct conversation {
	struct segment_end client;
	uint8_t stage;
	bool server_will_close;
	bool server_has_closed;
	uint64_t start_ns;
};

struct player {
	struct client_segments segments;
	struct veth *link;
	struct crowd *crowd;
	const struct order *order;
	uint64_t start_ns;
	uint64_t now_ns;
	uint64_t oldest; /* the number of the first conversation that may still be open */
	uint64_t open;
	struct score score;
};

static struct conversation conversations[SLOTS];

static struct segment *send_segment(struct player *player, const struct segment_template *template,
				    struct segment_end *client)
{
	struct segment *segment = veth_write(player->link, template->length);

	segment_write(segment, template, client);
	player->score.packets++;
	return segment;
}

static void start_conversation(struct player *player)
{
	uint32_t slot = player->score.started++ % SLOTS;
	uint32_t lap = crowd_roll(player->crowd) >> 32;

	conversations[slot] = (struct conversation){
		.client = client_from(&player->crowd->clients, (lap * SLOTS + slot)
								       << SEQUENCE_SLOT_SHIFT),
		.stage = STAGE_CONNECTING,
		.start_ns = player->now_ns,
	};
	send_segment(player, &player->segments.syn, &conversations[slot].client);
	player->open++;
}

static void end_conversation(struct player *player, struct conversation *conversation,
			     bool was_refused)
{
	conversation->stage = STAGE_OVER;
	player->open--;
	player->score.conversations += was_refused;
	/* Waiting for the lost is not the server's time. */
	if (was_refused)
		player->score.elapsed_ns = player->now_ns - player->start_ns;
}

static void read_refusal(struct conversation *conversation, struct span payload)
{
	static const char closes[] = "onnection: close\r\n";

	if (conversation->stage == STAGE_ASKED && starts_with(payload, SOLD_OUT_STATUS)) {
		conversation->stage = STAGE_READING;
		conversation->server_will_close =
			memmem(payload.data, payload.length, closes, sizeof(closes) - 1);
	}
	if (conversation->stage != STAGE_READING)
		errx(1, "a client expected the refusal, and got \"%.*s\"", STATUS_OF(payload));
	if (ends_with(payload, SOLD_OUT_BODY))
		conversation->stage = STAGE_REFUSED;
}

/* For the segment that is next in the server's stream. */
static void follow_stream(struct player *player, struct conversation *conversation,
			  const struct segment *reply, struct span payload)
{
	struct segment_end *client = &conversation->client;
	bool has_fin = reply->flags & SEGMENT_FIN;

	client->acknowledgment += payload.length + has_fin;
	conversation->server_has_closed |= has_fin;
	if (payload.length > 0)
		read_refusal(conversation, payload);
	if (has_fin && conversation->stage == STAGE_READING)
		errx(1, "a client expected the refusal, and got another body");

	if (reply->flags & SEGMENT_RST || (has_fin && conversation->stage == STAGE_ASKED)) {
		end_conversation(player, conversation, conversation->stage >= STAGE_REFUSED);
	} else if (conversation->stage == STAGE_REFUSED) {
		if (conversation->server_has_closed || !conversation->server_will_close) {
			send_segment(player, &player->segments.fin, client);
			conversation->stage = STAGE_CLOSING;
		}
	} else if (conversation->stage == STAGE_CLOSING) {
		if (has_fin)
			send_segment(player, &player->segments.ack, client);
		if (conversation->server_has_closed &&
		    ntohl(reply->acknowledgment) == client->sequence)
			end_conversation(player, conversation, true);
	}
}

static void take_segment(struct player *player, const struct segment *reply, struct span payload)
{
	uint32_t slot = (ntohl(reply->acknowledgment) >> SEQUENCE_SLOT_SHIFT) % SLOTS;
	struct conversation *conversation = &conversations[slot];
	struct segment_end *client = &conversation->client;

	if (conversation->stage == STAGE_OVER || !segment_is_for(reply, client)) {
		/* As any host would, so that the server stops repeating itself. */
		struct segment_end stranger = segment_answerer(reply, payload);

		if (segment_sequence_span(reply->flags, payload) > 0)
			send_segment(player, &player->segments.reset, &stranger);
	} else if (conversation->stage != STAGE_CONNECTING) {
		if (ntohl(reply->sequence) == client->acknowledgment)
			follow_stream(player, conversation, reply, payload);
	} else if (reply->flags == (SEGMENT_SYN | SEGMENT_ACK) &&
		   ntohl(reply->acknowledgment) == client->sequence) {
		client->acknowledgment = ntohl(reply->sequence) + 1;
		send_segment(player, &player->segments.ack, client);
		segment_fill_in(send_segment(player, &player->segments.request, client),
				REQUEST_OFFSET(ITEM), crowd_sold_out_item(player->crowd));
		conversation->stage = STAGE_ASKED;
	}
}

static void take_frame(struct player *player)
{
	static const uint8_t own_mac[] = {ROUTER_MAC};
	uint32_t length;
	const void *frame = veth_read(player->link, &length);
	const struct segment *reply = frame;
	struct span payload;

	if (arp_asks_for(frame, ROUTER_ADDRESS))
		arp_answer(veth_write(player->link, sizeof(struct arp_frame)), frame);
	if (reply->ether_type != htons(ETHERTYPE_IP) || reply->protocol != IPPROTO_TCP ||
	    memcmp(reply->destination_mac, own_mac, ETH_ALEN) != 0)
		return;
	if (!segment_is_sound(reply, length, &payload))
		errx(1, "the server sent a broken segment of %" PRIu32 " bytes", length);
	player->score.replies++;
	take_segment(player, reply, payload);
}

static void give_up_stalled(struct player *player)
{
	for (; player->oldest < player->score.started; player->oldest++) {
		struct conversation *conversation = &conversations[player->oldest % SLOTS];

		if (conversation->stage == STAGE_OVER)
			continue;
		if (player->now_ns - conversation->start_ns < GIVE_UP_NS &&
		    player->score.started - player->oldest < SLOTS - PLAY_BURST)
			return;
		end_conversation(player, conversation, false);
	}
}

static bool may_start_more(const struct player *player)
{
	return player->score.started < player->order->most_conversations &&
	       player->now_ns - player->start_ns < player->order->most_ns;
}

static bool is_one_due(const struct player *player)
{
	uint64_t per_second = player->order->per_second;

	if (per_second == 0)
		return player->open < MOST_OPEN;
	return player->score.started * NS_PER_S <= (player->now_ns - player->start_ns) * per_second;
}

/* Returns whether there was anything to do. */
static bool take_turn(struct player *player)
{
	unsigned arrived = veth_fetch(player->link, PLAY_BURST);
	unsigned started = 0;

	for (unsigned i = 0; i < arrived; i++)
		take_frame(player);
	give_up_stalled(player);
	for (; started < PLAY_BURST / 2 && may_start_more(player) && is_one_due(player); started++)
		start_conversation(player);
	if (arrived + started > 0)
		veth_publish(player->link);
	return arrived + started > 0;
}

struct score lossy_play(struct veth *link, struct crowd *crowd, const struct order *order)
{
	struct player player = {.link = link, .crowd = crowd, .order = order};
	uint64_t idle_ns = 0;

	client_segments_prepare(&player.segments);
	player.start_ns = player.now_ns = clock_now_ns();
	while (may_start_more(&player) || player.open > 0) {
		uint64_t turn_start_ns = player.now_ns;
		bool was_idle = !take_turn(&player);

		/* A flood shares its CPU with honest clients. */
		if (was_idle && order->per_second > 0)
			nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
		player.now_ns = clock_now_ns();
		/* An idle turn that took longer was interrupted by frames arriving. */
		if (was_idle &&
		    (order->per_second > 0 || player.now_ns - turn_start_ns < IDLE_TURN_NS))
			idle_ns += player.now_ns - turn_start_ns;
	}
	player.score.was_the_limit = idle_ns < (player.now_ns - player.start_ns) / 20;
	return player.score;
}
