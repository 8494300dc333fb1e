/* A pool's cap, its queue, and what is shed. */
#include <openssl/ssl.h> /* before A and B are macros */

#include "unit/engine/pooled.h"
#include "unit/engine/secure.h"

#define ONE "servers: [" A "]"
#define ONE_PLACE ONE ", max_in_flight: 1"

static struct exchange occupy(void)
{
	return exchange_of(new_client(), GET("/p/0"));
}

static struct peer waiting_client(const char *request)
{
	struct peer client = client_asking(request);

	scene_wait(1 * MS);
	assert_string_equal(peer_read(&client), "");
	assert_no_server_called();
	return client;
}

static void vacate(struct peer *server)
{
	answer(server, REPLY(200));
	scene_wait(1 * MS);
}

static struct peer server_asked(const char *part)
{
	struct peer server = accepted_server();

	assert_int_equal(count_of(peer_read(&server), part), 1);
	assert_no_server_called();
	return server;
}

static void the_cap_and_the_queue_are_exact_and_the_rest_is_refused_at_the_door(void **state)
{
	(void)state;
	BEGIN(POOL(ONE ", max_in_flight: 3, queue: 8"));
	struct peer server = occupy().server;

	occupy();
	occupy();
	for (unsigned i = 1; i <= 8; i++)
		waiting_client(text(GET("/p/%u"), i));
	struct peer refused = client_asking(GET("/token"));
	assert_contains(peer_read(&refused), "overloaded");
	assert_int_equal(events(DOOR_REFUSALS), 1);

	for (unsigned i = 1; i <= 8; i++) {
		vacate(&server);
		server = server_asked(text("GET /p/%u ", i));
	}
	vacate(&server);
	serve(GET("/token"), REPLY(200));
	assert_int_equal(requests(ADMITTED), 12);
	assert_int_equal(requests(OVERLOADED), 1);
}

static void a_wait_in_vain_spends_nothing_and_keeps_the_connection(void **state)
{
	(void)state;
	BEGIN(POOL(ONE_PLACE));
	struct peer server = occupy().server, client = waiting_client(POST("/token"));

	scene_wait(990 * MS);
	assert_string_equal(peer_read(&client), "");
	scene_wait(10 * MS);
	assert_status(&client, 503);
	assert_int_equal(requests(OVERLOADED), 1);
	assert_int_equal(events(QUEUE_REFUSALS), 1);
	vacate(&server);
	assert_no_server_called();

	peer_send(&client, POST("/token"));
	server_asked("POST /token");
}

static void a_waiter_is_judged_again_and_a_refused_one_passes_its_turn_on(void **state)
{
	(void)state;
	BEGIN(POOL(ONE_PLACE ", queue: 4"));
	struct peer server = occupy().server, too_late = waiting_client(GET("/p/last"));

	waiting_client(GET("/token"));
	struct peer second = waiting_client(GET("/token"));
	waiting_client(GET("/p/1"));
	box_set_sold_out(scene.box, "last", true);
	vacate(&server);
	assert_status(&too_late, 410);
	server = server_asked("/token");
	vacate(&server);
	assert_status(&second, 429);
	server_asked("/p/1");
}

static void a_waiter_whose_last_server_has_gone_spends_nothing(void **state)
{
	struct pool_orders orders = {.drained_count = 1,
				     .drained = {{network_address(SERVER_IPV4), FIRST_PORT}}};

	(void)state;
	BEGIN(POOL(ONE_PLACE));
	struct peer server = occupy().server, client = waiting_client(GET("/token"));

	pools_obey(box_pools(scene.box), &orders, scene_now());
	vacate(&server);
	assert_status(&client, 503);
	pools_obey(box_pools(scene.box), &(struct pool_orders){0}, scene_now());
	serve(GET("/token"), REPLY(200));
}

static void a_waiters_body_is_invited_at_its_turn_and_arrives_once(void **state)
{
	(void)state;
	BEGIN(POOL(ONE_PLACE));
	struct peer server = occupy().server;
	struct peer client = waiting_client(POST_HEAD("/p/1", 5) "Expect: 100-continue\r\n\r\n");

	vacate(&server);
	assert_int_equal(count_of(peer_read(&client), "100 Continue"), 1);
	peer_send(&client, "order");
	server_asked("\r\n\r\norder");
}

static void a_pipelined_request_joins_the_end_of_the_queue(void **state)
{
	(void)state;
	BEGIN(POOL(ONE_PLACE ", queue: 2"));
	struct peer server = occupy().server, client = waiting_client(GET("/p/1") GET("/p/3"));

	waiting_client(GET("/p/2"));
	for (unsigned i = 1; i <= 3; i++) {
		vacate(&server);
		server = server_asked(text("GET /p/%u ", i));
	}
	vacate(&server);
	assert_int_equal(count_of(peer_read(&client), "HTTP/1.1 200"), 2);
}

static void a_tls_waiter_keeps_its_records_until_its_turn(void **state)
{
	(void)state;
	BEGIN(POOL(ONE_PLACE), .service_keys = tls_keys(1, ""));
	struct secure_client *first = secure_client(), *waiter = secure_client();
	struct secure_client *refused = secure_client();

	secure_send(first, GET("/p/0"));
	struct peer server = accepted_server();
	peer_read(&server);
	secure_send(waiter, POST_HEAD("/token", 5) "\r\nor");
	secure_send(waiter, "der");
	secure_send(refused, GET("/p/1"));
	assert_int_equal(status_of(secure_read(refused)), 503);
	scene_wait(1010 * MS);
	assert_int_equal(status_of(secure_read(waiter)), 503);

	secure_send(waiter, POST_HEAD("/token", 5) "\r\nag");
	secure_send(waiter, "ain");
	assert_no_server_called();
	answer(&server, REPLY(200));
	scene_wait(1 * MS);
	server = accepted_server();
	assert_string_equal(body_of(peer_read(&server)), "again");
	peer_send(&server, OK);
	assert_string_equal(body_of(secure_read(waiter)), "ok");
}

static void every_end_of_a_request_frees_its_place(void **state)
{
	(void)state;
	BEGIN(POOL(ONE_PLACE));
	struct exchange exchange = occupy();
	struct peer waiter = waiting_client(GET("/p/1"));

	peer_signal(&waiter, RST);
	peer_signal(&exchange.server, RST);
	exchange = exchange_of(new_client(), "GET /p/1 HTTP/1.1\r\nHost: shop\r\n"
					     "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
	peer_send(&exchange.server,
		  "HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
	occupy();
	assert_int_equal(events(REQUESTS_QUEUED), 1);
}

static void a_client_that_dawdles_in_the_last_place_loses_it(void **state)
{
	(void)state;
	BEGIN(POOL(ONE_PLACE));
	struct exchange dawdler = exchange_of(new_client(), POST_HEAD("/p/1", 9999) "\r\n");

	for (unsigned second = 0; second < 10 && !events(CLIENT_TIMEOUTS); second++) {
		peer_send(&dawdler.client, "x");
		peer_read(&dawdler.server);
		scene_wait(1 * SECONDS);
		assert_true(second >= 7 || !events(CLIENT_TIMEOUTS)); /* it may be losing packets */
	}
	scene_wait(1010 * MS); /* see test_orphans.c */
	occupy();
}

static void a_reload_keeps_waiters_and_a_new_cap_counts_what_is_in_flight(void **state)
{
	(void)state;
	BEGIN(POOL(ONE));
	struct peer first = occupy().server, second = occupy().server;

	RELOAD(POOL(ONE_PLACE ", queue: 2"));
	waiting_client(GET("/p/1"));
	waiting_client(GET("/p/2"));
	RELOAD(.first_routes = ROUTES,
	       .first_pools = "{name: new, servers: [" B "]}, {name: p, " ONE_PLACE "},");
	vacate(&first);
	assert_no_server_called();
	vacate(&second);
	server_asked("/p/1");
	RELOAD(POOL(ONE));
	scene_wait(1 * MS);
	server_asked("/p/2");
}

static void the_waiters_of_a_removed_pool_go_where_the_new_policy_says(void **state)
{
	(void)state;
	BEGIN(POOL(ONE_PLACE));
	struct exchange exchange = occupy();

	waiting_client(GET("/p/1"));
	RELOAD(.servers = B);
	scene_wait(1 * MS);
	struct peer server = server_asked("/p/1");
	assert_int_equal(number_of(&server), 1);
	vacate(&exchange.server);
	assert_status(&exchange.client, 200);
}

static void a_waiter_at_a_removed_listener_is_closed_unjudged(void **state)
{
	(void)state;
	BEGIN(POOL(ONE_PLACE));
	struct peer server = occupy().server, client = waiting_client(GET("/p/1"));

	RELOAD(POOL(ONE_PLACE), .listen = "'" BOX_IPV4 ":81'");
	vacate(&server);
	assert_no_server_called();
	peer_read(&client);
	assert_true(client.got_fin);
}

static void a_stop_waits_for_the_queue(void **state)
{
	(void)state;
	BEGIN(POOL(ONE_PLACE));
	struct peer server = occupy().server, client = waiting_client(GET("/p/1"));

	box_wind_down(scene.box);
	scene_wait(500 * MS);
	assert_false(box_wind_down(scene.box));
	vacate(&server);
	server = server_asked("/p/1");
	vacate(&server);
	assert_status(&client, 200);
}

static void the_cap_holds_in_a_dry_run(void **state)
{
	(void)state;
	BEGIN(POOL(ONE_PLACE), .service_keys = "dry_run: true,", .lcores = 1);
	struct peer server = occupy().server;

	waiting_client(POST("/p/1"));
	struct peer refused = client_asking(GET("/p/2"));
	assert_status(&refused, 503);
	vacate(&server);
	server_asked("\r\n\r\nhi");
}

static void a_pool_is_slow_before_its_late_replies_come(void **state)
{
	struct peer servers[5];

	(void)state;
	BEGIN(POOL(ONE));
	for (unsigned i = 0; i < ARRAY_LENGTH(servers); i++)
		servers[i] = occupy().server;
	scene_wait(990 * MS);
	serve(GET("/low"), REPLY(200));
	scene_wait(20 * MS);
	struct peer low = client_asking(GET("/low"));
	assert_status(&low, 503);
	assert_int_equal(events(DOOR_REFUSALS), 1);

	for (unsigned i = 0; i < ARRAY_LENGTH(servers); i++)
		vacate(&servers[i]);
	assert_true(report()->pools[0].is_slow);
	for (unsigned i = 0; i < 6; i++)
		serve(GET("/p/1"), REPLY(200));
	serve(GET("/low"), REPLY(200));
}

static void slow_uploads_do_not_make_a_pool_slow(void **state)
{
	(void)state;
	BEGIN(POOL(ONE));
	for (unsigned i = 0; i < 10; i++)
		exchange_of(new_client(), POST_HEAD("/p/1", 2) "\r\nh");
	scene_wait(2 * SECONDS);
	serve(GET("/low"), REPLY(200));
}

static void the_door_and_the_connection_together_shed_the_share_once(void **state)
{
	struct pool_orders orders = {.shed_count = 1,
				     .shed = {{route_identity(SPAN("shop"), SPAN("p")), 0, 50}}};

	(void)state;
	BEGIN(POOL(ONE));
	pools_obey(box_pools(scene.box), &orders, scene_now());
	for (unsigned i = 0; i < 200; i++) {
		client_asking(GET("/p/1"));
		scene_wait(1 * MS);
	}
	assert_in_range(requests(OVERLOADED), 75, 125);
	assert_int_equal(events(DOOR_REFUSALS), requests(OVERLOADED));
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(the_cap_and_the_queue_are_exact_and_the_rest_is_refused_at_the_door),
		STORY(a_wait_in_vain_spends_nothing_and_keeps_the_connection),
		STORY(a_waiter_is_judged_again_and_a_refused_one_passes_its_turn_on),
		STORY(a_waiter_whose_last_server_has_gone_spends_nothing),
		STORY(a_waiters_body_is_invited_at_its_turn_and_arrives_once),
		STORY(a_pipelined_request_joins_the_end_of_the_queue),
		SECURE_STORY(a_tls_waiter_keeps_its_records_until_its_turn),
		STORY(every_end_of_a_request_frees_its_place),
		STORY(a_client_that_dawdles_in_the_last_place_loses_it),
		STORY(a_reload_keeps_waiters_and_a_new_cap_counts_what_is_in_flight),
		STORY(the_waiters_of_a_removed_pool_go_where_the_new_policy_says),
		STORY(a_waiter_at_a_removed_listener_is_closed_unjudged),
		STORY(a_stop_waits_for_the_queue),
		STORY(the_cap_holds_in_a_dry_run),
		STORY(a_pool_is_slow_before_its_late_replies_come),
		STORY(slow_uploads_do_not_make_a_pool_slow),
		STORY(the_door_and_the_connection_together_shed_the_share_once),
	};

	return TELL(stories);
}
