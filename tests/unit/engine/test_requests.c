/* Requests on their way in: cut, refused, pipelined, too large, or sent by a trusted proxy. */
#include "unit/engine/story.h"

#define FORM "Content-Type: application/x-www-form-urlencoded\r\n"
#define EXPECT "Expect: 100-continue\r\n"
#define CHUNKED_POST(path) "POST " path " HTTP/1.1\r\nHost: shop\r\nTransfer-Encoding: chunked\r\n"
#define TRUSTED "trusted_proxies: [198.19.0.0/16, '2001:db8:1::/48'],"

static const char *order_by(unsigned user, const char *item)
{
	return text("POST /order HTTP/1.1\r\nHost: shop\r\nCookie: uid=%04u\r\n" FORM
		    "Content-Length: %zu\r\n\r\nsku=%s",
		    user, 4 + strlen(item), item);
}

/* Swapped, the second half comes first and, as its sender would repeat it, last as well. */
static struct peer client_sending_halves(const char *request, size_t cut, bool swapped)
{
	struct peer client = connected_client();
	struct packet first = peer_segment(&client, ACK, (struct span){request, cut});
	struct packet second = peer_segment(&client, ACK, span_of(request + cut));

	if (swapped)
		scene_send(&second);
	scene_send(&first);
	assert_no_server_called();
	scene_send(&second);
	return client;
}

static void a_post_cut_at_every_byte_is_admitted_once_for_one_token(void **state)
{
	size_t length = strlen(order_by(0, "1234"));
	unsigned user = 0;

	(void)state;
	BEGIN();
	for (size_t cut = 1; cut < length; cut++)
		for (int swapped = 0; swapped < 2; swapped++) {
			struct peer client =
				client_sending_halves(order_by(++user, "1234"), cut, swapped);
			struct peer server = accepted_server();

			assert_string_equal(body_of(peer_read(&server)), "sku=1234");
			peer_send(&server, OK);
			assert_status(&client, 200);
			peer_send(&client, order_by(user, "1234"));
			assert_status(&client, 429);
			peer_signal(&client, RST);
			peer_signal(&server, RST);
			scene_forget();
		}
	assert_int_equal(requests(ADMITTED), user);
}

/* Promise 2. */
static void a_post_cut_at_every_byte_is_refused_before_any_server_hears_of_it(void **state)
{
	size_t length = strlen(order_by(0, "gone"));

	(void)state;
	BEGIN();
	for (size_t cut = 1; cut < length; cut++)
		for (int swapped = 0; swapped < 2; swapped++) {
			struct peer client =
				client_sending_halves(order_by(0, "gone"), cut, swapped);

			assert_status(&client, 410);
			peer_signal(&client, RST);
		}
	assert_int_equal(requests(SOLD_OUT), 2 * (length - 1));
	assert_int_equal(events(BACKEND_CONNECTS), 0);
	exchange_of(new_client(), order_by(0, "1234")); /* no refusal took the user's token */
}

/* Promise 2. */
static void every_pipelined_request_is_judged_and_answered_in_turn(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = exchange_of(new_client(), ADMITTED SOLD_OUT GET("/buy/2"));

	peer_send(&exchange.server, OK);
	const char *forwarded = peer_read(&exchange.server);
	assert_memory_equal(forwarded, "GET /buy/2 ", 11);
	assert_string_equal(body_of(forwarded), "");
	peer_send(&exchange.server, OK);

	const char *reply = peer_read(&exchange.client);
	for (int i = 0; i < 3; i++, reply++) {
		reply = strstr(reply, "HTTP/1.1 ");
		assert_non_null(reply);
		assert_int_equal(status_of(reply), i == 1 ? 410 : 200);
	}
	assert_false(exchange.client.got_fin);
}

/* Promise 2. */
static void a_request_hidden_in_a_refused_body_is_only_a_body(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = finished_exchange();

	peer_send(&exchange.client, text("POST /buy/gone HTTP/1.1\r\nHost: shop\r\n"
					 "Content-Length: %zu\r\n\r\n",
					 strlen(ADMITTED)));
	assert_status(&exchange.client, 410);
	peer_send(&exchange.client, ADMITTED);
	assert_string_equal(peer_read(&exchange.server), "");
	peer_send(&exchange.client, SOLD_OUT);
	assert_status(&exchange.client, 410);
}

static void ambiguous_framing_gets_400_and_a_close_and_is_never_forwarded(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = finished_exchange();

	peer_send(&exchange.client,
		  POST_HEAD("/buy/1", 5) "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n" ADMITTED);
	const char *replies = peer_read(&exchange.client);
	assert_int_equal(status_of(replies), 400);
	assert_int_equal(count_of(replies, "HTTP/1.1 "), 1);
	assert_true(exchange.client.got_fin);
	assert_string_equal(peer_read(&exchange.server), "");
}

static void a_broken_chunk_in_a_streamed_body_never_reaches_the_server(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = exchange_of(new_client(), CHUNKED_POST("/buy/1") "\r\n");

	peer_send(&exchange.client, "0x0\r\n\r\n" SOLD_OUT);
	assert_string_equal(peer_read(&exchange.server), "");
	assert_true(exchange.server.got_reset || exchange.server.got_fin);
	assert_status(&exchange.client, 400);
}

static void a_broken_trailer_never_completes_a_request(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = exchange_of(new_client(), CHUNKED_POST("/buy/1") "\r\n");

	peer_send(&exchange.client, "0\r\nA : b\r\n\r\n");
	assert_string_equal(peer_read(&exchange.server), "");
	assert_true(exchange.server.got_reset);
	assert_status(&exchange.client, 400);
}

static void a_broken_chunk_in_an_inspected_body_gets_400_wherever_it_is_cut(void **state)
{
	static const char request[] = CHUNKED_POST("/order") FORM "\r\n5\r\nsku=1\n0\r\n\r\n";

	(void)state;
	BEGIN();
	for (size_t cut = 1; cut < strlen(request); cut++) {
		struct peer client = client_sending_halves(request, cut, false);

		assert_status(&client, 400);
		assert_true(client.got_fin);
	}
	assert_int_equal(events(BACKEND_CONNECTS), 0);
}

static void a_ban_stops_the_next_request_of_an_open_connection(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = finished_exchange();

	box_list_address(scene.box, LIST_BLACKLIST, &exchange.client.header.source);
	peer_send(&exchange.client, ADMITTED);
	assert_string_equal(peer_read(&exchange.server), "");
	assert_int_equal(requests(ADMITTED), 1);
}

static void a_refusal_on_a_connection_outlasts_its_loss_and_a_long_body(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = finished_exchange().client;

	peer_send(&client, POST_HEAD("/buy/gone", 65536) "\r\n");
	assert_non_null(peer_take_content(&client)); /* and lost */
	assert_int_equal(peer_write(&client, span_of(filler(65536))), 65536);
	scene_wait(1 * SECONDS);
	assert_status(&client, 410);
	assert_false(client.got_reset || client.got_fin);
}

static void expect_is_answered_at_once_and_a_stalled_server_then_gives_504(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_asking(POST_HEAD("/buy/1", 2) EXPECT "\r\n");
	struct peer server = accepted_server();

	assert_string_equal(peer_read(&client), "HTTP/1.1 100 Continue\r\n\r\n");
	peer_send(&client, "hi");
	const char *request = peer_read(&server);
	assert_null(strstr(request, "Expect"));
	assert_string_equal(body_of(request), "hi");
	scene_wait(31 * SECONDS);
	assert_status(&client, 504);
}

static void expect_is_answered_before_a_body_that_decides_the_verdict(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_asking(POST_HEAD("/order", 8) FORM EXPECT "\r\n");

	assert_string_equal(peer_read(&client), "HTTP/1.1 100 Continue\r\n\r\n");
	peer_send(&client, "sku=gone");
	assert_status(&client, 410);
}

static void a_refusal_on_a_connection_also_follows_100_continue(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = finished_exchange().client;

	peer_send(&client, POST_HEAD("/buy/gone", 2) EXPECT "\r\n");
	const char *replies = peer_read(&client);
	assert_int_equal(status_of(replies), 100);
	assert_int_equal(status_of(body_of(replies)), 410);
}

static const char *head_of_length(size_t length, const char *path)
{
	static const char format[] =
		"GET %s HTTP/1.1\r\nHost: shop\r\nCookie: a=%s; uid=ann\r\n\r\n";

	return text(format, path, filler(length - strlen(path) - (sizeof(format) - 5)));
}

static void a_user_behind_twelve_kilobytes_of_cookies_is_found(void **state)
{
	(void)state;
	BEGIN();
	exchange_of(new_client(), head_of_length(12000, "/once/1"));
	struct peer client = client_asking(head_of_length(100, "/once/1"));
	assert_status(&client, 429);
}

static void a_head_at_the_limit_passes_and_one_byte_more_gets_a_readable_431(void **state)
{
	(void)state;
	BEGIN();
	exchange_of(new_client(), head_of_length(32768, "/buy/1"));

	for (size_t length = 32769; length < 200000; length *= 2) {
		struct peer client = client_asking(head_of_length(length, "/buy/1"));

		assert_status(&client, 431);
		assert_true(client.got_fin && !client.got_reset);
	}
}

/* The window is offered in steps, which must not leave the last bytes of a request outside it. */
static void a_request_at_both_limits_is_taken_whole(void **state)
{
	static const char head[] = POST_HEAD("/order", 262144) FORM "A: ";

	(void)state;
	BEGIN(.top_keys = "sizes: {head_bytes: 65000, inspected_body_bytes: 262144}");
	struct peer client = connected_client();

	peer_send(&client, text("%s%s\r\n\r\n", head, filler(65000 - strlen(head) - 4)));
	peer_send(&client, text("a=%s&sku=gone", filler(262144 - 11)));
	assert_status(&client, 410);
}

static void an_inspected_body_past_the_limit_gets_413_without_waiting_for_it(void **state)
{
	(void)state;
	BEGIN();
	struct peer counted = client_asking(POST_HEAD("/order", 65537) FORM "\r\n");
	struct peer chunked = client_asking(CHUNKED_POST("/order") FORM "\r\nfffff\r\n");
	struct peer later = finished_exchange().client;

	assert_status(&counted, 413);
	peer_send(&later, POST_HEAD("/order", 65537) FORM "\r\n");
	assert_status(&later, 413);
	peer_send(&chunked, filler(65537));
	assert_status(&chunked, 413);
	assert_int_equal(requests(ADMITTED), 1);
}

static void an_inspected_body_in_tiny_chunks_is_measured_without_its_framing(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_asking(CHUNKED_POST("/order") FORM "\r\n");

	for (int i = 0; i < 12000; i++) {
		assert_int_equal(peer_write(&client, SPAN("5\r\naaaaa\r\n")), 10);
	}
	peer_send(&client, "9\r\n&sku=gone\r\n0\r\n\r\n");
	assert_status(&client, 410);
}

static void a_burst_of_requests_over_all_lcores_gets_exactly_the_buckets_worth(void **state)
{
	struct peer clients[100];

	(void)state;
	BEGIN();
	for (size_t i = 0; i < ARRAY_LENGTH(clients); i++)
		clients[i] = connected_client();
	for (size_t i = 0; i < ARRAY_LENGTH(clients); i++) {
		struct packet request = peer_segment(&clients[i], ACK, SPAN(GET("/rush")));

		box_offer(scene.box, &request);
		box_offer(scene.box, &request); /* a duplicate within the burst */
	}
	box_poll(scene.box);
	assert_int_equal(events(BACKEND_CONNECTS), BOX_RUSH_BURST);
	assert_int_equal(requests(RATE_LIMITED), ARRAY_LENGTH(clients) - BOX_RUSH_BURST);
}

static void a_refusal_keeps_a_trusted_proxys_connection_open(void **state)
{
	struct address banned = network_address("198.18.9.9");

	(void)state;
	BEGIN(.service_keys = TRUSTED);
	box_list_address(scene.box, LIST_BLACKLIST, &banned);
	struct peer proxy = client_asking(SOLD_OUT);

	assert_status(&proxy, 410);
	peer_send(&proxy,
		  "GET /buy/1 HTTP/1.1\r\nHost: shop\r\nX-Forwarded-For: 198.18.9.9\r\n\r\n");
	assert_status(&proxy, 403);
	assert_false(proxy.got_fin);
	peer_send(&proxy,
		  "GET /buy/1 HTTP/1.1\r\nHost: shop\r\nX-Forwarded-For: 198.18.9.8\r\n\r\n");
	struct peer server = accepted_server();
	assert_contains(peer_read(&server), "\r\nX-Forwarded-For: 198.18.9.8");
}

static void a_proxy_protocol_line_cut_anywhere_names_the_client(void **state)
{
	static const char opening[] = "PROXY TCP4 198.18.9.9 198.18.0.1 5000 80\r\n" ADMITTED;
	struct address banned = network_address("198.18.9.9");

	(void)state;
	BEGIN(.service_keys = TRUSTED "client_from: proxy_protocol,");
	box_list_address(scene.box, LIST_BLACKLIST, &banned);
	for (size_t cut = 1; cut < strlen(opening); cut++) {
		struct peer proxy = client_sending_halves(opening, cut, false);

		assert_status(&proxy, 403);
		peer_signal(&proxy, RST);
	}
}

static void a_binary_proxy_header_sent_a_byte_at_a_time_names_the_client(void **state)
{
	struct span header = SPAN("\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c"
				  "\xc6\x12\x09\x09\xc6\x12\0\x01\x13\x88\0\x50");

	(void)state;
	BEGIN(.service_keys = TRUSTED "client_from: proxy_protocol,");
	struct peer proxy = connected_client();

	for (size_t i = 0; i < header.length; i++)
		assert_int_equal(peer_write(&proxy, (struct span){header.data + i, 1}), 1);
	peer_send(&proxy, ADMITTED);
	struct peer server = accepted_server();
	assert_contains(peer_read(&server), "\r\nX-Forwarded-For: 198.18.9.9\r\n");
}

static void a_proxy_that_owes_a_header_and_sends_none_gets_400(void **state)
{
	(void)state;
	BEGIN(.service_keys = TRUSTED "client_from: proxy_protocol,");
	struct peer proxy = client_asking(ADMITTED);

	assert_status(&proxy, 400);
	assert_true(proxy.got_fin);
	assert_no_server_called();
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(a_post_cut_at_every_byte_is_admitted_once_for_one_token),
		STORY(a_post_cut_at_every_byte_is_refused_before_any_server_hears_of_it),
		STORY(every_pipelined_request_is_judged_and_answered_in_turn),
		STORY(a_request_hidden_in_a_refused_body_is_only_a_body),
		STORY(ambiguous_framing_gets_400_and_a_close_and_is_never_forwarded),
		STORY(a_broken_chunk_in_a_streamed_body_never_reaches_the_server),
		STORY(a_broken_trailer_never_completes_a_request),
		STORY(a_broken_chunk_in_an_inspected_body_gets_400_wherever_it_is_cut),
		STORY(a_ban_stops_the_next_request_of_an_open_connection),
		STORY(a_refusal_on_a_connection_outlasts_its_loss_and_a_long_body),
		STORY(expect_is_answered_at_once_and_a_stalled_server_then_gives_504),
		STORY(expect_is_answered_before_a_body_that_decides_the_verdict),
		STORY(a_refusal_on_a_connection_also_follows_100_continue),
		STORY(a_user_behind_twelve_kilobytes_of_cookies_is_found),
		STORY(a_head_at_the_limit_passes_and_one_byte_more_gets_a_readable_431),
		STORY(a_request_at_both_limits_is_taken_whole),
		STORY(an_inspected_body_past_the_limit_gets_413_without_waiting_for_it),
		STORY(an_inspected_body_in_tiny_chunks_is_measured_without_its_framing),
		STORY(a_burst_of_requests_over_all_lcores_gets_exactly_the_buckets_worth),
		STORY(a_refusal_keeps_a_trusted_proxys_connection_open),
		STORY(a_proxy_protocol_line_cut_anywhere_names_the_client),
		STORY(a_binary_proxy_header_sent_a_byte_at_a_time_names_the_client),
		STORY(a_proxy_that_owes_a_header_and_sends_none_gets_400),
	};

	return TELL(stories);
}
