/* Every way for a connection to end, and the timeout of every state that could wait for ever. */
#include "unit/engine/story.h"

#define LAST_REQUEST "GET /buy/1 HTTP/1.1\r\nHost: shop\r\nConnection: close\r\n\r\n"

/* The gauge holds for most of the timeout, and has dropped to zero shortly after it. */
static void assert_times_out(enum gauge gauge, uint64_t timeout_ns)
{
	scene_wait(timeout_ns - 500 * MS);
	assert_int_equal(box_gauge(scene.box, gauge), 1);
	scene_wait(1500 * MS);
	assert_int_equal(box_gauge(scene.box, gauge), 0);
}

static bool was_ended(struct peer *peer)
{
	peer_read(peer);
	return peer->got_fin || peer->got_reset;
}

/* The box has sent its reply and its FIN, and the client has acknowledged neither. */
static struct peer client_with_last_reply(void)
{
	struct exchange exchange = exchange_of(new_client(), LAST_REQUEST);

	peer_send(&exchange.server, OK);
	return exchange.client;
}

static void the_client_closes_first(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = finished_exchange().client;

	peer_signal(&client, FIN | ACK);
	const struct packet *fin = expect(&client, FIN | ACK);
	assert_int_equal(fin->tcp.ack, client.next);
	assert_int_equal(peer_await(&client, 2 * SECONDS)->tcp.sequence, fin->tcp.sequence);

	peer_receive(&client, fin);
	peer_signal(&client, ACK);
	assert_int_equal(gauge(CONNECTIONS), 0);
	assert_null(peer_take(&client));
}

static void the_box_closes_first_and_acknowledges_a_repeated_fin(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_with_last_reply();

	assert_contains(peer_read(&client), "\r\nConnection: close\r\n");
	assert_true(client.got_fin);
	struct packet fin = peer_segment(&client, FIN | ACK, SPAN(""));
	for (int i = 0; i < 3; i++) {
		scene_send(&fin);
		assert_int_equal(expect(&client, ACK)->tcp.ack, client.next);
		assert_int_equal(gauge(CONNECTIONS), 0);
		scene_wait(3 * SECONDS);
	}
}

static void both_close_at_once(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_with_last_reply();

	peer_signal(&client, FIN | ACK);
	assert_status(&client, 200);
	assert_true(client.got_fin && !client.got_reset);
	assert_int_equal(client.box_acknowledged, client.next);
	assert_int_equal(gauge(CONNECTIONS), 0);
}

static void a_fin_with_or_after_the_request_still_gets_the_whole_reply(void **state)
{
	(void)state;
	BEGIN();
	for (int is_apart = 0; is_apart < 2; is_apart++) {
		struct peer client = connected_client();
		struct packet request =
			peer_segment(&client, is_apart ? ACK : FIN | ACK, SPAN(ADMITTED));

		scene_send(&request);
		if (is_apart)
			peer_signal(&client, FIN | ACK);
		struct peer server = accepted_server();
		peer_read(&server);
		assert_false(server.got_fin);
		peer_send(&server, text("HTTP/1.1 200 OK\r\nContent-Length: 40000\r\n\r\n%s",
					filler(40000)));
		assert_string_equal(body_of(peer_read(&client)), filler(40000));
		assert_true(client.got_fin && !client.got_reset);
		assert_int_equal(gauge(CONNECTIONS), 0);
		peer_signal(&server, RST);
	}
}

static void a_fin_in_the_middle_of_a_head_ends_the_connection(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_asking("GET /buy/1 HT");

	peer_signal(&client, FIN | ACK);
	assert_true(was_ended(&client));
	assert_int_equal(gauge(CONNECTIONS), 0);
	assert_no_server_called();
}

static void a_body_cut_short_never_looks_whole_and_its_server_is_let_go(void **state)
{
	static const uint8_t endings[] = {FIN | ACK, RST};

	(void)state;
	BEGIN();
	for (size_t i = 0; i < ARRAY_LENGTH(endings); i++) {
		struct exchange exchange =
			exchange_of(new_client(), "POST /buy/1 HTTP/1.1\r\nHost: shop\r\n"
						  "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n");

		peer_signal(&exchange.client, endings[i]);
		assert_string_equal(peer_read(&exchange.server), "");
		assert_true(was_ended(&exchange.server));
	}
}

static void a_reset_in_mid_download_frees_both_legs_at_once(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = exchange_of(new_client(), ADMITTED);

	peer_send(&exchange.server,
		  text("HTTP/1.1 200 OK\r\nContent-Length: 90000\r\n\r\n%s", filler(40000)));
	peer_signal(&exchange.client, RST);
	assert_true(was_ended(&exchange.server));
	assert_true(box_is_drained(scene.box));
}

static void a_reply_cut_short_never_looks_whole(void **state)
{
	static const char *const halves[] = {
		"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nha",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nha\r\n",
		"HTTP/1.1 200 OK\r\n\r\nha",
	};

	(void)state;
	BEGIN();
	for (size_t i = 0; i < ARRAY_LENGTH(halves); i++) {
		struct exchange exchange = exchange_of(new_client(), ADMITTED);

		peer_send(&exchange.server, halves[i]);
		assert_status(&exchange.client, 200);
		peer_signal(&exchange.server, RST);
		assert_string_equal(peer_read(&exchange.client), "");
		assert_true(was_ended(&exchange.client));
	}
}

/* To HTTP/1.0, a FIN would say that the body is complete. */
static void a_close_delimited_reply_cut_short_ends_in_a_reset(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_asking("GET /buy/1 HTTP/1.0\r\n\r\n");
	struct peer server = accepted_server();

	peer_read(&server);
	peer_send(&server, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nha\r\n");
	peer_signal(&server, FIN | ACK);
	peer_read(&client);
	assert_true(client.got_reset && !client.got_fin);
}

static void a_whole_reply_survives_its_servers_reset(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = download_to(new_client(), 60000);

	peer_signal(&exchange.server, RST);
	assert_string_equal(body_of(peer_read(&exchange.client)), filler(60000));
	assert_false(exchange.client.got_reset);
}

static void a_port_is_served_again_fifty_milliseconds_after_any_ending(void **state)
{
	enum {
		CLOSED,
		LAST_ACK_LOST,
		BOX_CLOSED_FIRST,
		RESET_LOST,
		ENDING_COUNT
	};

	(void)state;
	BEGIN();
	for (int ending = 0; ending < ENDING_COUNT; ending++) {
		struct exchange old = exchange_of(
			new_client(), ending == BOX_CLOSED_FIRST ? LAST_REQUEST : ADMITTED);

		peer_send(&old.server, OK);
		peer_signal(&old.server, RST);
		peer_read(&old.client);
		if (ending != RESET_LOST)
			peer_signal(&old.client, FIN | ACK);
		if (ending == CLOSED)
			peer_read(&old.client);
		scene_wait(50 * MS);
		scene_forget();

		old.client.first = old.client.next + 12500;
		struct exchange fresh = download_to(old.client, 10);
		assert_status(&fresh.client, 200);
		peer_signal(&fresh.client, RST);
		peer_signal(&fresh.server, RST);
		assert_true(box_is_drained(scene.box));
	}
}

static void a_head_must_be_whole_in_time_however_it_trickles(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_asking("GET /buy/");

	for (int i = 0; i < 10; i++) {
		scene_wait(1 * SECONDS);
		peer_send(&client, "1");
	}
	scene_wait(4500 * MS);
	assert_false(was_ended(&client));
	scene_wait(1500 * MS);
	assert_true(was_ended(&client));
	assert_int_equal(events(CLIENT_TIMEOUTS), 1);
	assert_int_equal(gauge(UNFINISHED_CONNECTIONS), 0);
}

static void a_streamed_body_may_be_slow_but_may_not_stop(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = exchange_of(new_client(), POST_HEAD("/buy/1", 100) "\r\n");

	for (int i = 0; i < 10; i++) {
		scene_wait(10 * SECONDS);
		peer_send(&exchange.client, "x");
		assert_string_equal(peer_read(&exchange.server), "x");
	}
	scene_wait(16 * SECONDS);
	assert_true(was_ended(&exchange.client));
	assert_true(was_ended(&exchange.server));
	assert_int_equal(events(CLIENT_TIMEOUTS), 1);
}

static void an_idle_client_is_closed_with_a_fin(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = finished_exchange().client;

	assert_null(peer_await(&client, 59 * SECONDS));
	assert_int_equal(peer_await(&client, 2 * SECONDS)->tcp.flags, FIN | ACK);
}

static void blank_lines_and_probes_do_not_keep_an_idle_client(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = finished_exchange().client;

	for (int i = 0; i < 16 && !was_ended(&client); i++) {
		peer_send(&client, "\r\n");
		scene_wait(5 * SECONDS);
	}
	assert_true(was_ended(&client));
}

static void a_client_that_stops_acknowledging_is_dropped(void **state)
{
	(void)state;
	BEGIN();
	download_to(new_client(), 60000);
	assert_times_out(GAUGE_CONNECTIONS, 30 * SECONDS);
	assert_int_equal(events(CLIENT_TIMEOUTS), 1);
}

static void a_client_that_answers_probes_but_never_reads_is_dropped(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = new_client();

	client.window = 0;
	client = download_to(client, 30000).client;
	for (int i = 0; i < 20; i++) {
		scene_wait(1 * SECONDS);
		peer_signal(&client, ACK);
	}
	assert_times_out(GAUGE_CONNECTIONS, 10 * SECONDS);
}

static void a_client_whose_reset_was_lost_is_reset_when_it_next_speaks(void **state)
{
	(void)state;
	BEGIN();
	for (int has_read = 0; has_read < 2; has_read++) {
		struct peer client = new_client();

		client.window = has_read ? 100 : 0;
		client = download_to(client, 20000).client;
		if (has_read)
			peer_receive(&client, peer_take_content(&client));
		peer_signal(&client, ACK);
		scene_wait(31 * SECONDS);
		assert_int_equal(gauge(CONNECTIONS), 0);
		scene_forget();

		client.window = UINT16_MAX;
		peer_signal(&client, ACK);
		assert_int_equal(expect(&client, RST)->tcp.sequence, client.expected);
		client.next += 100; /* another connection on these ports */
		peer_signal(&client, ACK);
		assert_null(peer_take(&client));
	}
}

static void a_slow_reader_that_keeps_reading_is_never_dropped(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = new_client();

	client.window = 0;
	client = download_to(client, 30000).client;
	while (client.expected - client.box_first < 30000) {
		scene_wait(20 * SECONDS);
		client.window = 4000 >> 4;
		peer_signal(&client, ACK);
		for (const struct packet *segment; (segment = peer_take_content(&client));)
			peer_receive(&client, segment);
		assert_false(client.got_reset);
		client.window = 0;
		peer_signal(&client, ACK);
	}
}

static void no_closing_state_waits_for_ever(void **state)
{
	(void)state;
	BEGIN();
	struct peer fin_wait_2 = client_with_last_reply();
	peer_read(&fin_wait_2);
	scene_drain();

	client_with_last_reply(); /* FIN-WAIT-1 */
	scene_drain();

	struct peer closing = client_with_last_reply();
	peer_signal(&closing, FIN | ACK);
	scene_drain();
	scene_forget();

	struct peer last_ack = finished_exchange().client;
	peer_signal(&last_ack, FIN | ACK);
	uint64_t start_ns = scene_now();
	scene_drain();
	assert_true(scene_now() - start_ns <= 61 * SECONDS);
}

static void a_closed_client_cannot_stay_by_sending_on(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_with_last_reply();

	peer_read(&client);
	for (int i = 0; i < 70; i++) {
		peer_send(&client, ADMITTED);
		scene_wait(1 * SECONDS);
	}
	assert_int_equal(gauge(CONNECTIONS), 0);
	assert_int_equal(requests(ADMITTED), 1);
}

static void a_server_that_never_accepts_gives_504(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_asking(ADMITTED);

	assert_times_out(GAUGE_BACKEND_CONNECTIONS, 3 * SECONDS);
	assert_status(&client, 504);
}

static void a_server_that_never_answers_gives_504(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = exchange_of(new_client(), ADMITTED);

	assert_times_out(GAUGE_BACKEND_CONNECTIONS, 30 * SECONDS);
	assert_status(&exchange.client, 504);
	assert_true(was_ended(&exchange.server));
	assert_int_equal(events(BACKEND_TIMEOUTS), 1);
}

static void a_server_that_never_reads_gives_504(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = exchange_of(new_client(), POST_HEAD("/buy/1", 900000) "\r\n");

	exchange.server.window = 0;
	peer_signal(&exchange.server, ACK);
	peer_write(&exchange.client, span_of(filler(900000)));
	assert_times_out(GAUGE_BACKEND_CONNECTIONS, 30 * SECONDS);
	assert_status(&exchange.client, 504);
}

static void a_server_that_stops_in_mid_reply_ends_the_client_too(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = exchange_of(new_client(), ADMITTED);

	peer_send(&exchange.server, "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nha");
	assert_status(&exchange.client, 200);
	assert_times_out(GAUGE_BACKEND_CONNECTIONS, 30 * SECONDS);
	assert_string_equal(peer_read(&exchange.client), "");
	assert_true(was_ended(&exchange.client));
}

static void an_idle_server_connection_is_closed_by_the_box(void **state)
{
	(void)state;
	BEGIN();
	struct peer server = finished_exchange().server;

	assert_null(peer_await(&server, 3500 * MS));
	scene_wait(1500 * MS);
	assert_true(was_ended(&server));
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(the_client_closes_first),
		STORY(the_box_closes_first_and_acknowledges_a_repeated_fin),
		STORY(both_close_at_once),
		STORY(a_fin_with_or_after_the_request_still_gets_the_whole_reply),
		STORY(a_fin_in_the_middle_of_a_head_ends_the_connection),
		STORY(a_body_cut_short_never_looks_whole_and_its_server_is_let_go),
		STORY(a_reset_in_mid_download_frees_both_legs_at_once),
		STORY(a_reply_cut_short_never_looks_whole),
		STORY(a_close_delimited_reply_cut_short_ends_in_a_reset),
		STORY(a_whole_reply_survives_its_servers_reset),
		STORY(a_port_is_served_again_fifty_milliseconds_after_any_ending),
		STORY(a_head_must_be_whole_in_time_however_it_trickles),
		STORY(a_streamed_body_may_be_slow_but_may_not_stop),
		STORY(an_idle_client_is_closed_with_a_fin),
		STORY(blank_lines_and_probes_do_not_keep_an_idle_client),
		STORY(a_client_that_stops_acknowledging_is_dropped),
		STORY(a_client_that_answers_probes_but_never_reads_is_dropped),
		STORY(a_client_whose_reset_was_lost_is_reset_when_it_next_speaks),
		STORY(a_slow_reader_that_keeps_reading_is_never_dropped),
		STORY(no_closing_state_waits_for_ever),
		STORY(a_closed_client_cannot_stay_by_sending_on),
		STORY(a_server_that_never_accepts_gives_504),
		STORY(a_server_that_never_answers_gives_504),
		STORY(a_server_that_never_reads_gives_504),
		STORY(a_server_that_stops_in_mid_reply_ends_the_client_too),
		STORY(an_idle_server_connection_is_closed_by_the_box),
	};

	return TELL(stories);
}
