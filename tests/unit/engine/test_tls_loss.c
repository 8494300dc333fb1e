/* Orders over TLS on a seeded link that loses, repeats and reorders, from the ClientHello on. */
#include <openssl/err.h>

#include "harness/dice.h"
#include "unit/engine/secure.h"

#define SEEDS 12
#define LOSS_PERCENT 10
#define BODY_BYTES 40000
#define MOST_BYTES (2 * BODY_BYTES)
#define MOST_ROUNDS 5000

#define ORDER_HEAD POST_HEAD("/once/1", 40000) "Cookie: uid=ann\r\nConnection: close\r\n\r\n"
#define REPLY_HEAD "HTTP/1.1 200 OK\r\nContent-Length: 40000\r\n\r\n"

struct tape {
	char bytes[MOST_BYTES];
	size_t length;
};

static struct {
	struct dice dice;
	struct secure_client *client;
	struct peer server;
	bool has_ordered, has_server;
	size_t replied_bytes;
	struct tape wire, order, reply;
} run;

static void record(struct tape *tape, struct span more)
{
	assert_true(tape->length + more.length < MOST_BYTES);
	span_put(tape->bytes + tape->length, more);
	tape->length += more.length;
}

/* Pieces of what is not yet acknowledged, cut anew each time, and often not the first. */
static void send_pieces(void)
{
	struct peer *peer = &run.client->peer;
	uint32_t origin = peer->first + 1, acknowledged = peer->box_acknowledged - origin;
	uint32_t end = (uint32_t)MIN(run.wire.length, peer->box_edge - origin);

	for (unsigned i = 0; i < 4 && acknowledged < end; i++) {
		uint32_t start = acknowledged, length = dice_between(&run.dice, 1, peer->box_mss);

		if (dice_percent(&run.dice, 60))
			start = dice_between(&run.dice, start, MIN(start + 4000, end - 1));
		peer->next = origin + start;
		struct packet piece = peer_segment(
			peer, ACK, (struct span){run.wire.bytes + start, MIN(length, end - start)});
		if (!dice_percent(&run.dice, LOSS_PERCENT))
			scene_send(&piece);
	}
	peer->next = origin + end;
}

static void take_segments(void)
{
	struct peer *peer = &run.client->peer;

	for (const struct packet *segment; (segment = peer_take_content(peer));) {
		if (dice_percent(&run.dice, LOSS_PERCENT))
			continue;

		struct span bytes = peer_receive(peer, segment);
		assert_false(peer->got_reset);
		BIO_write(SSL_get_rbio(run.client->ssl), bytes.data, (int)bytes.length);
		if (!dice_percent(&run.dice, LOSS_PERCENT))
			peer_signal(peer, ACK);
	}
}

static void run_client(void)
{
	SSL *ssl = run.client->ssl;
	char bytes[4096];
	int length;

	while ((length = SSL_read(ssl, bytes, sizeof(bytes))) > 0)
		record(&run.reply, (struct span){bytes, (size_t)length});
	run.client->got_close_notify = SSL_get_error(ssl, length) == SSL_ERROR_ZERO_RETURN;
	assert_int_equal(ERR_peek_error(), 0);
	if (SSL_is_init_finished(ssl) && !run.has_ordered) {
		const char *order = text(ORDER_HEAD "%s", filler(BODY_BYTES));

		run.has_ordered = SSL_write(ssl, order, (int)strlen(order)) > 0;
	}
	record(&run.wire, secure_take_output(run.client));
}

static void run_server(void)
{
	if (peer_server_is_called()) {
		assert_false(run.has_server);
		run.server = accepted_server();
		run.has_server = true;
	}
	if (!run.has_server)
		return;
	record(&run.order, span_of(peer_read(&run.server)));
	if (run.order.length > 0 && strlen(body_of(run.order.bytes)) == BODY_BYTES) {
		struct span reply = span_of(text(REPLY_HEAD "%s", filler(BODY_BYTES)));

		run.replied_bytes += peer_write(&run.server, span_after(reply, run.replied_bytes));
	}
}

static void an_order_and_its_reply_pass_whole_and_once(void **state)
{
	(void)state;
	for (unsigned seed = 1; seed <= SEEDS; seed++) {
		BEGIN(.service_keys = tls_keys(1, ""));
		memset(&run, 0, sizeof(run));
		run.dice.state = seed;
		run.client = secure_begin(new_client(), seed % 2 ? TLS1_2_VERSION : TLS1_3_VERSION,
					  NULL);

		for (unsigned round = 0; !run.client->got_close_notify; round++) {
			assert_true(round < MOST_ROUNDS);
			send_pieces();
			scene_wait(20 * MS);
			run_server();
			take_segments();
			run_client();
		}
		assert_string_equal(body_of(run.order.bytes), filler(BODY_BYTES));
		assert_string_equal(body_of(run.reply.bytes), filler(BODY_BYTES));
		assert_int_equal(requests(ADMITTED), 1);
		assert_int_equal(events(TLS_HANDSHAKES_FULL), 1);
		scene_drain();
	}
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		SECURE_STORY(an_order_and_its_reply_pass_whole_and_once),
	};

	return TELL(stories);
}
