/* A few clients cannot keep buyers out by holding what all share, and honest ones do not suffer. */
#include "unit/engine/proportions.h"
#include "unit/engine/story.h"

#define SCALE 32
#define CONNECTIONS 2048
#define BUFFERS 2048
#define SERVER_CONNECTIONS 512
#define CAP 8

#define BEGIN_SCALED(...) \
	BEGIN(.lcores = 1, .tables = default_tables_divided_by(SCALE), __VA_ARGS__)

#define CLOSING_OK "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok"
#define ENDLESS_UPLOAD POST_HEAD("/any", 100000000) "\r\n"
#define ENDLESS_REPLY "HTTP/1.1 200 OK\r\nContent-Length: 100000000\r\n\r\n"
#define WEBSOCKET "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
#define TRUSTED "trusted_proxies: [198.19.0.0/16],"

static struct exchange held[CONNECTIONS];

static struct peer client_at(unsigned address, unsigned port)
{
	struct peer client = peer_client(20000 + address, telling->is_ipv6, 1000);

	client.header.tcp.source_port = (uint16_t)(1024 + port);
	return client;
}

/* A refusal of a request in two segments leaves the connection open. */
static struct peer idle_client_at(unsigned address, unsigned port)
{
	struct peer client = client_at(address, port);

	peer_connect(&client);
	peer_send(&client, "G");
	peer_send(&client, &SOLD_OUT[1]);
	assert_status(&client, 410);
	return client;
}

/* Whether a server gets the request. */
static bool ask(struct exchange *exchange, const char *request)
{
	scene_forget();
	peer_write(&exchange->client, span_of(request));
	if (!peer_server_is_called())
		return false;
	exchange->server = accepted_server();
	peer_read(&exchange->server);
	return true;
}

static bool ask_anew(struct exchange *exchange, struct peer client, const char *request)
{
	exchange->client = client;
	peer_connect(&exchange->client);
	return ask(exchange, request);
}

/* The status that the client gets, or 0 for none. */
static unsigned order_by(struct peer client, const char *request)
{
	struct exchange order;

	if (ask_anew(&order, client, request)) {
		peer_send(&order.server, CLOSING_OK);
		peer_signal(&order.server, RST);
	}
	unsigned status = status_of(peer_read(&order.client));
	peer_signal(&order.client, RST);
	return status;
}

static void assert_buyers_are_served(void)
{
	assert_int_equal(order_by(new_client(), ADMITTED), 200);
	assert_int_equal(order_by(new_client(), text("GET /buy/1 HTTP/1.1\r\nHost: shop\r\n"
						     "Cookie: a=%s\r\n\r\n",
						     filler(12000))),
			 200);
}

static void one_address_cannot_hold_every_server_connection(void **state)
{
	(void)state;
	BEGIN_SCALED();
	for (unsigned i = 0; i < SERVER_CONNECTIONS; i++)
		held[i].client = idle_client_at(0, i);
	for (unsigned i = 0; i < SERVER_CONNECTIONS; i++)
		if (!ask(&held[i], ENDLESS_UPLOAD))
			assert_status(&held[i].client, 503);
	assert_int_equal(gauge(BACKEND_CONNECTIONS), SERVER_CONNECTIONS / 2 + 1);
	assert_int_equal(events(CONNECTIONS_CAPPED), SERVER_CONNECTIONS / 2 - 1);
	assert_buyers_are_served();
}

static const char *upload_for(const char *client)
{
	return text(POST_HEAD("/any", 9) "X-Forwarded-For: %s\r\n\r\n", client);
}

static void behind_a_proxy_the_cap_is_the_named_clients(void **state)
{
	(void)state;
	BEGIN_SCALED(.service_keys = TRUSTED);
	for (unsigned i = 0; i < SERVER_CONNECTIONS; i++)
		ask_anew(&held[i], client_at(0, i), upload_for("203.0.113.1"));
	assert_int_equal(gauge(BACKEND_CONNECTIONS), SERVER_CONNECTIONS / 2 + 1);

	assert_true(ask_anew(&held[0], client_at(0, 1000), upload_for("203.0.113.2")));
	for (unsigned i = 0; i < 2 * CAP; i++) /* the proxy's own requests have no cap */
		assert_true(ask_anew(&held[i], client_at(0, 2000 + i), ENDLESS_UPLOAD));
}

static void trickle(unsigned count, size_t bytes)
{
	for (int round = 0; round < 6; round++) {
		for (unsigned i = 0; i < count; i++) {
			scene_forget();
			peer_write(&held[i].client, span_of(filler(bytes)));
			peer_read(&held[i].server);
		}
		scene_wait(500 * MS);
	}
}

static void hold_server_connections(unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		assert_true(ask_anew(&held[i], client_at(i, 0), ENDLESS_UPLOAD));
}

static void a_trickle_does_not_keep_a_scarce_server_connection(void **state)
{
	(void)state;
	BEGIN_SCALED();
	hold_server_connections(SERVER_CONNECTIONS);
	trickle(SERVER_CONNECTIONS, 1);
	assert_int_equal(gauge(BACKEND_CONNECTIONS), SERVER_CONNECTIONS * 3 / 4);
	assert_buyers_are_served();
}

static void a_trickle_is_enough_while_nothing_is_scarce(void **state)
{
	(void)state;
	BEGIN_SCALED();
	hold_server_connections(SERVER_CONNECTIONS * 3 / 4);
	for (int i = 0; i < 10; i++)
		trickle(SERVER_CONNECTIONS * 3 / 4, 1);
	assert_int_equal(events(CLIENT_TIMEOUTS), 0);
}

static void uploads_that_keep_pace_outlast_scarcity(void **state)
{
	(void)state;
	BEGIN_SCALED();
	hold_server_connections(SERVER_CONNECTIONS * 7 / 8);
	trickle(SERVER_CONNECTIONS * 7 / 8, 6000);
	assert_int_equal(events(CLIENT_TIMEOUTS), 0);
}

static void a_slow_server_is_not_held_against_its_client(void **state)
{
	(void)state;
	BEGIN_SCALED();
	for (unsigned i = 0; i < SERVER_CONNECTIONS; i++)
		assert_true(ask_anew(&held[i], client_at(i, 0), ADMITTED));
	scene_wait(5 * SECONDS);
	peer_send(&held[0].server, ENDLESS_REPLY);
	for (int i = 0; i < 30; i++) { /* a stream of events to a distant client */
		peer_send(&held[0].server, "event");
		scene_wait(300 * MS);
		assert_contains(peer_read(&held[0].client), "event");
	}
	assert_int_equal(events(CLIENT_TIMEOUTS), 0);
}

static void silent_tunnels_leave_server_connections_for_orders(void **state)
{
	(void)state;
	BEGIN_SCALED();
	for (unsigned i = 0; i < SERVER_CONNECTIONS; i++) {
		if (!ask_anew(&held[i], client_at(i, 0),
			      "GET /chat HTTP/1.1\r\nHost: shop\r\n" WEBSOCKET))
			continue;
		peer_send(&held[i].server, "HTTP/1.1 101 Switching Protocols\r\n" WEBSOCKET);
		assert_status(&held[i].client, 101);
	}
	scene_wait(60 * SECONDS);
	assert_int_equal(gauge(BACKEND_CONNECTIONS), SERVER_CONNECTIONS * 3 / 4 + 1);
	assert_buyers_are_served();
}

static struct peer deaf(struct peer client)
{
	client.window = 0;
	return client;
}

static void unread_refusals_leave_buffers_for_orders(void **state)
{
	(void)state;
	BEGIN_SCALED();
	for (unsigned i = 0; i < CONNECTIONS; i++)
		ask_anew(&held[i], deaf(client_at(i, 0)), SOLD_OUT);
	assert_in_range(gauge(BUFFERS), 1, BUFFERS / 4);
	assert_buyers_are_served();
}

static void small_unread_replies_make_way_after_several_retransmissions(void **state)
{
	(void)state;
	BEGIN_SCALED();
	for (unsigned i = 0; i < CONNECTIONS * 7 / 8; i++) {
		assert_true(ask_anew(&held[i], deaf(client_at(i, 0)), ADMITTED));
		peer_send(&held[i].server, CLOSING_OK);
		peer_signal(&held[i].server, RST);
	}
	scene_wait(7500 * MS);
	assert_int_equal(events(CLIENT_TIMEOUTS), 0);
	scene_wait(1 * SECONDS);
	assert_in_range(gauge(BUFFERS), BUFFERS / 2, BUFFERS * 5 / 8);
	assert_buyers_are_served();
}

static bool start_download(struct exchange *download, struct peer client)
{
	client.window = 4096 >> client.header.tcp.scale;
	if (!ask_anew(download, client, ADMITTED))
		return false;
	peer_send(&download->server, ENDLESS_REPLY);
	peer_write(&download->server, span_of(filler(60000)));
	return true;
}

/* Takes one small window of the reply, and the server fills the room again. */
static void sip(struct exchange *download)
{
	struct peer *client = &download->client, *server = &download->server;

	scene_forget();
	client->expected += 2 * full_mss();
	peer_signal(client, ACK);
	server->next = server->box_acknowledged;
	peer_write(server, span_of(filler(60000)));
}

static void sipping_readers_do_not_keep_buffers_scarce(void **state)
{
	enum {
		READERS = 90
	};

	(void)state;
	BEGIN_SCALED();
	for (unsigned i = 0; i < READERS; i++)
		assert_true(start_download(&held[i], client_at(i, 0)));
	assert_true(gauge(BUFFERS) >= BUFFERS * 3 / 4);
	for (int round = 0; round < 7; round++) {
		scene_wait(700 * MS);
		for (unsigned i = 0; i < READERS; i++)
			sip(&held[i]);
	}
	assert_in_range(gauge(BUFFERS), BUFFERS / 2, BUFFERS * 11 / 16);
	assert_buyers_are_served();
}

static void one_address_gets_no_more_downloads_once_half_the_buffers_are_taken(void **state)
{
	(void)state;
	BEGIN_SCALED();
	for (unsigned i = 0; i < 100; i++)
		if (!start_download(&held[i], client_at(0, i)))
			assert_status(&held[i].client, 503);
	assert_in_range(gauge(BUFFERS), BUFFERS / 2, BUFFERS / 2 + 32);
	assert_buyers_are_served();
}

static void a_short_body_opens_no_large_window(void **state)
{
	(void)state;
	BEGIN_SCALED();
	assert_true(ask_anew(&held[0], new_client(), POST_HEAD("/any", 2) "\r\nx"));
	assert_in_range(peer_write(&held[0].client, span_of(filler(500000))), 1, 66000);
	assert_true(ask_anew(&held[1], new_client(), ENDLESS_UPLOAD));
	assert_true(peer_write(&held[1].client, span_of(filler(500000))) > 150000);
}

static void idle_connections_do_not_shut_out_a_carriers_buyers(void **state)
{
	(void)state;
	BEGIN_SCALED();
	for (unsigned i = 0; i < CONNECTIONS; i++)
		idle_client_at(i % 2 ? i : 0, i);
	for (unsigned i = 0; i < 4 * CAP; i++)
		assert_true(ask_anew(&held[i], client_at(0, CONNECTIONS + i), ADMITTED));
}

/* One byte far ahead costs the sender a packet and the box nine buffers. */
static void one_address_cannot_evict_a_buyer_between_head_and_body(void **state)
{
	(void)state;
	BEGIN_SCALED();
	for (unsigned i = 0; i < CONNECTIONS / 2; i++)
		held[i].client = idle_client_at(0, i);
	struct exchange order = {.client = client_asking(POST_HEAD("/buy/1", 2))};

	for (unsigned i = 0; i < CONNECTIONS / 2; i++) {
		held[i].client.next += i < 200 ? 14500 : 0;
		peer_send(&held[i].client, "x");
	}
	assert_true(events(CONNECTIONS_EVICTED) > 0);
	assert_true(ask(&order, "\r\nhi"));
}

static void one_address_cannot_use_up_the_admissions(void **state)
{
	enum {
		RING = 20 * 128
	};

	(void)state;
	BEGIN(.lcores = 1, .tables = {.admitted_connections_per_second = RING / 128});
	for (int lap = 0; lap < 3; lap++) {
		unsigned served = 0;

		for (unsigned i = 0; i < RING; i++)
			served += order_by(client_at(0, lap * RING + i), ADMITTED) == 200;
		assert_int_equal(served, RING / 2);
		for (unsigned i = 0; i < 100; i++)
			assert_int_equal(order_by(client_at(1, lap * RING + i), ADMITTED), 200);
		scene_wait(128 * SECONDS);
	}
}

/* Milliseconds would wrap 32 bits after 49.7 days, and old entries would look fresh. */
static void a_sale_after_seven_quiet_weeks_is_admitted(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .tables = {.admitted_connections_per_second = 1});
	for (int i = 0; i < 128; i++)
		assert_int_equal(order_by(new_client(), ADMITTED), 200);
	box_oversleep(scene.box, (UINT64_C(1) << 32) * MS);
	for (int i = 0; i < 128; i++)
		assert_int_equal(order_by(new_client(), ADMITTED), 200);
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(one_address_cannot_hold_every_server_connection),
		STORY(behind_a_proxy_the_cap_is_the_named_clients),
		STORY(a_trickle_does_not_keep_a_scarce_server_connection),
		STORY(a_trickle_is_enough_while_nothing_is_scarce),
		STORY(uploads_that_keep_pace_outlast_scarcity),
		STORY(a_slow_server_is_not_held_against_its_client),
		STORY(silent_tunnels_leave_server_connections_for_orders),
		STORY(unread_refusals_leave_buffers_for_orders),
		STORY(small_unread_replies_make_way_after_several_retransmissions),
		STORY(sipping_readers_do_not_keep_buffers_scarce),
		STORY(one_address_gets_no_more_downloads_once_half_the_buffers_are_taken),
		STORY(a_short_body_opens_no_large_window),
		STORY(idle_connections_do_not_shut_out_a_carriers_buyers),
		STORY(one_address_cannot_evict_a_buyer_between_head_and_body),
		STORY(one_address_cannot_use_up_the_admissions),
		STORY(a_sale_after_seven_quiet_weeks_is_admitted),
	};

	return TELL_ONCE(stories);
}
