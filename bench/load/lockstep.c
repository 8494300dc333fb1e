#include "lockstep.h"

#include <err.h>
#include <inttypes.h>

#include "port/clock.h"
#include "signed_request.h"

/* Each has at most two frames on the outward ring, so that ring cannot overflow. */
#define MOST_OPEN (MEMIF_SLOTS / 2 - PLAY_BURST)
/* Each look at the ring's ends waits for the other core, so it must pay for many frames. */
#define POURED_AT_ONCE 128

enum awaited {
	AWAITS_ECHO,
	AWAITS_SYN_ACK,
	AWAITS_REFUSAL,
	AWAITS_LAST_ACK,
};

static const char *const awaited_names[] = {"its own frame", "a SYN-ACK", "the refusal",
					    "the ACK of its FIN"};

struct conversation {
	struct segment_end client;
	enum awaited awaited;
};

struct player {
	struct client_segments segments;
	struct memif *link;
	struct crowd *crowd;
	enum script script;
	uint64_t unstarted;
	struct score score;

	/* One queue answers in the order it was asked, so each reply belongs to the oldest. */
	struct conversation waiting[MEMIF_SLOTS];
	unsigned oldest;
	unsigned open;
};

static inline struct segment *send_segment(struct player *player,
					   const struct segment_template *template,
					   struct segment_end *client)
{
	struct segment *segment = memif_write(player->link, template->length);

	segment_write(segment, template, client);
	player->score.packets++;
	return segment;
}

static inline void await(struct player *player, const struct segment_end *client,
			 enum awaited awaited)
{
	player->waiting[(player->oldest + player->open++) % MEMIF_SLOTS] =
		(struct conversation){*client, awaited};
}

static inline void start_conversation(struct player *player)
{
	struct crowd *crowd = player->crowd;
	struct segment_end client = client_from(
		player->script == SCRIPT_IGNORED ? &crowd->blacklisted : &crowd->clients,
		crowd_roll(crowd) >> 32);

	player->unstarted--;
	player->score.started++;
	if (player->script == SCRIPT_ECHO) {
		send_segment(player, &player->segments.ack, &client);
		await(player, &client, AWAITS_ECHO);
		return;
	}
	send_segment(player, &player->segments.syn, &client);
	if (player->script != SCRIPT_IGNORED)
		await(player, &client, AWAITS_SYN_ACK);
}

static bool is_refusal(enum script script, struct span payload)
{
	if (script == SCRIPT_SOLD_OUT)
		return starts_with(payload, SOLD_OUT_STATUS) && ends_with(payload, SOLD_OUT_BODY);
	if (script == SCRIPT_BUSY)
		return ends_with(payload, SPAN("{\"error\":\"busy\"}"));
	return starts_with(payload, SPAN("HTTP/1.1 429 ")) &&
	       ends_with(payload, SPAN("{\"error\":\"rate_limited\"}"));
}

static bool is_awaited(const struct player *player, const struct conversation *conversation,
		       const struct segment *reply, uint32_t length, struct span *payload)
{
	const struct segment_end *client = &conversation->client;
	uint8_t flags = reply->flags & ~SEGMENT_PSH;

	if (conversation->awaited == AWAITS_ECHO)
		return length == ETH_ZLEN && reply->source == client->address &&
		       reply->source_port == client->port &&
		       ntohl(reply->sequence) == client->sequence;
	if (!segment_is_sound(reply, length, payload) || !segment_is_for(reply, client) ||
	    ntohl(reply->acknowledgment) != client->sequence)
		return false;
	if (conversation->awaited == AWAITS_SYN_ACK)
		return flags == (SEGMENT_SYN | SEGMENT_ACK) && payload->length == 0;
	if (ntohl(reply->sequence) != client->acknowledgment)
		return false;
	if (conversation->awaited == AWAITS_REFUSAL)
		return flags == (SEGMENT_FIN | SEGMENT_ACK) && is_refusal(player->script, *payload);
	return flags == SEGMENT_ACK && payload->length == 0;
}

static void carry_on(struct player *player, struct conversation *conversation,
		     const struct segment *reply, struct span payload)
{
	struct segment_end *client = &conversation->client;

	if (conversation->awaited == AWAITS_SYN_ACK && player->script != SCRIPT_SYN) {
		uint32_t item = player->script == SCRIPT_SOLD_OUT
					? crowd_sold_out_item(player->crowd)
				: player->script == SCRIPT_BUSY ? crowd_item_on_sale(player->crowd)
								: CROWD_LIMITED_ITEM;

		client->acknowledgment = ntohl(reply->sequence) + 1;
		send_segment(player, &player->segments.ack, client);
		segment_fill_in(send_segment(player, &player->segments.request, client),
				REQUEST_OFFSET(ITEM), item);
		await(player, client, AWAITS_REFUSAL);
	} else if (conversation->awaited == AWAITS_REFUSAL) {
		client->acknowledgment += payload.length + 1;
		send_segment(player, &player->segments.fin, client);
		await(player, client, AWAITS_LAST_ACK);
	}
}

static void take_reply(struct player *player)
{
	uint32_t length;
	const struct segment *reply = memif_read(player->link, &length);
	struct span payload = SPAN("");

	/* The gateway announces itself, and looks after its backend meanwhile. */
	if (UNLIKELY(reply->ether_type != htons(ETHERTYPE_IP) ||
		     reply->destination == htonl(BACKEND_ADDRESS)))
		return;
	if (UNLIKELY(player->open == 0))
		errx(1, "a frame of %" PRIu32 " bytes came when none was due", length);
	struct conversation conversation = player->waiting[player->oldest++ % MEMIF_SLOTS];

	player->open--;
	if (UNLIKELY(!is_awaited(player, &conversation, reply, length, &payload)))
		errx(1,
		     "reply %" PRIu64
		     " is wrong: the client expected %s, and got flags 0x%02x with \"%.*s\"",
		     player->score.replies + 1, awaited_names[conversation.awaited], reply->flags,
		     STATUS_OF(payload));
	player->score.replies++;
	carry_on(player, &conversation, reply, payload);
}

/*
 * Conversations are opened among the replies, two at most for each. Opened all at once they would
 * march in step, and give the server bursts of one kind, which are cheaper than real ones.
 */
static bool converse(struct player *player)
{
	unsigned arrived = memif_fetch(player->link, PLAY_BURST);

	for (unsigned i = 0; i < arrived; i++) {
		take_reply(player);
		for (int j = 0; j < 2 && player->open < MOST_OPEN && player->unstarted > 0; j++)
			start_conversation(player);
	}
	return arrived > 0;
}

static bool pour(struct player *player)
{
	while (memif_fetch(player->link, 1))
		take_reply(player);
	if (memif_backlog(player->link) > MEMIF_SLOTS - MEMIF_WRITE_AHEAD - POURED_AT_ONCE ||
	    player->unstarted == 0)
		return false;
	for (unsigned i = 0; i < POURED_AT_ONCE && player->unstarted > 0; i++)
		start_conversation(player);
	return true;
}

struct score lockstep_play(struct memif *link, struct crowd *crowd, enum script script,
			   const struct order *order)
{
	struct player player = {.link = link,
				.crowd = crowd,
				.script = script,
				.unstarted = order->most_conversations};

	client_segments_prepare(&player.segments);
	if (script == SCRIPT_BUSY) {
		segment_prepare(&player.segments.request, SEGMENT_ACK | SEGMENT_PSH,
				SPAN(SIGNED_REQUEST));
		segment_leave_blank(&player.segments.request, REQUEST_OFFSET(ITEM));
	}
	memif_discard(link);
	uint64_t start_ns = clock_now_ns();
	uint64_t progress_ns = start_ns;
	struct memif_top_ups top_ups = {0};

	start_conversation(&player);
	memif_publish(link);
	while (player.unstarted > 0 || player.open > 0 || memif_backlog(link) > 0) {
		uint64_t now_ns = clock_now_ns();

		if (now_ns - start_ns > order->most_ns)
			player.unstarted = 0;
		if (script == SCRIPT_IGNORED ? pour(&player) : converse(&player)) {
			memif_count_top_up(link, &top_ups);
			memif_publish(link);
			progress_ns = now_ns;
		} else if (now_ns - progress_ns > PLAY_PATIENCE_NS) {
			errx(1, "the server fell silent after %" PRIu64 " replies",
			     player.score.replies);
		}
	}
	player.score.conversations = player.score.started;
	player.score.elapsed_ns = clock_now_ns() - start_ns;
	player.score.was_the_limit = memif_starved_server(&top_ups);
	return player.score;
}
