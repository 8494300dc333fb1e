/* TCP as a sender: windows, loss recovery and path MTU, seen in a download. */
#include "unit/engine/story.h"

#define BODY_BYTES 32000
#define ROUND_TRIP_NS (40 * MS)
#define MOST_SEGMENTS 128

struct flight {
	const struct packet *segments[MOST_SEGMENTS];
	unsigned count;
	size_t bytes;
};

static struct flight take_flight(struct peer *peer)
{
	struct flight flight = {0};

	for (const struct packet *segment; (segment = peer_take_content(peer));) {
		assert_true(flight.count < MOST_SEGMENTS);
		flight.segments[flight.count++] = segment;
		flight.bytes += segment->payload.length;
	}
	return flight;
}

static uint32_t end_of(const struct packet *segment)
{
	return segment->tcp.sequence + segment->payload.length;
}

/* The whole reply waits behind a closed window, so that it leaves in full segments. */
static struct peer client_with_reply_waiting(struct peer client, size_t body_bytes)
{
	client.window = 0;
	client = download_to(client, body_bytes).client;
	assert_null(peer_take_content(&client));
	return client;
}

/* Opens the window, and returns what has arrived one round trip later. */
static struct flight first_flight(struct peer *client)
{
	client->window = UINT16_MAX;
	peer_signal(client, ACK);
	scene_wait(ROUND_TRIP_NS);
	return take_flight(client);
}

static struct peer client_without_sack(void)
{
	struct peer client = new_client();

	client.header.tcp.sack_permitted = false;
	return client;
}

/* Takes pairs of indexes into the flight: the first and last segment of each block. */
static void send_sacks(struct peer *client, const struct flight *flight, unsigned count,
		       const unsigned blocks[][2])
{
	struct packet ack = peer_segment(client, ACK, SPAN(""));

	ack.tcp.sack_count = count;
	for (unsigned i = 0; i < count; i++)
		ack.tcp.sacks[i] =
			(struct sequence_range){flight->segments[blocks[i][0]]->tcp.sequence,
						end_of(flight->segments[blocks[i][1]])};
	scene_send(&ack);
}

static void receive_segments(struct peer *client, const struct flight *flight, unsigned first,
			     unsigned last)
{
	for (unsigned i = first; i <= last; i++)
		peer_receive(client, flight->segments[i]);
}

static void assert_is_repeat(const struct packet *segment, const struct packet *original)
{
	CHECK(segment, "nothing was sent again");
	assert_int_equal(segment->tcp.sequence, original->tcp.sequence);
	assert_true(span_equal(segment->payload, original->payload));
}

static void assert_rest_arrives(struct peer *client)
{
	const char *rest = peer_read(client);

	assert_true(strlen(rest) > 0);
	assert_string_equal(rest, filler(BODY_BYTES) + BODY_BYTES - strlen(rest));
}

static void no_segment_exceeds_the_clients_mss(void **state)
{
	static const uint16_t sizes[] = {536, 1000, 1220, 1379, 1440, 1460, 9000};

	(void)state;
	BEGIN();
	for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++) {
		struct exchange exchange = {.client = new_client()};

		exchange.client.header.tcp.mss = sizes[i]; /* the peer checks each length */
		exchange = download_to(exchange.client, 9000);
		assert_string_equal(body_of(peer_read(&exchange.client)), filler(9000));
		peer_signal(&exchange.server, RST);
	}
}

static void a_full_request_that_our_fields_enlarge_still_fits_the_servers_mss(void **state)
{
	static const uint16_t sizes[] = {0, 536, 1220, 1440};
	size_t padding = full_mss() - strlen(ADMITTED "A: \r\n");

	(void)state;
	BEGIN();
	for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++) {
		client_asking(text("GET /buy/1 HTTP/1.1\r\nHost: shop\r\nA: %s\r\n\r\n",
				   filler(padding)));
		struct peer server = peer_server(telling->first_sequence);

		server.header.tcp.mss = sizes[i];
		peer_accept(&server);
		const char *request = peer_read(&server);
		assert_true(strlen(request) > full_mss());
		assert_contains(request, filler(padding));
	}
}

static void a_client_that_withholds_acks_gets_only_the_initial_window(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = download_to(new_client(), BODY_BYTES).client;
	struct flight flight = take_flight(&client);

	assert_in_range(flight.bytes, 9 * full_mss(), 10 * full_mss());
	for (int i = 0; i < 50; i++) /* nor do empty ACKs buy more */
		peer_signal(&client, ACK);
	assert_null(peer_take_content(&client));
}

static void slow_start_doubles_the_flight_however_acks_are_split(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = download_to(new_client(), 60000).client;
	struct flight flight = take_flight(&client);

	assert_int_equal(flight.count, 10);
	for (size_t i = 0; i < flight.bytes; i += 20) {
		client.expected += MIN(20, flight.bytes - i);
		peer_signal(&client, ACK);
	}
	assert_in_range(take_flight(&client).count, 18, 20);
}

static void an_ack_for_what_was_never_sent_is_not_believed(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_with_reply_waiting(new_client(), BODY_BYTES);
	struct flight flight = first_flight(&client);

	client.expected = end_of(flight.segments[9]) + 1;
	peer_signal(&client, ACK);
	assert_null(peer_take_content(&client));
	assert_int_equal(drops(OUT_OF_WINDOW), 1);
}

static void the_clients_window_is_read_with_its_scale(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = new_client();

	client.header.tcp.scale = 9;
	client = client_with_reply_waiting(client, BODY_BYTES);
	client.window = 6;
	peer_signal(&client, ACK);
	assert_in_range(take_flight(&client).bytes, 2 * full_mss(), 6 << 9);
}

static void sack_repairs_two_holes_and_resends_nothing_else(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_with_reply_waiting(new_client(), BODY_BYTES);
	struct flight flight = first_flight(&client);

	send_sacks(&client, &flight, 2, (const unsigned[][2]){{5, 9}, {1, 3}});
	assert_is_repeat(peer_take_content(&client), flight.segments[0]);
	assert_is_repeat(peer_take_content(&client), flight.segments[4]);
	receive_segments(&client, &flight, 0, 9);
	assert_rest_arrives(&client);
	assert_int_equal(events(RETRANSMISSIONS), 2);
	assert_int_equal(events(RETRANSMISSION_TIMEOUTS), 0);
}

static void a_lost_retransmission_is_repeated_before_any_timeout(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_with_reply_waiting(new_client(), BODY_BYTES);
	struct flight flight = first_flight(&client);

	send_sacks(&client, &flight, 1, (const unsigned[][2]){{1, 9}});
	assert_is_repeat(peer_take_content(&client), flight.segments[0]); /* and lost again */
	struct flight later = take_flight(&client);
	assert_true(later.count >= 2);

	flight.segments[10] = later.segments[later.count - 1];
	send_sacks(&client, &flight, 1, (const unsigned[][2]){{1, 10}});
	assert_is_repeat(peer_take_content(&client), flight.segments[0]);
	assert_int_equal(events(RETRANSMISSION_TIMEOUTS), 0);
}

static void a_loss_shrinks_the_flight_by_cubics_factor(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_with_reply_waiting(new_client(), BODY_BYTES);
	struct flight flight = first_flight(&client);

	send_sacks(&client, &flight, 1, (const unsigned[][2]){{1, 9}});
	assert_in_range(take_flight(&client).count, 6, 7);
}

static void slight_reordering_is_not_a_loss(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_with_reply_waiting(new_client(), BODY_BYTES);
	struct flight flight = first_flight(&client);

	send_sacks(&client, &flight, 1, (const unsigned[][2]){{1, 2}});
	receive_segments(&client, &flight, 0, 9);
	assert_rest_arrives(&client);
	assert_int_equal(events(RETRANSMISSIONS), 0);
}

static void sacks_outside_the_flight_are_ignored(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_with_reply_waiting(new_client(), BODY_BYTES);
	struct flight flight = first_flight(&client);
	struct packet ack = peer_segment(&client, ACK, SPAN(""));
	uint32_t start = client.expected, end = end_of(flight.segments[9]);

	ack.tcp.sack_count = 4;
	ack.tcp.sacks[0] = (struct sequence_range){end, start + 1};
	ack.tcp.sacks[1] = (struct sequence_range){end, end + 9000};
	ack.tcp.sacks[2] = (struct sequence_range){start - 9000, start};
	ack.tcp.sacks[3] = (struct sequence_range){start + 1, start + (1u << 31)};
	scene_send(&ack);
	assert_null(peer_take_content(&client));
}

static void what_a_client_sacked_and_then_dropped_is_sent_again(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_with_reply_waiting(new_client(), BODY_BYTES);
	struct flight flight = first_flight(&client);

	send_sacks(&client, &flight, 1, (const unsigned[][2]){{1, 9}});
	take_flight(&client); /* all lost */
	peer_receive(&client, peer_await(&client, 2 * SECONDS));
	peer_signal(&client, ACK);
	assert_is_repeat(peer_take_content(&client), flight.segments[1]);
}

static void without_sack_three_duplicate_acks_and_a_partial_ack_repair_two_holes(void **state)
{
	(void)state;
	BEGIN();
	struct peer client =
		client_with_reply_waiting(client_without_sack(), 10 * full_mss() - 100);
	struct flight flight = first_flight(&client);

	for (int i = 0; i < 3; i++) {
		assert_null(peer_take_content(&client));
		peer_signal(&client, ACK);
	}
	assert_is_repeat(peer_take_content(&client), flight.segments[0]);
	receive_segments(&client, &flight, 0, 4);
	peer_signal(&client, ACK);
	assert_is_repeat(peer_take_content(&client), flight.segments[5]);
	assert_int_equal(events(RETRANSMISSIONS), 2);
	assert_int_equal(events(RETRANSMISSION_TIMEOUTS), 0);
}

static void a_lost_tail_is_probed_for_before_any_timeout(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_with_reply_waiting(new_client(), 10 * full_mss() - 100);
	struct flight flight = first_flight(&client);

	receive_segments(&client, &flight, 0, 6);
	peer_signal(&client, ACK);
	const struct packet *probe = peer_await(&client, 3 * ROUND_TRIP_NS);
	assert_int_equal(end_of(probe), end_of(flight.segments[9]));
	assert_int_equal(events(TAIL_LOSS_PROBES), 1);

	send_sacks(&client, &flight, 1, (const unsigned[][2]){{9, 9}});
	assert_is_repeat(peer_await(&client, ROUND_TRIP_NS), flight.segments[7]);
	assert_is_repeat(peer_await(&client, ROUND_TRIP_NS), flight.segments[8]);
	assert_int_equal(events(RETRANSMISSION_TIMEOUTS), 0);
}

static void each_timeout_resends_one_segment_and_waits_twice_as_long(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_with_reply_waiting(client_without_sack(), BODY_BYTES);
	struct flight flight = first_flight(&client);

	receive_segments(&client, &flight, 0, 0);
	peer_signal(&client, ACK);
	take_flight(&client);
	for (uint64_t wait_ns = 200 * MS + ROUND_TRIP_NS; wait_ns < 10 * SECONDS; wait_ns *= 2) {
		assert_null(peer_await(&client, wait_ns - 5 * MS));
		assert_int_equal(peer_await(&client, 10 * MS)->tcp.sequence, client.expected);
		assert_null(peer_take_content(&client));
	}
	receive_segments(&client, &flight, 1, 9);
	peer_signal(&client, ACK);
	assert_rest_arrives(&client);
}

static void a_zero_window_is_probed_when_its_update_is_lost(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_with_reply_waiting(new_client(), BODY_BYTES);
	unsigned probes = 0;

	for (uint64_t limit_ns = scene_now() + 20 * SECONDS; scene_step(limit_ns);)
		for (const struct packet *probe; (probe = peer_take(&client));) {
			assert_true(probe->payload.length <= 1);
			probes +=
				probe->tcp.sequence + 1 - probe->payload.length == client.expected;
			peer_signal(&client, ACK);
		}
	assert_in_range(probes, 3, 10);
	client.window = UINT16_MAX;
	peer_signal(&client, ACK);
	assert_string_equal(body_of(peer_read(&client)), filler(BODY_BYTES));
}

static void a_client_that_does_not_read_stops_the_server_and_then_gets_everything(void **state)
{
	const size_t total = 3000000;

	(void)state;
	BEGIN();
	struct peer client = new_client();

	client.window = 0;
	struct exchange exchange = exchange_of(client, ADMITTED);
	peer_send(&exchange.server, text("HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n", total));
	struct span body = span_of(filler(total));
	size_t sent = peer_write(&exchange.server, body), received = 0;
	assert_true(sent < 150000);
	assert_true(gauge(BUFFERS) < 80);

	exchange.client.window = UINT16_MAX;
	peer_signal(&exchange.client, ACK);
	for (const char *part = body_of(peer_read(&exchange.client)); *part;
	     part = peer_read(&exchange.client)) {
		assert_memory_equal(part, body.data + received, strlen(part));
		received += strlen(part);
		sent += peer_write(&exchange.server,
				   (struct span){body.data + sent, MIN(total - sent, 300000)});
	}
	assert_int_equal(received, total);
}

static void report_too_big(const struct packet *segment, unsigned mtu)
{
	struct network_scratch scratch;
	struct packet error = network_too_big(segment, mtu, &scratch);

	scene_send(&error);
}

static void too_big_makes_the_owner_resend_smaller_at_once(void **state)
{
	size_t most_bytes = 1300 - (1500 - full_mss());

	(void)state;
	BEGIN();
	for (int i = 0; i < 8; i++) { /* so that some reports land on another lcore */
		struct exchange exchange = download_to(new_client(), BODY_BYTES);
		struct flight flight = take_flight(&exchange.client);

		exchange.client.header.tcp.mss = most_bytes;
		report_too_big(flight.segments[1], 1300);
		assert_string_equal(body_of(peer_read(&exchange.client)), filler(BODY_BYTES));
		peer_signal(&exchange.server, RST);
	}
	assert_int_equal(events(PATH_MTU_REDUCTIONS), 8);
}

static void too_big_is_also_heeded_towards_a_server(void **state)
{
	(void)state;
	BEGIN();
	client_asking(text(POST_HEAD("/buy/1", 5000) "\r\n%s", filler(5000)));
	struct peer server = accepted_server();
	struct flight flight = take_flight(&server);

	server.header.tcp.mss = 1300 - (1500 - full_mss());
	report_too_big(flight.segments[0], 1300);
	assert_string_equal(body_of(peer_read(&server)), filler(5000));
}

static void a_forged_or_absurd_too_big_does_little(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_with_reply_waiting(new_client(), BODY_BYTES);
	struct flight flight = first_flight(&client);
	struct packet never_sent = *flight.segments[0];

	never_sent.tcp.sequence += 1000000;
	report_too_big(&never_sent, 1300);
	report_too_big(flight.segments[0], 9000);
	assert_null(peer_take(&client));

	report_too_big(flight.segments[0], 68);
	assert_int_equal(peer_take_content(&client)->payload.length, telling->is_ipv6 ? 1220 : 536);
}

static void a_path_that_silently_drops_large_segments_is_found_out(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_with_reply_waiting(new_client(), BODY_BYTES);

	first_flight(&client);
	while (peer_await(&client, 10 * SECONDS)->payload.length > 1220)
		continue;
	assert_int_equal(gauge(CONNECTIONS), 1);
}

static void a_port_without_buffers_only_delays_a_reply(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = exchange_of(new_client(), ADMITTED);

	box_starve(scene.box, true);
	peer_send(&exchange.server, OK);
	box_starve(scene.box, false);
	assert_int_equal(status_of(peer_await(&exchange.client, 2 * SECONDS)->payload.data), 200);
}

/* A cookie cannot be chosen, so the client knocks until it is dealt one near the end. */
static void the_boxs_own_numbers_wrap_in_mid_download(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = new_client();

	while (peer_knock(&client)->tcp.sequence < UINT32_MAX - BODY_BYTES / 2)
		assert_true(++client.first - telling->first_sequence < 1 << 20);
	client = download_to(client, BODY_BYTES).client;
	take_flight(&client); /* all lost */
	scene_wait(2 * SECONDS);
	assert_string_equal(body_of(peer_read(&client)), filler(BODY_BYTES));
	assert_true(client.expected < client.box_first);
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(no_segment_exceeds_the_clients_mss),
		STORY(a_full_request_that_our_fields_enlarge_still_fits_the_servers_mss),
		STORY(a_client_that_withholds_acks_gets_only_the_initial_window),
		STORY(slow_start_doubles_the_flight_however_acks_are_split),
		STORY(an_ack_for_what_was_never_sent_is_not_believed),
		STORY(the_clients_window_is_read_with_its_scale),
		STORY(sack_repairs_two_holes_and_resends_nothing_else),
		STORY(a_lost_retransmission_is_repeated_before_any_timeout),
		STORY(a_loss_shrinks_the_flight_by_cubics_factor),
		STORY(slight_reordering_is_not_a_loss),
		STORY(sacks_outside_the_flight_are_ignored),
		STORY(what_a_client_sacked_and_then_dropped_is_sent_again),
		STORY(without_sack_three_duplicate_acks_and_a_partial_ack_repair_two_holes),
		STORY(a_lost_tail_is_probed_for_before_any_timeout),
		STORY(each_timeout_resends_one_segment_and_waits_twice_as_long),
		STORY(a_zero_window_is_probed_when_its_update_is_lost),
		STORY(a_client_that_does_not_read_stops_the_server_and_then_gets_everything),
		STORY(too_big_makes_the_owner_resend_smaller_at_once),
		STORY(too_big_is_also_heeded_towards_a_server),
		STORY(a_forged_or_absurd_too_big_does_little),
		STORY(a_path_that_silently_drops_large_segments_is_found_out),
		STORY(a_port_without_buffers_only_delays_a_reply),
		STORY(the_boxs_own_numbers_wrap_in_mid_download),
	};

	return TELL(stories);
}
