/* Servers and their replies: framing, the pool of connections, retries and tunnels. */
#include "unit/engine/story.h"

#define TWO_SERVERS "'198.18.0.10:8080', '[2001:db8::11]:8080'"
#define UPGRADE                                                                            \
	"GET /chat HTTP/1.1\r\nHost: shop\r\nConnection: keep-alive, Upgrade\r\nUpgrade: " \
	"websocket\r\n\r\n"
#define SWITCHING \
	"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"

static void assert_both_legs_serve_again(struct exchange *exchange)
{
	peer_send(&exchange->client, ADMITTED);
	assert_memory_equal(peer_read(&exchange->server), "GET /buy/1 ", 11);
	peer_send(&exchange->server, OK);
	assert_string_equal(body_of(peer_read(&exchange->client)), "ok");
}

static void a_server_is_told_who_asks_and_its_connection_is_used_again(void **state)
{
	char address[ADDRESS_TEXT_BYTES];

	(void)state;
	BEGIN();
	struct exchange exchange = finished_exchange();

	peer_send(&exchange.client,
		  "GET / HTTP/1.1\r\nHost: shop\r\nX-Forwarded-For: 198.18.9.9\r\n\r\n");
	const char *request = peer_read(&exchange.server);
	assert_contains(request, text("\r\nX-Forwarded-For: %s\r\n",
				      address_format(&exchange.client.header.source, address)));
	assert_null(strstr(request, "198.18.9.9"));
	assert_int_equal(events(BACKEND_CONNECTS), 1);
}

static void replies_that_have_no_body_are_not_waited_on(void **state)
{
	static const char *const pairs[][2] = {
		{"HEAD / HTTP/1.1\r\nHost: shop\r\n\r\n",
		 "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"},
		{ADMITTED, "HTTP/1.1 204 No Content\r\nContent-Length: 9\r\n\r\n"},
		{ADMITTED, "HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n"},
	};

	(void)state;
	BEGIN();
	struct exchange exchange = finished_exchange();
	for (size_t i = 0; i < ARRAY_LENGTH(pairs); i++) {
		peer_send(&exchange.client, pairs[i][0]);
		peer_read(&exchange.server);
		peer_send(&exchange.server, pairs[i][1]);
		assert_string_equal(body_of(peer_read(&exchange.client)), "");
		assert_both_legs_serve_again(&exchange);
	}
}

static void a_reply_sent_a_byte_at_a_time_arrives_whole(void **state)
{
	static const char reply[] =
		"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\n"
		"Transfer-Encoding: chunked\r\n\r\n1;x\r\n!\r\n0\r\nA: b\r\n\r\n";

	(void)state;
	BEGIN();
	struct exchange exchange = exchange_of(new_client(), ADMITTED);
	for (const char *byte = reply; *byte; byte++)
		peer_send(&exchange.server, (char[]){*byte, '\0'});

	const char *replies = peer_read(&exchange.client);
	assert_int_equal(status_of(replies), 103);
	assert_string_equal(body_of(body_of(replies)), "1\r\n!\r\n0\r\nA: b\r\n\r\n");
	assert_both_legs_serve_again(&exchange);
}

static void ten_kilobytes_of_set_cookie_keep_their_lines(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = exchange_of(new_client(), ADMITTED);

	peer_send(&exchange.server, "HTTP/1.1 200 OK\r\n");
	for (int i = 0; i < 10; i++)
		peer_send(&exchange.server, text("Set-Cookie: c%d=%s\r\n", i, filler(1000)));
	peer_send(&exchange.server, "Content-Length: 0\r\n\r\n");
	assert_int_equal(count_of(peer_read(&exchange.client), "\r\nSet-Cookie: c"), 10);
}

static void a_close_delimited_reply_is_chunked_and_the_client_stays(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = exchange_of(new_client(), ADMITTED);

	peer_send(&exchange.server, "HTTP/1.0 200 OK\r\n\r\nhello");
	peer_signal(&exchange.server, FIN | ACK);
	assert_string_equal(body_of(peer_read(&exchange.client)), "5\r\nhello\r\n0\r\n\r\n");
	assert_false(exchange.client.got_fin);
}

static void an_http10_client_gets_framing_that_it_understands(void **state)
{
	static const char request[] = "GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n";

	(void)state;
	BEGIN();
	struct peer client = client_asking(request), server = accepted_server();

	peer_read(&server);
	peer_send(&server, OK);
	assert_contains(peer_read(&client), "\r\nConnection: keep-alive\r\n");

	peer_send(&client, request);
	peer_read(&server);
	peer_send(&server, "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\n"
			   "Transfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n");
	assert_string_equal(body_of(peer_read(&client)), "ok");
	assert_true(client.got_fin);
}

static void what_is_not_a_reply_gives_502(void **state)
{
	static const char *const replies[] = {
		"SSH-2.0-OpenSSH\r\n\r\n",
		"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nok",
		SWITCHING, /* that nobody asked for */
	};

	(void)state;
	BEGIN();
	for (size_t i = 0; i < ARRAY_LENGTH(replies); i++) {
		struct exchange exchange = exchange_of(new_client(), ADMITTED);

		peer_send(&exchange.server, replies[i]);
		assert_status(&exchange.client, 502);
	}
	assert_int_equal(events(BACKEND_FAILURES), ARRAY_LENGTH(replies));
}

static void bytes_after_a_reply_are_never_the_next_clients_reply(void **state)
{
	(void)state;
	BEGIN();
	for (int is_apart = 0; is_apart < 2; is_apart++) {
		struct exchange exchange = exchange_of(new_client(), ADMITTED);

		peer_send(&exchange.server, is_apart ? OK : OK OK);
		if (is_apart)
			peer_send(&exchange.server, OK);
		assert_int_equal(count_of(peer_read(&exchange.client), "200 OK"), 1);
		peer_send(&exchange.client, ADMITTED);
		assert_string_equal(peer_read(&exchange.client), "");
		assert_string_equal(peer_read(&exchange.server), "");
		accepted_server();
	}
}

static void a_server_that_answers_before_the_body_ends_is_heard_and_not_pooled(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = exchange_of(new_client(), POST_HEAD("/buy/1", 40) "\r\n");

	peer_send(&exchange.server, "HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n");
	assert_status(&exchange.client, 401);
	peer_send(&exchange.client, ADMITTED "aaaa"); /* the body */
	assert_int_equal(requests(ADMITTED), 1);
	assert_false(exchange.client.got_reset);

	peer_read(&exchange.server);
	client_asking(GET("/buy/2"));
	assert_null(strstr(peer_read(&exchange.server), "/buy/2"));
}

static void a_get_with_a_body_is_served_and_its_connection_not_pooled(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = exchange_of(
		new_client(), "GET /buy/1 HTTP/1.1\r\nHost: shop\r\nContent-Length: 2\r\n\r\nhi");

	peer_send(&exchange.server, OK);
	assert_status(&exchange.client, 200);
	peer_read(&exchange.server);
	assert_true(exchange.server.got_fin || exchange.server.got_reset);

	peer_send(&exchange.client, GET("/buy/2"));
	struct peer server = accepted_server();
	assert_contains(peer_read(&server), "/buy/2");
}

static void a_pooled_connection_that_its_server_closes_is_dropped(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = finished_exchange();

	peer_signal(&exchange.server, FIN | ACK);
	peer_read(&exchange.server);
	assert_true(exchange.server.got_fin || exchange.server.got_reset);
	assert_int_equal(gauge(BACKEND_CONNECTIONS), 0);

	peer_send(&exchange.client, POST("/buy/1"));
	struct peer server = accepted_server();
	assert_string_equal(body_of(peer_read(&server)), "hi");
	assert_int_equal(events(BACKEND_RETRIES), 0);
}

static void an_order_avoids_a_pooled_connection_that_closes_in_the_same_burst(void **state)
{
	(void)state;
	BEGIN(.lcores = 1);
	struct exchange exchange = finished_exchange();
	struct packet order = peer_segment(&exchange.client, ACK, SPAN(POST("/buy/1")));
	struct packet fin = peer_segment(&exchange.server, FIN | ACK, SPAN(""));

	box_offer(scene.box, &order);
	scene_send(&fin);
	assert_string_equal(peer_read(&exchange.server), "");
	struct peer server = accepted_server();
	assert_string_equal(body_of(peer_read(&server)), "hi");
}

/* Promise 3. */
static void a_get_that_meets_a_closing_connection_is_retried_once_for_no_token(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = finished_exchange();

	peer_send(&exchange.client, GET("/once/1"));
	peer_signal(&exchange.server, FIN | ACK);
	struct peer second = accepted_server();
	assert_memory_equal(peer_read(&second), "GET /once/1 ", 12);

	peer_signal(&second, RST);
	assert_status(&exchange.client, 502);
	assert_no_server_called();
	assert_int_equal(requests(ADMITTED), 2);
	assert_int_equal(requests(RATE_LIMITED), 0);
}

/* Promise 3. */
static void an_order_whose_server_closes_after_reading_it_is_not_sent_again(void **state)
{
	static const char *const orders[] = {POST("/buy/1"), POST_HEAD("/buy/1", 0) "\r\n",
					     "DELETE /buy/1 HTTP/1.1\r\nHost: shop\r\n\r\n"};

	(void)state;
	BEGIN();
	for (size_t i = 0; i < ARRAY_LENGTH(orders); i++) {
		struct exchange exchange = finished_exchange();

		peer_send(&exchange.client, orders[i]);
		assert_contains(peer_read(&exchange.server), " /buy/1 ");
		peer_signal(&exchange.server, FIN | ACK);
		assert_status(&exchange.client, 502);
		assert_no_server_called();
	}
}

static void an_order_moves_to_the_next_server_when_one_refuses_or_is_silent(void **state)
{
	(void)state;
	BEGIN(.servers = TWO_SERVERS);
	for (int is_silent = 0; is_silent < 2; is_silent++) {
		client_asking(POST("/buy/1"));
		struct peer first = peer_server(0);

		if (is_silent)
			scene_wait(3500 * MS);
		else
			peer_signal(&first, RST | ACK);
		while (peer_take(&first))
			continue;
		struct peer second = accepted_server();
		assert_false(address_equal(&second.header.source, &first.header.source));
		assert_string_equal(body_of(peer_read(&second)), "hi");
	}
}

static void servers_take_turns(void **state)
{
	unsigned ipv4_count = 0;

	(void)state;
	BEGIN(.servers = TWO_SERVERS, .lcores = 1);
	for (int i = 0; i < 10; i++) {
		struct peer server = exchange_of(new_client(), ADMITTED).server;

		ipv4_count += address_is_ipv4(&server.header.source);
	}
	assert_int_equal(ipv4_count, 5);
}

static struct exchange open_tunnel(void)
{
	struct exchange exchange = exchange_of(new_client(), UPGRADE);

	peer_send(&exchange.server, SWITCHING "early");
	assert_string_equal(body_of(peer_read(&exchange.client)), "early");
	return exchange;
}

static void a_tunnel_carries_bytes_and_each_half_close_and_is_never_pooled(void **state)
{
	(void)state;
	BEGIN();
	struct exchange tunnel = open_tunnel();

	peer_send(&tunnel.client, filler(50000));
	peer_signal(&tunnel.client, FIN | ACK);
	assert_string_equal(peer_read(&tunnel.server), filler(50000));
	assert_true(tunnel.server.got_fin);

	peer_send(&tunnel.server, filler(50000));
	peer_signal(&tunnel.server, FIN | ACK);
	assert_string_equal(peer_read(&tunnel.client), filler(50000));
	assert_true(tunnel.client.got_fin);
	assert_true(box_is_drained(scene.box));
}

static void a_tunnel_that_its_server_closes_first_still_carries_the_clients_bytes(void **state)
{
	(void)state;
	BEGIN();
	struct exchange tunnel = open_tunnel();

	peer_signal(&tunnel.server, FIN | ACK);
	peer_read(&tunnel.client);
	assert_true(tunnel.client.got_fin);

	peer_send(&tunnel.client, filler(50000));
	peer_signal(&tunnel.client, FIN | ACK);
	assert_string_equal(peer_read(&tunnel.server), filler(50000));
	assert_true(tunnel.server.got_fin && !tunnel.server.got_reset);
	assert_true(box_is_drained(scene.box));
}

static void a_tunnel_lasts_while_it_is_used_and_no_longer(void **state)
{
	(void)state;
	BEGIN();
	struct exchange tunnel = open_tunnel();

	for (int i = 0; i < 3; i++) {
		scene_wait(590 * SECONDS);
		peer_send(&tunnel.client, "ping");
		assert_string_equal(peer_read(&tunnel.server), "ping");
	}
	scene_wait(602 * SECONDS);
	peer_read(&tunnel.client);
	assert_true(tunnel.client.got_fin || tunnel.client.got_reset);
}

/* Promise 2. */
static void an_upgrade_that_the_server_declines_opens_no_way_past_the_judge(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = exchange_of(new_client(), UPGRADE);

	peer_send(&exchange.client, SOLD_OUT);
	assert_string_equal(peer_read(&exchange.server), "");
	peer_send(&exchange.server, OK);
	assert_string_equal(peer_read(&exchange.server), "");
	assert_contains(peer_read(&exchange.client), "HTTP/1.1 410 ");
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(a_server_is_told_who_asks_and_its_connection_is_used_again),
		STORY(replies_that_have_no_body_are_not_waited_on),
		STORY(a_reply_sent_a_byte_at_a_time_arrives_whole),
		STORY(ten_kilobytes_of_set_cookie_keep_their_lines),
		STORY(a_close_delimited_reply_is_chunked_and_the_client_stays),
		STORY(an_http10_client_gets_framing_that_it_understands),
		STORY(what_is_not_a_reply_gives_502),
		STORY(bytes_after_a_reply_are_never_the_next_clients_reply),
		STORY(a_server_that_answers_before_the_body_ends_is_heard_and_not_pooled),
		STORY(a_get_with_a_body_is_served_and_its_connection_not_pooled),
		STORY(a_pooled_connection_that_its_server_closes_is_dropped),
		STORY(an_order_avoids_a_pooled_connection_that_closes_in_the_same_burst),
		STORY(a_get_that_meets_a_closing_connection_is_retried_once_for_no_token),
		STORY(an_order_whose_server_closes_after_reading_it_is_not_sent_again),
		STORY(an_order_moves_to_the_next_server_when_one_refuses_or_is_silent),
		STORY(servers_take_turns),
		STORY(a_tunnel_carries_bytes_and_each_half_close_and_is_never_pooled),
		STORY(a_tunnel_that_its_server_closes_first_still_carries_the_clients_bytes),
		STORY(a_tunnel_lasts_while_it_is_used_and_no_longer),
		STORY(an_upgrade_that_the_server_declines_opens_no_way_past_the_judge),
	};

	return TELL(stories);
}
