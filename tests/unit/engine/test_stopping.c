/* A box that is told to stop: what it finishes, what it turns away, and when it is done. */
#include "unit/engine/story.h"

#define CLOSE "Connection: close\r\n"

/* Winds down as a driver does, and says whether the box was done within the time. */
static bool stops_within(uint64_t duration_ns)
{
	for (uint64_t end_ns = scene_now() + duration_ns; !box_wind_down(scene.box);
	     scene_wait(10 * MS))
		if (scene_now() >= end_ns)
			return false;
	return true;
}

static void assert_last_reply(struct peer *client, unsigned status)
{
	const char *reply = peer_read(client);

	assert_int_equal(status_of(reply), status);
	assert_contains(reply, CLOSE);
	assert_true(client->got_fin && !client->got_reset);
}

static void an_order_in_flight_gets_its_reply_and_then_the_box_stops(void **state)
{
	(void)state;
	BEGIN();
	struct exchange order = exchange_of(new_client(), POST("/buy/1"));

	assert_false(stops_within(5 * SECONDS));
	peer_send(&order.server, OK);
	assert_last_reply(&order.client, 200);
	assert_true(stops_within(0));
	peer_read(&order.server);
	assert_true(order.server.got_reset);
	assert_int_equal(requests(ADMITTED), 1);
	assert_int_equal(events(REQUESTS_CUT_OFF), 0);
	assert_true(box_is_drained(scene.box));
}

static void a_reply_that_is_lost_is_sent_again_before_the_box_stops(void **state)
{
	(void)state;
	BEGIN();
	struct exchange order = exchange_of(new_client(), POST("/buy/1"));

	assert_false(stops_within(200 * MS));
	peer_send(&order.server, OK);
	scene_forget();
	assert_false(stops_within(3 * SECONDS));
	assert_last_reply(&order.client, 200);
	assert_true(stops_within(0));
}

static void a_request_that_has_begun_to_arrive_is_served(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_asking("POST /buy/1 HTTP/1.1\r\n");

	assert_false(stops_within(2 * SECONDS));
	peer_send(&client, "Host: shop\r\nContent-Length: 2\r\n\r\nhi");

	struct peer server = accepted_server();
	assert_string_equal(body_of(peer_read(&server)), "hi");
	peer_send(&server, OK);
	assert_last_reply(&client, 200);
	assert_true(stops_within(0));
}

static void a_syn_is_reset_and_a_finished_handshake_has_a_moment_to_ask(void **state)
{
	(void)state;
	BEGIN();
	struct peer prompt = connected_client(), late = connected_client();
	struct peer newcomer = new_client();
	struct packet syn = peer_syn(&newcomer);

	assert_false(stops_within(50 * MS));
	scene_send(&syn);
	expect(&newcomer, RST | ACK);

	peer_send(&prompt, POST("/buy/1"));

	struct exchange order = {prompt, accepted_server()};
	peer_read(&order.server);
	assert_false(stops_within(200 * MS));
	peer_send(&late, POST("/buy/2"));
	assert_status(&late, 503);
	assert_no_server_called();
	peer_send(&order.server, OK);
	assert_last_reply(&order.client, 200);
	assert_true(stops_within(0));
}

static void an_idle_connection_is_closed_and_a_busy_one_is_told(void **state)
{
	(void)state;
	BEGIN();
	struct exchange idle = finished_exchange();
	struct peer busy = client_asking("GET /buy/gone HTTP/1.1\r\n");

	peer_send(&busy, "Host: shop\r\n\r\n");
	assert_status(&busy, 410);
	assert_false(stops_within(50 * MS));
	peer_send(&busy, SOLD_OUT);
	assert_last_reply(&busy, 410);

	assert_false(stops_within(100 * MS));
	peer_read(&idle.client);
	assert_true(idle.client.got_fin && !idle.client.got_reset);
	assert_true(stops_within(0));
}

static void an_idle_client_that_has_vanished_delays_the_stop_by_a_second(void **state)
{
	(void)state;
	BEGIN();
	finished_exchange();
	assert_true(stops_within(1200 * MS));
	assert_int_equal(events(REQUESTS_CUT_OFF), 0);
}

static void a_tunnel_is_closed_once_it_is_quiet(void **state)
{
#define UPGRADE "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
	(void)state;
	BEGIN();
	struct exchange tunnel =
		exchange_of(new_client(), "GET /live HTTP/1.1\r\nHost: shop\r\n" UPGRADE);

	peer_send(&tunnel.server, "HTTP/1.1 101 Switching Protocols\r\n" UPGRADE);
	assert_status(&tunnel.client, 101);
	for (int i = 0; i < 4; i++) {
		assert_false(stops_within(500 * MS));
		peer_send(&tunnel.server, "news");
		assert_string_equal(peer_read(&tunnel.client), "news");
	}
	assert_false(stops_within(1100 * MS));
	peer_read(&tunnel.client);
	assert_true(tunnel.client.got_fin && stops_within(0));
}

static void at_the_bound_both_legs_are_reset_and_nothing_is_sent_again(void **state)
{
	(void)state;
	BEGIN(.top_keys = "timeouts: {stop: 3s}");
	struct exchange order = exchange_of(new_client(), POST("/buy/1"));

	assert_false(stops_within(2900 * MS));
	assert_true(stops_within(100 * MS));
	assert_string_equal(peer_read(&order.client), "");
	assert_string_equal(peer_read(&order.server), "");
	assert_true(order.client.got_reset && order.server.got_reset);
	assert_no_server_called();
	assert_int_equal(events(REQUESTS_CUT_OFF), 1);
	assert_true(box_is_drained(scene.box));
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(an_order_in_flight_gets_its_reply_and_then_the_box_stops),
		STORY(a_reply_that_is_lost_is_sent_again_before_the_box_stops),
		STORY(a_request_that_has_begun_to_arrive_is_served),
		STORY(a_syn_is_reset_and_a_finished_handshake_has_a_moment_to_ask),
		STORY(an_idle_connection_is_closed_and_a_busy_one_is_told),
		STORY(an_idle_client_that_has_vanished_delays_the_stop_by_a_second),
		STORY(a_tunnel_is_closed_once_it_is_quiet),
		STORY(at_the_bound_both_legs_are_reset_and_nothing_is_sent_again),
	};

	return TELL(stories);
}
