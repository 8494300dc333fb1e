/* TCP as a receiver: reassembly, the window it offers, and segments that do not belong. */
#include "harness/dice.h"
#include "unit/engine/story.h"

#define PIECE_BYTES 100

/* The server has the head of a POST whose body is still to come. */
static struct exchange upload_from(struct peer client, size_t body_bytes)
{
	struct exchange exchange = exchange_of(
		client, text("POST /buy/1 HTTP/1.1\r\nHost: shop\r\nContent-Length: %zu\r\n\r\n",
			     body_bytes));

	scene_wait(50 * MS);
	assert_null(peer_take_content(&exchange.client));
	return exchange;
}

/* Sends part of what follows the client's next number, which stays where it is. */
static void send_part(struct peer client, const char *body, size_t offset, size_t length,
		      uint8_t flags)
{
	client.next += offset;
	struct packet packet = peer_segment(&client, flags, (struct span){body + offset, length});
	scene_send(&packet);
}

static void send_piece(const struct peer *client, const char *body, size_t piece)
{
	send_part(*client, body, piece * PIECE_BYTES, PIECE_BYTES, ACK);
}

static void assert_sack(const struct packet *ack, unsigned index, size_t first_piece, size_t pieces)
{
	assert_true(index < ack->tcp.sack_count);
	assert_int_equal(ack->tcp.sacks[index].start - ack->tcp.ack, first_piece * PIECE_BYTES);
	assert_int_equal(ack->tcp.sacks[index].end - ack->tcp.sacks[index].start,
			 pieces * PIECE_BYTES);
}

static void early_segments_are_sacked_latest_first_and_held_back(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = upload_from(new_client(), 5 * PIECE_BYTES);
	const char *body = filler(5 * PIECE_BYTES);

	send_piece(&exchange.client, body, 4);
	assert_sack(expect(&exchange.client, ACK), 0, 4, 1);
	send_piece(&exchange.client, body, 1);
	const struct packet *ack = expect(&exchange.client, ACK);
	assert_sack(ack, 0, 1, 1);
	assert_sack(ack, 1, 4, 1);
	send_piece(&exchange.client, body, 3);
	assert_sack(expect(&exchange.client, ACK), 0, 3, 2);
	assert_string_equal(peer_read(&exchange.server), "");

	send_piece(&exchange.client, body, 0);
	assert_int_equal(expect(&exchange.client, ACK)->tcp.ack - exchange.client.next,
			 2 * PIECE_BYTES);
	send_piece(&exchange.client, body, 2);
	assert_string_equal(peer_read(&exchange.server), body);
}

static void a_client_without_sack_gets_plain_duplicate_acks(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = new_client();

	client.header.tcp.sack_permitted = false;
	client = upload_from(client, 5 * PIECE_BYTES).client;
	for (size_t piece = 1; piece < 5; piece++) {
		send_piece(&client, filler(5 * PIECE_BYTES), piece);
		const struct packet *ack = expect(&client, ACK);
		assert_int_equal(ack->tcp.ack, client.next);
		assert_int_equal(ack->tcp.window,
				 (client.box_edge - client.next) >> client.box_scale);
		assert_int_equal(ack->tcp.sack_count, 0);
	}
}

static void overlapping_segments_in_any_order_give_the_body_once(void **state)
{
	const size_t total = 12000;
	struct dice dice = {1};

	(void)state;
	BEGIN();
	for (int round = 0; round < 20; round++) {
		struct exchange exchange = upload_from(new_client(), total);
		const char *body = filler(total);

		for (int i = 0; i < 60; i++) {
			size_t offset = dice_between(&dice, 0, total - 1);

			send_part(exchange.client, body, offset,
				  dice_between(&dice, 1, MIN(total - offset, 400)), ACK);
		}
		for (size_t piece = total / PIECE_BYTES; piece-- > 0;)
			send_piece(&exchange.client, body, piece);
		assert_string_equal(peer_read(&exchange.server), body);
		scene_forget();
	}
}

static void more_holes_than_can_be_tracked_cost_only_retransmissions(void **state)
{
	const size_t total = 2000;

	(void)state;
	BEGIN();
	struct exchange exchange = upload_from(new_client(), total);
	const char *body = filler(total);

	for (size_t offset = 1; offset < total; offset += 2)
		send_part(exchange.client, body, offset, 1, ACK);
	assert_true(gauge(BUFFERS) <= 3);
	scene_forget();
	peer_send(&exchange.client, body);
	assert_string_equal(peer_read(&exchange.server), body);
}

static void a_fin_that_overtakes_data_waits_for_it(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = upload_from(new_client(), 4);

	send_part(exchange.client, "body", 2, 2, FIN | ACK);
	assert_int_equal(expect(&exchange.client, ACK)->tcp.ack, exchange.client.next);
	send_part(exchange.client, "body", 0, 2, ACK);
	assert_int_equal(expect(&exchange.client, ACK)->tcp.ack - exchange.client.next, 4 + 1);
	assert_string_equal(peer_read(&exchange.server), "body");
}

static void a_retransmission_is_acknowledged_and_not_read_again(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = finished_exchange();
	struct peer before = exchange.client;

	before.next = before.first + 1;
	before.expected = before.box_first + 1;
	peer_send(&before, ADMITTED);
	assert_int_equal(expect(&exchange.client, ACK)->tcp.ack, exchange.client.next);
	assert_int_equal(requests(ADMITTED), 1);
}

static void a_server_that_does_not_read_closes_the_clients_window_until_it_does(void **state)
{
	const size_t total = 700000;

	(void)state;
	BEGIN();
	struct exchange exchange = upload_from(new_client(), total);
	struct span body = span_of(filler(total));

	exchange.server.window = 0;
	peer_signal(&exchange.server, ACK);
	size_t sent = peer_write(&exchange.client, body), received = 0;
	assert_true(sent < 400000);

	/* A probe past the edge is answered, and its byte is not lost or doubled. */
	send_part(exchange.client, body.data + sent, 0, 1, ACK);
	assert_int_equal(expect(&exchange.client, ACK)->tcp.window, 0);

	exchange.server.window = UINT16_MAX;
	peer_signal(&exchange.server, ACK);
	for (const char *part; *(part = peer_read(&exchange.server));) {
		assert_memory_equal(part, body.data + received, strlen(part));
		received += strlen(part);
		sent += peer_write(&exchange.client, span_after(body, sent));
	}
	assert_int_equal(received, total);
}

static void data_far_outside_the_window_is_dropped(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = upload_from(new_client(), 4);
	struct peer forger = exchange.client;

	forger.next += 1 << 30;
	peer_send(&forger, "evil");
	assert_int_equal(gauge(BUFFERS), 0);
	peer_send(&exchange.client, "body");
	assert_string_equal(peer_read(&exchange.server), "body");
}

/* RFC 5961 section 5. */
static void data_in_the_window_with_a_wild_ack_is_not_injected(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = upload_from(new_client(), 4);
	struct peer ahead = exchange.client, behind = exchange.client;

	ahead.expected += 1000;
	behind.expected -= 1 << 30;
	peer_send(&ahead, "evil");
	peer_send(&behind, "evil");
	peer_send(&exchange.client, "body");
	assert_string_equal(peer_read(&exchange.server), "body");
}

/* RFC 5961 section 3. */
static void only_a_reset_at_the_exact_number_ends_a_connection(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = finished_exchange().client;

	send_part(client, filler(1 << 21), 1 << 21, 0, RST);
	assert_null(peer_take(&client));
	send_part(client, filler(1), 1, 0, RST);
	assert_int_equal(expect(&client, ACK)->tcp.ack, client.next);
	assert_int_equal(gauge(CONNECTIONS), 1);

	peer_signal(&client, RST);
	assert_null(peer_take(&client));
	assert_int_equal(gauge(CONNECTIONS), 0);
}

static void challenges_are_rationed(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = finished_exchange().client;

	for (int i = 0; i < 100; i++)
		send_part(client, filler(1), 1, 0, RST);
	expect(&client, ACK);
	assert_null(peer_take(&client));
}

/* RFC 5961 section 4. */
static void a_forged_syn_does_not_disturb_a_connection(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = exchange_of(new_client(), ADMITTED);

	send_part(exchange.client, "", 0, 0, SYN);
	send_part(exchange.client, "", 0, 0, SYN | ACK);
	send_part(exchange.server, "", 0, 0, SYN);
	scene_forget();
	peer_send(&exchange.server, OK);
	assert_status(&exchange.client, 200);
}

static void a_keep_alive_probe_on_an_idle_connection_is_answered(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = finished_exchange().client, prober = client;

	scene_wait(45 * SECONDS);
	prober.next--;
	peer_signal(&prober, ACK);
	assert_int_equal(expect(&client, ACK)->tcp.ack, client.next);
}

static void a_lost_syn_and_a_lost_handshake_ack_are_repaired(void **state)
{
	(void)state;
	BEGIN();
	client_asking(ADMITTED);
	struct peer server = peer_server(telling->first_sequence);

	assert_int_equal(peer_await(&server, 1 * SECONDS)->tcp.sequence, server.box_first);
	struct packet syn_ack = peer_segment(&server, SYN | ACK, SPAN(""));
	scene_send(&syn_ack);
	scene_forget();
	scene_send(&syn_ack);
	assert_int_equal(expect(&server, ACK)->tcp.ack, server.next);
	assert_memory_equal(peer_await(&server, 2 * SECONDS)->payload.data, "GET /buy/1 ", 11);
}

static void a_servers_leftover_connection_on_the_same_ports_is_cleared(void **state)
{
	(void)state;
	BEGIN();
	client_asking(ADMITTED);
	struct peer server = peer_server(telling->first_sequence), leftover = server;

	leftover.expected += 5000;
	peer_signal(&leftover, ACK);
	assert_int_equal(expect(&server, RST)->tcp.sequence, leftover.expected);
	assert_int_equal(peer_await(&server, 1 * SECONDS)->tcp.flags, SYN);
	peer_accept(&server);
	assert_memory_equal(peer_read(&server), "GET /buy/1 ", 11);
}

static void the_middle_of_a_download_is_gathered_for_a_moment_and_no_longer(void **state)
{
	(void)state;
	BEGIN();

	struct exchange exchange = exchange_of(connected_client(), ADMITTED);
	struct span segments = {filler(10 * full_mss()), 10 * full_mss()};

	peer_send(&exchange.server, "HTTP/1.1 200 OK\r\nContent-Length: 9000000\r\n\r\n");
	for (int round = 0; round < 12; round++) {
		assert_int_equal(peer_write(&exchange.server, segments), segments.length);
		scene_wait(1 * MS);
		peer_read(&exchange.client);
		peer_read(&exchange.server);
	}

	assert_int_equal(peer_write(&exchange.server, segments), segments.length);
	assert_box_is_silent();
	scene_wait(MS / 4);
	assert_int_equal(expect(&exchange.server, ACK)->tcp.ack, exchange.server.next);
	assert_null(peer_take(&exchange.server));
	assert_int_equal(strlen(peer_read(&exchange.client)), segments.length);

	/* A short segment is the end of what the server has for now. */
	segments.length = full_mss() + 1;
	peer_write(&exchange.server, segments);
	assert_int_equal(strlen(peer_read(&exchange.client)), segments.length);
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(early_segments_are_sacked_latest_first_and_held_back),
		STORY(a_client_without_sack_gets_plain_duplicate_acks),
		STORY(overlapping_segments_in_any_order_give_the_body_once),
		STORY(more_holes_than_can_be_tracked_cost_only_retransmissions),
		STORY(a_fin_that_overtakes_data_waits_for_it),
		STORY(a_retransmission_is_acknowledged_and_not_read_again),
		STORY(a_server_that_does_not_read_closes_the_clients_window_until_it_does),
		STORY(data_far_outside_the_window_is_dropped),
		STORY(data_in_the_window_with_a_wild_ack_is_not_injected),
		STORY(only_a_reset_at_the_exact_number_ends_a_connection),
		STORY(challenges_are_rationed),
		STORY(a_forged_syn_does_not_disturb_a_connection),
		STORY(a_keep_alive_probe_on_an_idle_connection_is_answered),
		STORY(the_middle_of_a_download_is_gathered_for_a_moment_and_no_longer),
		STORY(a_lost_syn_and_a_lost_handshake_ack_are_repaired),
		STORY(a_servers_leftover_connection_on_the_same_ports_is_cleared),
	};

	return TELL(stories);
}
