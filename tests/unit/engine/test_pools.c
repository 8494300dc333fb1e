/* Balancing, breakers and health checks, as servers see them. */
#include "unit/engine/pooled.h"

#define TWO "servers: [" A "," B "]"
#define CHECKED "servers: [" A "], health: {path: /up, timeout: 500ms}"

static void a_user_has_one_server_on_every_lcore(void **state)
{
	unsigned used = 0;

	(void)state;
	BEGIN(POOL("balance: hash_user, servers: [" A "," B "," C "]"));
	for (unsigned user = 0; user < 12; user++) {
		const char *request =
			text("GET /p/1 HTTP/1.1\r\nHost: shop\r\nCookie: uid=%u\r\n\r\n", user);
		unsigned server = serve(request, REPLY(200));

		for (unsigned i = 0; i < 4; i++)
			assert_int_equal(serve(request, REPLY(200)), server);
		used |= 1u << server;
	}
	assert_int_equal(used, 7);
}

static void least_requests_counts_every_lcores_requests(void **state)
{
	(void)state;
	BEGIN(POOL("balance: least_requests, " TWO));
	struct exchange slow = exchange_of(new_client(), GET("/p/1"));

	for (unsigned i = 0; i < 12; i++)
		assert_int_not_equal(serve(GET("/p/1"), REPLY(200)), number_of(&slow.server));
	struct exchange other = exchange_of(new_client(), GET("/p/1"));
	peer_signal(&slow.client, RST);
	for (unsigned i = 0; i < 12; i++)
		assert_int_not_equal(serve(GET("/p/1"), REPLY(200)), number_of(&other.server));
}

static void a_drained_server_finishes_its_request_and_gets_no_other(void **state)
{
	(void)state;
	BEGIN(POOL(TWO), .lcores = 1);
	struct exchange exchange = exchange_of(new_client(), GET("/p/1"));
	struct pool_orders orders = {.drained_count = 1,
				     .drained = {{network_address(SERVER_IPV4), FIRST_PORT}}};

	pools_obey(box_pools(scene.box), &orders, scene_now());
	peer_send(&exchange.server, OK);
	assert_status(&exchange.client, 200);
	for (unsigned i = 0; i < 4; i++)
		assert_int_equal(serve(GET("/p/1"), REPLY(200)), 1);
}

/* Any item will do, and its server is the one that it returns. */
#define STICKY "balance: hash_item, " TWO

static unsigned serve_times(unsigned times, const char *reply)
{
	while (--times)
		serve(POST("/p/1"), reply);
	return serve(POST("/p/1"), reply);
}

static void twenty_failures_over_all_lcores_open_a_breaker_until_a_trial_passes(void **state)
{
	(void)state;
	BEGIN(POOL(STICKY));
	serve_times(30, REPLY(500));
	serve_times(3, REPLY(502));
	serve_times(3, REPLY(503));
	unsigned failing = serve_times(3, REPLY(504));
	assert_state(failing, "up");
	serve_times(1, REPLY(503));
	assert_state(failing, "breaker_open");
	assert_int_equal(box_server(scene.box, failing).events[SERVER_BREAKER_OPENINGS], 1);
	assert_int_not_equal(serve_times(1, REPLY(200)), failing);

	scene_wait(5 * SECONDS);
	struct exchange trial = exchange_of(new_client(), POST("/p/1"));
	assert_int_equal(number_of(&trial.server), failing);
	assert_int_not_equal(serve_times(8, REPLY(200)), failing);
	peer_signal(&trial.client, RST);
	assert_int_equal(serve_times(1, REPLY(200)), failing);
	assert_state(failing, "up");
}

static void refused_connections_count_while_orders_go_elsewhere_once(void **state)
{
	unsigned failing = 0;

	(void)state;
	BEGIN(POOL(STICKY));
	for (unsigned i = 0; i < 20; i++) {
		struct peer client = client_asking(POST("/p/1")), refusing = peer_server(0);

		failing = number_of(&refusing);
		assert_state(failing, "up");
		peer_signal(&refusing, RST | ACK);
		struct peer server = accepted_server();
		assert_int_equal(count_of(peer_read(&server), "POST"), 1);
		answer(&server, REPLY(200));
		assert_status(&client, 200);
	}
	assert_state(failing, "breaker_open");
}

static void silence_counts_and_an_order_is_not_sent_again(void **state)
{
	struct exchange exchanges[20];

	(void)state;
	BEGIN(POOL(STICKY));
	for (unsigned i = 0; i < 20; i++)
		exchanges[i] = exchange_of(new_client(), POST("/p/1"));
	scene_wait(30 * SECONDS + 10 * MS);
	assert_status(&exchanges[19].client, 504);
	assert_state(number_of(&exchanges[0].server), "breaker_open");
	assert_no_server_called();
}

static struct peer checked_server(void)
{
	struct peer server = accepted_server();

	assert_contains(peer_read(&server), "GET /up HTTP/1.1\r\nHost: " SERVER_IPV4 ":9000\r\n");
	assert_no_server_called();
	return server;
}

static void answer_check(const char *reply)
{
	struct peer server = checked_server();

	answer(&server, reply);
	assert_false(server.got_reset);
	scene_wait(1 * SECONDS);
}

static void three_failed_checks_take_a_server_out_and_two_bring_it_back(void **state)
{
	(void)state;
	BEGIN(POOL(CHECKED));
	answer_check(REPLY(500));
	answer_check(REPLY(500));
	answer_check(REPLY(302));
	answer_check(REPLY(404));
	answer_check("nonsense\r\n\r\n");
	assert_state(0, "up");
	answer_check("HTTP/1.1 200 OK\r\n");
	assert_state(0, "unhealthy");

	struct peer client = client_asking(GET("/token"));
	assert_status(&client, 503);
	assert_int_equal(events(DOOR_REFUSALS), 1);

	answer_check("HTTP/1.1 103 Hints\r\n\r\n" OK);
	assert_state(0, "unhealthy");
	answer_check(OK);
	assert_state(0, "up");
	checked_server();
	serve(GET("/token"), REPLY(200));
	assert_int_equal(box_server(scene.box, 0).events[SERVER_FAILED_CHECKS], 5);
	assert_int_equal(box_server(scene.box, 0).events[SERVER_REQUESTS], 1);
}

static void a_check_fails_by_refusal_or_by_silence_at_either_stage(void **state)
{
	(void)state;
	BEGIN(POOL(CHECKED));
	struct peer refusing = peer_server(0);

	peer_signal(&refusing, RST | ACK);
	scene_wait(1 * SECONDS);
	peer_server(0);
	scene_wait(900 * MS);
	scene_forget();
	scene_wait(100 * MS);
	checked_server();
	scene_wait(490 * MS);
	assert_state(0, "up");
	scene_wait(20 * MS);
	assert_state(0, "unhealthy");
}

static void checks_follow_their_server_through_reloads_and_end_with_their_key(void **state)
{
	(void)state;
	BEGIN(POOL(CHECKED));
	answer_check(REPLY(500));
	answer_check(REPLY(500));
	struct peer server = checked_server();

	RELOAD(.first_pools = "{name: new, servers: [" B "]}, {name: p, " CHECKED "},");
	answer(&server, REPLY(500));
	assert_state(0, "up");
	assert_state(1, "unhealthy");
	scene_wait(1 * SECONDS);
	server = checked_server();

	RELOAD(POOL("servers: [" A "]"));
	peer_read(&server);
	assert_true(server.got_reset);
	assert_state(0, "up");
	scene_wait(10 * SECONDS);
	assert_no_server_called();
}

static void a_hot_item_moves_to_its_own_pool_by_the_rate_of_all_lcores(void **state)
{
	(void)state;
	BEGIN(.first_pools = "{name: p, servers: [" A "]}, {name: hot, servers: [" B "]},",
	      .first_routes =
		      "{path: '/p/{item}', pool: p, hot: {pool: hot, items: 7, rate: 10/s}},");
	assert_int_equal(serve(GET("/p/7"), REPLY(200)), 1);
	for (unsigned i = 0; i < 10; i++)
		assert_int_equal(serve(GET("/p/1"), REPLY(200)), 0);
	serve(GET("/p/1"), REPLY(200));
	assert_int_equal(serve(GET("/p/1"), REPLY(200)), 1);
	assert_int_equal(serve(GET("/p/2"), REPLY(200)), 0);
	scene_wait(30 * SECONDS);
	assert_int_equal(serve(GET("/p/1"), REPLY(200)), 0);
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(a_user_has_one_server_on_every_lcore),
		STORY(least_requests_counts_every_lcores_requests),
		STORY(a_drained_server_finishes_its_request_and_gets_no_other),
		STORY(twenty_failures_over_all_lcores_open_a_breaker_until_a_trial_passes),
		STORY(refused_connections_count_while_orders_go_elsewhere_once),
		STORY(silence_counts_and_an_order_is_not_sent_again),
		STORY(three_failed_checks_take_a_server_out_and_two_bring_it_back),
		STORY(a_check_fails_by_refusal_or_by_silence_at_either_stage),
		STORY(checks_follow_their_server_through_reloads_and_end_with_their_key),
		STORY(a_hot_item_moves_to_its_own_pool_by_the_rate_of_all_lcores),
	};

	return TELL(stories);
}
