/* A request keeps its place for as long as its server may be working on it, client or no client. */
#include <openssl/ssl.h> /* before A and B are macros */

#include "unit/engine/pooled.h"
#include "unit/engine/secure.h"

#define CAPPED "servers: [" A "], max_in_flight: 1, queue: 0"

#define assert_places_taken(count) assert_int_equal(report()->pools[0].in_flight, count)

static struct peer server_left_with(const char *request)
{
	struct exchange exchange = exchange_of(new_client(), request);

	peer_signal(&exchange.client, RST);
	peer_read(&exchange.server);
	return exchange.server;
}

static void clients_that_hang_up_do_not_overrun_the_cap(void **state)
{
	(void)state;
	BEGIN(POOL(CAPPED));
	struct peer server = server_left_with(POST("/p/1"));

	assert_false(server.got_reset || server.got_fin);
	assert_int_equal(gauge(CONNECTIONS), 0);
	assert_int_equal(box_server(scene.box, 0).in_flight, 1);
	peer_send(&server, "HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\n");
	scene_wait(20 * SECONDS);
	struct peer refused = client_asking(POST("/p/1"));
	assert_status(&refused, 503);

	peer_send(&server, "Content-Length: 9\r\n\r\n");
	assert_int_equal(box_server(scene.box, 0).in_flight, 0);
	serve(POST("/p/1"), REPLY(200));
}

static void without_a_cap_the_server_is_reset_at_once(void **state)
{
	(void)state;
	BEGIN(POOL("servers: [" A "]"));
	assert_true(server_left_with(POST("/p/1")).got_reset);
}

static void a_request_that_was_never_sent_holds_nothing(void **state)
{
	(void)state;
	BEGIN(POOL(CAPPED));
	struct peer client = client_asking(POST("/p/1"));

	assert_places_taken(1);
	peer_signal(&client, RST);
	assert_places_taken(0);
}

static void a_body_cut_short_resets_its_server_and_keeps_the_place_for_a_second(void **state)
{
	static const uint8_t endings[] = {FIN | ACK, RST};

	(void)state;
	BEGIN(POOL(CAPPED));
	for (size_t i = 0; i < ARRAY_LENGTH(endings); i++) {
		struct exchange exchange = exchange_of(new_client(), POST_HEAD("/p/1", 1) "\r\n");

		peer_signal(&exchange.client, endings[i]);
		peer_read(&exchange.server);
		assert_true(exchange.server.got_reset);
		peer_send(&exchange.server, OK);
		scene_wait(990 * MS);
		assert_places_taken(1);
		scene_wait(20 * MS);
		assert_places_taken(0);
	}
}

static void a_bad_record_is_no_way_out(void **state)
{
	(void)state;
	BEGIN(POOL(CAPPED), .service_keys = tls_keys(1, ""));
	struct secure_client *client = secure_client();

	secure_send(client, POST("/p/1"));
	struct peer server = accepted_server();
	peer_read(&server);
	peer_send(&client->peer, "this is no record");
	assert_int_equal(events(TLS_BAD_RECORDS), 1);
	assert_places_taken(1);
	peer_signal(&server, RST);
	assert_places_taken(0);
}

static void the_breaker_hears_how_it_ends_and_a_trial_stays_the_only_one(void **state)
{
	(void)state;
	BEGIN(POOL("servers: [" A "], max_in_flight: 9, breaker: {requests: 2, failing: 100%, "
		   "max_open: 100%}"));
	struct peer server = server_left_with(POST("/p/1"));

	peer_send(&server, REPLY(503));
	server_left_with(POST("/p/1"));
	scene_wait(30 * SECONDS + 10 * MS);
	assert_state(0, "breaker_open");
	assert_places_taken(0);

	scene_wait(5 * SECONDS);
	server = server_left_with(POST("/p/1"));
	struct peer refused = client_asking(POST("/p/1"));
	assert_status(&refused, 503);
	peer_send(&server, OK);
	assert_state(0, "up");
}

static void least_requests_counts_it_until_its_reply(void **state)
{
	unsigned used = 0;

	(void)state;
	BEGIN(POOL("balance: least_requests, max_in_flight: 9, servers: [" A "," B "]"),
	      .lcores = 1);
	struct peer server = server_left_with(POST("/p/1"));

	for (unsigned i = 0; i < 4; i++)
		assert_int_not_equal(serve(GET("/p/1"), REPLY(200)), number_of(&server));
	peer_send(&server, OK);
	for (unsigned i = 0; i < 2; i++)
		used |= 1u << serve(GET("/p/1"), REPLY(200));
	assert_int_equal(used, 3);
}

static void it_follows_its_pool_through_a_reload_and_outlives_it(void **state)
{
	(void)state;
	BEGIN(POOL("balance: least_requests, max_in_flight: 2, servers: [" A "]"));
	struct peer first = server_left_with(POST("/p/1")), second = server_left_with(POST("/p/1"));

	RELOAD(.first_pools = "{name: new, servers: [" B "]}, {name: p, " CAPPED "},");
	assert_int_equal(report()->pools[1].in_flight, 2);
	peer_send(&first, OK);
	assert_int_equal(report()->pools[1].in_flight, 1);
	assert_int_equal(box_server(scene.box, 1).in_flight, 1);

	RELOAD(.first_pools = "{name: new, max_in_flight: 1, servers: [" B "]},");
	peer_send(&second, OK);
	assert_places_taken(0);
	assert_int_equal(box_server(scene.box, 0).in_flight, 0);
}

static void a_stop_does_not_wait_for_it(void **state)
{
	(void)state;
	BEGIN(POOL(CAPPED));
	struct peer server = server_left_with(POST("/p/1"));

	box_wind_down(scene.box);
	scene_wait(1100 * MS);
	assert_true(box_wind_down(scene.box));
	peer_read(&server);
	assert_true(server.got_reset);
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(clients_that_hang_up_do_not_overrun_the_cap),
		STORY(without_a_cap_the_server_is_reset_at_once),
		STORY(a_request_that_was_never_sent_holds_nothing),
		STORY(a_body_cut_short_resets_its_server_and_keeps_the_place_for_a_second),
		SECURE_STORY(a_bad_record_is_no_way_out),
		STORY(the_breaker_hears_how_it_ends_and_a_trial_stays_the_only_one),
		STORY(least_requests_counts_it_until_its_reply),
		STORY(it_follows_its_pool_through_a_reload_and_outlives_it),
		STORY(a_stop_does_not_wait_for_it),
	};

	return TELL(stories);
}
