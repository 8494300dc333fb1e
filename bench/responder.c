/*
 * rushgate-responder INTERFACE: the least that can refuse a conversation over a veth. It checks
 * both checksums and a cookie, and finds the end of the head. It has no lists, routes or limits,
 * and remembers nothing, so it shows what the link costs alone. It runs until it is ended.
 */
#include <err.h>
#include <sys/random.h>

#include "load/play.h"
#include "load/veth.h"

#define REFUSAL                              \
	"HTTP/1.1 410 Gone\r\n"              \
	"Content-Type: application/json\r\n" \
	"Cache-Control: no-store\r\n"        \
	"Content-Length: 20\r\n"             \
	"Connection: close\r\n"              \
	"\r\n"                               \
	"{\"error\":\"sold_out\"}"

struct responder {
	struct segment_template syn_ack, refusal, ack;
	struct hash_key key;
	struct veth link;
};

static uint32_t cookie_for(const struct responder *responder, const struct segment_end *end)
{
	return hash_pair(&responder->key, (uint64_t)end->address << 32 | end->peer_address,
			 (uint32_t)end->port << 16 | end->peer_port);
}

/* What to answer, if anything. */
static const struct segment_template *choose(const struct responder *responder, uint8_t flags,
					     struct span payload, struct segment_end *end)
{
	uint32_t cookie = cookie_for(responder, end);

	if (flags == SEGMENT_SYN) {
		end->sequence = cookie;
		return &responder->syn_ack;
	}
	if (end->sequence == cookie + 1 && memmem(payload.data, payload.length, "\r\n\r\n", 4))
		return &responder->refusal;
	if (end->sequence == cookie + 1 + responder->refusal.sequence_span && flags & SEGMENT_FIN)
		return &responder->ack;
	return NULL;
}

static void respond(struct responder *responder)
{
	uint32_t length;
	const struct segment *segment = veth_read(&responder->link, &length);
	struct span payload;

	if (!segment_is_sound(segment, length, &payload))
		return;
	struct segment_end end = segment_answerer(segment, payload);
	const struct segment_template *template = choose(responder, segment->flags, payload, &end);

	if (!template)
		return;
	struct segment *answer = veth_write(&responder->link, template->length);

	segment_write(answer, template, &end);
	memcpy(answer->destination_mac, segment->source_mac, ETH_ALEN);
	memcpy(answer->source_mac, segment->destination_mac, ETH_ALEN);
}

int main(int argc, char **argv)
{
	static struct responder responder;
	uint8_t secret[HASH_SECRET_BYTES];

	if (argc != 2)
		errx(2, "usage: rushgate-responder INTERFACE");
	if (getrandom(secret, sizeof(secret), 0) != sizeof(secret))
		err(1, "cannot make a key");
	hash_key_init(&responder.key, hash_fastest_kind(), secret);
	segment_prepare(&responder.syn_ack, SEGMENT_SYN | SEGMENT_ACK, SEGMENT_SYN_ACK_OPTIONS);
	segment_prepare(&responder.refusal, SEGMENT_ACK | SEGMENT_PSH | SEGMENT_FIN, SPAN(REFUSAL));
	segment_prepare(&responder.ack, SEGMENT_ACK, SPAN(""));
	veth_open(&responder.link, argv[1], (const uint8_t[]){SERVER_MAC});
	puts("ready");
	fflush(stdout);
	for (;;) {
		unsigned arrived = veth_fetch(&responder.link, PLAY_BURST);

		for (unsigned i = 0; i < arrived; i++)
			respond(&responder);
		if (arrived > 0)
			veth_publish(&responder.link);
	}
}
