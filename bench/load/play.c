#include "play.h"

#include <err.h>
#include <inttypes.h>
#include <net/ethernet.h>
#include <stdio.h>

#include "port/clock.h"
#include "segment.h"

#define BURST 32
/* Each has at most two frames on the outward ring, so that ring cannot overflow. */
#define MOST_OPEN (MEMIF_SLOTS / 2 - BURST)
#define PATIENCE_NS (10 * NS_PER_S)

/* Clients are the even addresses from here on, and the blacklisted are the odd ones. */
#define FIRST_ADDRESS 0x64400000 /* 100.64.0.0 */
#define FIRST_PORT 1024
#define PORTS (65536 - FIRST_PORT)

#define REQUEST_BYTES SEGMENT_MAX_TAIL_BYTES

/* What Linux offers: MSS 1460, SACK, timestamps and a window scale of 7. */
#define SYN_OPTIONS "\x02\x04\x05\xb4\x04\x02\x08\x0a\x00\x01\x02\x03\0\0\0\0\x01\x03\x03\x07"

#define REQUEST                                                                     \
	"GET /buy?sku=%.4s HTTP/1.1\r\n"                                            \
	"Host: shop.example\r\n"                                                    \
	"Connection: keep-alive\r\n"                                                \
	"User-Agent: Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 " \
	"(KHTML, like Gecko) Chrome/120.0.0.0 Safari/537.36\r\n"                    \
	"Accept: application/json, text/plain, */*\r\n"                             \
	"Referer: https://shop.example/sale\r\n"                                    \
	"Accept-Encoding: gzip, deflate, br\r\n"                                    \
	"Accept-Language: en-US,en;q=0.9\r\n"                                       \
	"Cookie: uid=8412907; session=5f0c1d9a7be24386d1c07e\r\n"                   \
	"\r\n"

_Static_assert(sizeof(REQUEST) - 1 == REQUEST_BYTES, "an item is as long as its placeholder");

enum awaited {
	AWAITS_ECHO,
	AWAITS_SYN_ACK,
	AWAITS_REFUSAL,
	AWAITS_LAST_ACK,
	AWAITS_ADMISSION,
};

static const char *const awaited_names[] = {"its own frame", "a SYN-ACK", "the refusal",
					    "the ACK of its FIN", "the ACK of its request"};

struct conversation {
	struct segment_client client;
	enum awaited awaited;
};

struct player {
	struct memif *link;
	struct crowd *crowd;
	enum script script;
	struct span status_line;
	struct span body;
	struct segment_template syn, ack, request, fin, reset;
	uint64_t unstarted;
	struct score score;

	/* One queue answers in the order it was asked, so each reply belongs to the oldest. */
	struct conversation waiting[MEMIF_SLOTS];
	unsigned oldest;
	unsigned open;
};

/* Each pass visits every address once, in an order of its own, from a port of its own. */
static struct segment_client next_client(struct crowd *crowd, bool blacklisted)
{
	uint64_t number = crowd->conversations++;
	uint32_t pass = number >> crowd->address_bits;
	uint32_t mask = (1U << crowd->address_bits) - 1;
	uint32_t index = number;

	if (UNLIKELY(pass >= PORTS))
		errx(1, "every address has used every port: use more addresses");
	for (int round = 0; round < 3; round++) {
		index = ((index + pass) * 0x9e3779b1) & mask;
		index ^= index >> (crowd->address_bits / 2);
	}
	return (struct segment_client){
		.address = htonl(FIRST_ADDRESS + 2 * index + blacklisted),
		.port = htons(FIRST_PORT + pass),
		.sequence = (number * 0x9e3779b97f4a7c15) >> 32,
	};
}

static void send_segment(struct player *player, const struct segment_template *template,
			 const struct segment_client *client)
{
	segment_write(memif_write(player->link, template->length), template, client);
	player->score.packets++;
}

static void await(struct player *player, const struct segment_client *client, enum awaited awaited)
{
	player->waiting[(player->oldest + player->open++) % MEMIF_SLOTS] =
		(struct conversation){*client, awaited};
}

static void start_conversation(struct player *player)
{
	struct segment_client client = next_client(player->crowd, player->script == SCRIPT_IGNORED);

	player->unstarted--;
	player->score.conversations++;
	if (player->script == SCRIPT_ECHO) {
		send_segment(player, &player->ack, &client);
		await(player, &client, AWAITS_ECHO);
		return;
	}
	send_segment(player, &player->syn, &client);
	client.sequence++;
	if (player->script != SCRIPT_IGNORED)
		await(player, &client, AWAITS_SYN_ACK);
}

static bool is_refusal(const struct player *player, struct span payload)
{
	return payload.length >= player->status_line.length + player->body.length &&
	       span_equal((struct span){payload.data, player->status_line.length},
			  player->status_line) &&
	       span_equal(span_after(payload, payload.length - player->body.length), player->body);
}

static bool is_awaited(const struct player *player, const struct conversation *conversation,
		       const struct segment *reply, uint32_t length, struct span *payload)
{
	const struct segment_client *client = &conversation->client;
	uint8_t flags = reply->flags & ~SEGMENT_PSH;

	if (conversation->awaited == AWAITS_ECHO)
		return length == player->ack.length && reply->source == client->address &&
		       reply->source_port == client->port &&
		       ntohl(reply->sequence) == client->sequence;
	if (!segment_verify(reply, length, payload) || reply->destination != client->address ||
	    reply->destination_port != client->port ||
	    ntohl(reply->acknowledgment) != client->sequence)
		return false;
	if (conversation->awaited == AWAITS_SYN_ACK)
		return flags == (SEGMENT_SYN | SEGMENT_ACK) && payload->length == 0;
	if (ntohl(reply->sequence) != client->acknowledgment)
		return false;
	if (conversation->awaited == AWAITS_REFUSAL)
		return flags == (SEGMENT_FIN | SEGMENT_ACK) && is_refusal(player, *payload);
	return flags == SEGMENT_ACK &&
	       (payload->length == 0 || conversation->awaited == AWAITS_ADMISSION);
}

static void carry_on(struct player *player, struct conversation *conversation,
		     const struct segment *reply, struct span payload)
{
	struct segment_client *client = &conversation->client;

	if (conversation->awaited == AWAITS_SYN_ACK && player->script != SCRIPT_SYN) {
		client->acknowledgment = ntohl(reply->sequence) + 1;
		send_segment(player, &player->ack, client);
		send_segment(player, &player->request, client);
		client->sequence += REQUEST_BYTES;
		await(player, client,
		      player->script == SCRIPT_REFUSED ? AWAITS_REFUSAL : AWAITS_ADMISSION);
	} else if (conversation->awaited == AWAITS_REFUSAL) {
		client->acknowledgment += payload.length + 1;
		send_segment(player, &player->fin, client);
		client->sequence++;
		await(player, client, AWAITS_LAST_ACK);
	} else if (conversation->awaited == AWAITS_ADMISSION) {
		send_segment(player, &player->reset, client);
	}
}

static void take_reply(struct player *player)
{
	uint32_t length;
	const struct segment *reply = memif_read(player->link, &length);
	struct span payload = SPAN("");

	/* The gateway keeps asking for its backend's address. */
	if (UNLIKELY(reply->ether_type == htons(ETHERTYPE_ARP)))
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
		     (int)MIN(payload.length, sizeof("HTTP/1.1 200") - 1), payload.data);
	player->score.replies++;
	carry_on(player, &conversation, reply, payload);
}

/*
 * Conversations are opened among the replies, two at most for each. Opened all at once they would
 * march in step, and give the server bursts of one kind, which are cheaper than real ones.
 */
static bool converse(struct player *player)
{
	unsigned arrived = memif_arrived(player->link);

	arrived = MIN(arrived, BURST);
	for (unsigned i = 0; i < arrived; i++) {
		__builtin_prefetch(memif_peek(player->link, i));
		if (player->script == SCRIPT_REFUSED)
			__builtin_prefetch(memif_peek(player->link, i) + CACHE_LINE_BYTES);
	}
	for (unsigned i = 0; i < arrived; i++) {
		take_reply(player);
		for (int j = 0; j < 2 && player->open < MOST_OPEN && player->unstarted > 0; j++)
			start_conversation(player);
	}
	return arrived > 0;
}

static bool flood(struct player *player)
{
	while (memif_arrived(player->link) > 0)
		take_reply(player);
	if (memif_backlog(player->link) > MEMIF_SLOTS - BURST || player->unstarted == 0)
		return false;
	for (unsigned i = 0; i < BURST && player->unstarted > 0; i++)
		start_conversation(player);
	return true;
}

static void top_up(struct player *player, uint16_t newly_written)
{
	player->score.top_ups++;
	player->score.late_top_ups += memif_backlog(player->link) - newly_written < BURST;
	memif_publish(player->link);
}

static void prepare(struct player *player, const struct work *work)
{
	char request[REQUEST_BYTES + 1];

	snprintf(request, sizeof(request), REQUEST, work->item ? work->item : "0000");
	segment_prepare(&player->syn, SEGMENT_SYN, SPAN(SYN_OPTIONS));
	segment_prepare(&player->ack, SEGMENT_ACK, SPAN(""));
	segment_prepare(&player->request, SEGMENT_ACK | SEGMENT_PSH, span_of(request));
	segment_prepare(&player->fin, SEGMENT_ACK | SEGMENT_FIN, SPAN(""));
	segment_prepare(&player->reset, SEGMENT_RST, SPAN(""));
	player->script = work->script;
	if (work->script == SCRIPT_REFUSED) {
		player->status_line = span_of(work->status_line);
		player->body = span_of(work->body);
	}
}

struct score play(struct memif *link, struct crowd *crowd, const struct work *work,
		  uint64_t most_ns, uint64_t most_conversations)
{
	struct player player = {.link = link, .crowd = crowd, .unstarted = most_conversations};

	prepare(&player, work);
	uint64_t start_ns = clock_now_ns();
	uint64_t progress_ns = start_ns;

	start_conversation(&player);
	memif_publish(link);
	while (player.unstarted > 0 || player.open > 0 || memif_backlog(link) > 0) {
		uint16_t written = link->written;
		uint64_t now_ns = clock_now_ns();

		if (now_ns - start_ns > most_ns)
			player.unstarted = 0;
		if (work->script == SCRIPT_IGNORED ? flood(&player) : converse(&player)) {
			top_up(&player, link->written - written);
			progress_ns = now_ns;
		} else if (now_ns - progress_ns > PATIENCE_NS) {
			errx(1, "the server fell silent after %" PRIu64 " replies",
			     player.score.replies);
		}
	}
	player.score.elapsed_ns = clock_now_ns() - start_ns;
	return player.score;
}
