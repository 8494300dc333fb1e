/* What connections, replies and counters go through in a reload. */
#include "door/wordings.h"
#include "unit/engine/reloading.h"

#define OTHER_SERVER "198.18.0.11"
#define ONLY_OTHER_SERVER .servers = "'" OTHER_SERVER ":8080'"
#define ONLY_PORT_81 .listen = "'" BOX_IPV4 ":81', '[" BOX_IPV6 "]:81'"
#define TRUSTS_ALL .service_keys = "trusted_proxies: ['198.0.0.0/8', '2001::/16'],"
#define FORWARDED "GET /buy/1 HTTP/1.1\r\nHost: shop\r\nX-Forwarded-For: 192.0.2.7\r\n\r\n"

#define route_requests(route, verdict) box_route_requests(scene.box, route, VERDICT_##verdict)

static const char *sold_out_saying(const char *body)
{
	return text("responses: {sold_out: {body: %s}}", body);
}

static void assert_is_other_server(const struct peer *server)
{
	struct address other = network_address(OTHER_SERVER);

	assert_true(address_equal(&server->header.source, &other));
}

static void assert_served(struct exchange *exchange)
{
	peer_send(&exchange->server, OK);
	assert_string_equal(body_of(peer_read(&exchange->client)), "ok");
}

static void both_legs_stay_open_and_the_next_request_meets_the_new_rules(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = finished_exchange();

	RELOAD(SHUFFLED);
	peer_send(&exchange.client, GET("/new"));
	assert_contains(peer_read(&exchange.server), "GET /new");
	assert_served(&exchange);
	peer_send(&exchange.client, GET("/new"));
	assert_status(&exchange.client, 429);
	assert_int_equal(events(BACKEND_CONNECTS), 1);
}

static void counters_carry_on_under_their_names_and_totals_never_fall(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = finished_exchange();

	RELOAD(SHUFFLED);
	assert_int_equal(route_requests("buy", ADMITTED), 1);
	assert_int_equal(route_requests("new", ADMITTED), 0);
	assert_int_equal(box_server(scene.box, 0).events[SERVER_REQUESTS], 0);
	assert_int_equal(box_server(scene.box, 1).events[SERVER_REQUESTS], 1);
	peer_send(&exchange.client, GET("/new"));
	peer_read(&exchange.server);

	RELOAD(.seed = 0);
	assert_int_equal(box_server(scene.box, 0).in_flight, 1);
	assert_served(&exchange);
	assert_int_equal(route_requests("buy", ADMITTED), 1);
	assert_int_equal(requests(ADMITTED), 2);
}

static void a_request_finishes_with_a_removed_route_pool_and_server(void **state)
{
	(void)state;
	BEGIN(.first_routes = "{name: old, path: /old, pool: old},",
	      .first_pools = "{name: old, servers: ['" OTHER_SERVER ":8080']},");
	struct exchange exchange = {.client = client_asking(GET("/old"))};

	exchange.server = peer_server(1);
	assert_is_other_server(&exchange.server);
	RELOAD(SHUFFLED);
	peer_accept(&exchange.server);
	assert_contains(peer_read(&exchange.server), "GET /old");
	RELOAD(.seed = 0);
	assert_served(&exchange);
	peer_read(&exchange.server);
	assert_true(exchange.server.got_fin);
	assert_false(exchange.client.got_fin);
}

static void a_removed_servers_idle_connections_close_and_a_new_server_is_found(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = finished_exchange();

	RELOAD(ONLY_OTHER_SERVER);
	peer_read(&exchange.server);
	assert_true(exchange.server.got_fin);
	peer_send(&exchange.client, ADMITTED);
	exchange.server = accepted_server();
	assert_is_other_server(&exchange.server);
	peer_read(&exchange.server);
	assert_served(&exchange);
}

static void a_request_that_a_removed_server_refuses_goes_to_the_new_one(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = {.client = client_asking(POST("/buy/1"))};
	struct peer removed = peer_server(1);

	RELOAD(ONLY_OTHER_SERVER);
	peer_signal(&removed, RST | ACK);
	exchange.server = accepted_server();
	assert_is_other_server(&exchange.server);
	assert_contains(peer_read(&exchange.server), "POST /buy/1");
	assert_served(&exchange);
}

static void servers_can_come_and_go_without_end(void **state)
{
	(void)state;
	BEGIN();
	for (unsigned round = 0; round < 150; round++) {
		char servers[8 * ADDRESS_TEXT_BYTES], *end = servers;

		for (unsigned i = 0; i < 8; i++)
			end += sprintf(end, "'[2001:db8::%x:%x]:80',", round + 1, i);
		RELOAD(.servers = servers);
		scene_wait(1 * MS);
	}
	RELOAD(ONLY_OTHER_SERVER);
	scene_wait(1 * MS);
	finished_exchange();
}

static void a_half_sent_reply_of_ours_ends_as_it_began(void **state)
{
	(void)state;
	BEGIN(.top_keys = sold_out_saying(filler(300000)));
	struct peer client = client_asking(SOLD_OUT);

	RELOAD(.top_keys = sold_out_saying("gone"), SHUFFLED);
	RELOAD(.top_keys = sold_out_saying("over"));
	assert_true(box_holds_former_policy(scene.box));
	assert_string_equal(body_of(peer_read(&client)), filler(300000));
	assert_false(box_holds_former_policy(scene.box));
	peer_send(&client, SOLD_OUT);
	assert_string_equal(body_of(peer_read(&client)), "over");
}

/* Its answer is lost. */
static struct packet refused_request(struct peer *client, const char *request)
{
	struct packet segment = peer_segment(client, ACK | PSH, span_of(request));

	scene_send(&segment);
	expect(client, ACK | FIN);
	return segment;
}

static void a_repeated_request_gets_the_refusal_it_got_before(void **state)
{
	(void)state;
	BEGIN(.top_keys = sold_out_saying("first"));
	struct peer client = connected_client();
	struct packet request = refused_request(&client, SOLD_OUT);

	RELOAD(.top_keys = sold_out_saying("other"));
	RELOAD(.top_keys = sold_out_saying(filler(5000)),
	       .first_routes = "{name: free, path: '/buy/gone'},");
	scene_send(&request);
	assert_string_equal(body_of(peer_read(&client)), "first");
	assert_true(client.got_fin);
	assert_no_server_called();
}

static void after_many_rewordings_it_gets_the_built_in_refusal(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .top_keys = sold_out_saying("first"));
	struct peer client = connected_client();
	struct packet request = refused_request(&client, SOLD_OUT);

	for (unsigned i = 0; i < WORDINGS_KEPT; i++) {
		struct peer other = connected_client();

		RELOAD(.top_keys = sold_out_saying(filler(10 + i)));
		refused_request(&other, SOLD_OUT);
	}
	scene_send(&request);
	assert_string_equal(body_of(peer_read(&client)), "{\"error\":\"sold_out\"}");
	peer_signal(&client, FIN | ACK);
	expect(&client, ACK);
	assert_no_server_called();
}

static void the_door_gives_a_new_reply_at_once(void **state)
{
	(void)state;
	BEGIN();
	for (unsigned length = 1; length < 10; length++) {
		RELOAD(.top_keys = sold_out_saying(filler(length + 5)));

		struct peer client = client_asking(SOLD_OUT);
		assert_string_equal(body_of(peer_read(&client)), filler(length + 5));
	}
}

static void a_removed_listener_finishes_its_requests_and_takes_no_more(void **state)
{
	(void)state;
	BEGIN();
	struct peer idle = client_asking("GET /bu"), late = new_client(), moved = new_client();
	struct exchange busy = exchange_of(new_client(), ADMITTED);
	struct packet syn = peer_syn(&late);

	RELOAD(ONLY_PORT_81);
	RELOAD(ONLY_PORT_81, SHUFFLED);
	peer_read(&idle);
	assert_true(idle.got_fin);
	scene_send(&syn);
	expect(&late, RST | ACK);

	peer_send(&busy.server, OK);
	assert_contains(peer_read(&busy.client), "Connection: close\r\n\r\nok");
	assert_true(busy.client.got_fin && !busy.client.got_reset);
	assert_false(box_holds_former_policy(scene.box));

	moved.header.tcp.destination_port = 81;
	peer_connect(&moved);
	peer_send(&moved, SOLD_OUT);
	assert_status(&moved, 410);
}

static void trust_in_a_proxy_begins_and_ends_on_its_open_connection(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = finished_exchange();

	RELOAD(TRUSTS_ALL);
	peer_send(&exchange.client, FORWARDED);
	assert_contains(peer_read(&exchange.server), "192.0.2.7");
	assert_served(&exchange);
	RELOAD(.seed = 0);
	peer_send(&exchange.client, FORWARDED);
	assert_int_equal(count_of(peer_read(&exchange.server), "192.0.2.7"), 0);
	assert_served(&exchange);
}

static void a_new_timeout_applies_to_a_wait_under_way(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = exchange_of(new_client(), ADMITTED);

	scene_wait(1 * SECONDS);
	RELOAD(.top_keys = "timeouts: {backend: 2s}");
	scene_wait(900 * MS);
	assert_int_equal(events(BACKEND_TIMEOUTS), 0);
	scene_wait(200 * MS);
	assert_status(&exchange.client, 504);
}

static void an_admitted_head_is_forwarded_though_the_size_limit_falls(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = {
		.client = client_asking(
			text("GET /buy/1 HTTP/1.1\r\nHost: shop\r\nX: %s\r\n\r\n", filler(9000)))};

	exchange.server = peer_server(1);
	RELOAD(.top_keys = "sizes: {head_bytes: 1024}");
	peer_accept(&exchange.server);
	assert_contains(peer_read(&exchange.server), filler(9000));
	assert_served(&exchange);
}

static void a_body_still_on_its_way_is_judged_by_the_new_rules(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_asking(POST_HEAD(
		"/order", 8) "Content-Type: application/x-www-form-urlencoded\r\n\r\nsku");

	RELOAD(.first_routes = "{name: new, path: /order, methods: POST, item: 'form:sku'},");
	peer_send(&client, "=gone");
	assert_status(&client, 410);
	assert_int_equal(route_requests("new", SOLD_OUT), 1);
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(both_legs_stay_open_and_the_next_request_meets_the_new_rules),
		STORY(counters_carry_on_under_their_names_and_totals_never_fall),
		STORY(a_request_finishes_with_a_removed_route_pool_and_server),
		STORY(a_removed_servers_idle_connections_close_and_a_new_server_is_found),
		STORY(a_request_that_a_removed_server_refuses_goes_to_the_new_one),
		STORY(servers_can_come_and_go_without_end),
		STORY(a_half_sent_reply_of_ours_ends_as_it_began),
		STORY(a_repeated_request_gets_the_refusal_it_got_before),
		STORY(after_many_rewordings_it_gets_the_built_in_refusal),
		STORY(the_door_gives_a_new_reply_at_once),
		STORY(a_removed_listener_finishes_its_requests_and_takes_no_more),
		STORY(trust_in_a_proxy_begins_and_ends_on_its_open_connection),
		STORY(a_new_timeout_applies_to_a_wait_under_way),
		STORY(an_admitted_head_is_forwarded_though_the_size_limit_falls),
		STORY(a_body_still_on_its_way_is_judged_by_the_new_rules),
	};

	return TELL(stories);
}
