/* Promise 5: what each table does when it is full. One lcore, so that the sizes are exact. */
#include "unit/engine/story.h"

#define HALF_A_HEAD "GET /buy/1 HTTP/1.1\r\n"

static void assert_refusals_still_work(void)
{
	struct peer client = client_asking(SOLD_OUT);

	assert_status(&client, 410);
}

static void assert_overloaded(struct peer client)
{
	assert_status(&client, 503);
	assert_no_server_called();
}

static void assert_finishes(struct exchange *exchange)
{
	peer_send(&exchange->server, OK);
	assert_status(&exchange->client, 200);
}

static void requests_in_flight_are_never_evicted_and_refusals_go_on(void **state)
{
	struct exchange exchanges[4];

	(void)state;
	BEGIN(.lcores = 1, .tables = {.connections = 4, .unfinished_connections = 2});
	for (size_t i = 0; i < ARRAY_LENGTH(exchanges); i++)
		exchanges[i] =
			exchange_of(new_client(), i % 2 ? ADMITTED : POST_HEAD("/buy/1", 9) "\r\n");

	assert_overloaded(client_asking(ADMITTED));
	assert_overloaded(client_asking(HALF_A_HEAD));
	assert_refusals_still_work();
	assert_int_equal(events(CONNECTIONS_FULL), 2);
	assert_int_equal(events(CONNECTIONS_EVICTED), 0);
	for (size_t i = 0; i < ARRAY_LENGTH(exchanges); i++)
		assert_finishes(&exchanges[i]);
}

static void a_reply_that_is_not_yet_acknowledged_is_still_in_flight(void **state)
{
	struct exchange exchanges[4];

	(void)state;
	BEGIN(.lcores = 1, .tables = {.connections = 4});
	for (size_t i = 0; i < ARRAY_LENGTH(exchanges); i++)
		exchanges[i] = exchange_of(new_client(), ADMITTED);
	for (size_t i = 0; i < ARRAY_LENGTH(exchanges); i++)
		peer_send(&exchanges[i].server, OK);
	assert_overloaded(client_asking(ADMITTED));
}

static void the_oldest_idle_connection_makes_room(void **state)
{
	struct peer idle[4];

	(void)state;
	BEGIN(.lcores = 1, .tables = {.connections = 4});
	for (size_t i = 0; i < ARRAY_LENGTH(idle); i++) {
		struct exchange exchange = finished_exchange();

		peer_signal(&exchange.server, RST);
		idle[i] = exchange.client;
		scene_wait(1 * SECONDS);
	}
	finished_exchange();
	for (size_t i = 0; i < ARRAY_LENGTH(idle); i++) {
		peer_read(&idle[i]);
		assert_int_equal(idle[i].got_reset, i == 0);
	}
	assert_int_equal(events(CONNECTIONS_EVICTED), 1);
}

static void the_oldest_unfinished_request_makes_room(void **state)
{
	struct peer clients[5];

	(void)state;
	BEGIN(.lcores = 1, .tables = {.unfinished_connections = 4});
	for (size_t i = 0; i < ARRAY_LENGTH(clients); i++)
		clients[i] = client_asking(HALF_A_HEAD);
	assert_int_equal(gauge(UNFINISHED_CONNECTIONS), 4);
	for (size_t i = 0; i < ARRAY_LENGTH(clients); i++) {
		peer_read(&clients[i]);
		assert_int_equal(clients[i].got_reset, i == 0);
	}
}

static void a_later_request_left_unfinished_shares_the_same_bound(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .tables = {.unfinished_connections = 4});
	for (int i = 0; i < 12; i++) {
		struct exchange exchange = finished_exchange();

		peer_signal(&exchange.server, RST);
		peer_send(&exchange.client, HALF_A_HEAD);
		assert_in_range(gauge(UNFINISHED_CONNECTIONS), 1, 4);
	}
}

static struct peer neighbour_of(struct peer client, unsigned number, const char *request)
{
	client.header.tcp.source_port = 1000 + number;
	if (telling->is_ipv6) /* one customer holds a whole /64 */
		client.header.source.bytes[15] = number;
	peer_connect(&client);
	peer_send(&client, request);
	return client;
}

static void the_cap_per_address_bites_only_under_pressure(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .tables = {.unfinished_connections = 32, .connections_per_address = 4});
	struct peer carrier = new_client();

	for (unsigned i = 0; i < 32; i++)
		neighbour_of(carrier, i, HALF_A_HEAD);
	assert_in_range(gauge(CONNECTIONS), 16, 17);
	assert_int_equal(events(CONNECTIONS_CAPPED), 32 - gauge(CONNECTIONS));
	assert_overloaded(neighbour_of(carrier, 40, ADMITTED));
	exchange_of(new_client(), ADMITTED);

	struct peer allowed = carrier;
	allowed.header.tcp.source_port = 999;
	box_list_address(scene.box, LIST_ALLOWLIST, &allowed.header.source);
	exchange_of(allowed, ADMITTED);
}

static void without_room_to_remember_a_cookie_nobody_is_admitted(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .tables = {.admitted_connections_per_second = 1});
	for (int i = 0; i < 128; i++) {
		struct exchange exchange = finished_exchange();

		peer_signal(&exchange.client, RST);
		peer_signal(&exchange.server, RST);
	}
	assert_overloaded(client_asking(ADMITTED));
	assert_int_equal(events(ADMISSIONS_FULL), 1);
	assert_refusals_still_work();

	scene_wait(128 * SECONDS);
	finished_exchange();
}

static void refusals_past_their_rate_are_given_and_the_forgetting_is_counted(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .tables = {.refusals_per_second = 10});
	for (int i = 0; i < 130; i++)
		assert_refusals_still_work();
	assert_int_equal(events(REFUSALS_FORGOTTEN), 30);

	scene_wait(10125 * MS);
	for (int i = 0; i < 100; i++)
		assert_refusals_still_work();
	assert_int_equal(events(REFUSALS_FORGOTTEN), 30);
}

static void without_a_server_connection_the_answer_is_503_and_costs_no_token(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .tables = {.backend_connections = 1});
	struct exchange busy = exchange_of(new_client(), ADMITTED);
	struct peer client = client_asking(GET("/once/1"));

	assert_status(&client, 503);
	assert_int_equal(events(BACKENDS_FULL), 1);
	assert_int_equal(requests(ADMITTED), 1);
	assert_refusals_still_work();

	assert_finishes(&busy);
	struct peer again = neighbour_of(client, client.header.source.bytes[15], GET("/once/1"));
	assert_string_equal(peer_read(&again), "");
	assert_memory_equal(peer_read(&busy.server), "GET /once/1 ", 12);
}

static void an_idle_connection_to_one_server_gives_way_to_another(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .servers = "'198.18.0.10:8080', '198.18.0.11:8080'",
	      .tables = {.backend_connections = 1});
	finished_exchange();
	struct peer client = client_asking(ADMITTED);

	assert_string_equal(peer_read(&client), "");
	assert_int_equal(requests(ADMITTED), 2);
}

static void a_long_refusal_with_no_connection_to_spare_is_given_short(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .tables = {.connections = 4},
	      .top_keys = text("responses: {sold_out: {body: %s}}", filler(3000)));
	for (int i = 0; i < 4; i++)
		exchange_of(new_client(), ADMITTED);
	struct peer client = client_asking(SOLD_OUT);

	assert_string_equal(body_of(peer_read(&client)), "{\"error\":\"sold_out\"}");
}

/* Each holds a request that cannot be evicted, and as many buffers as the box lets it. */
static void fill_buffers_with_unread_replies(struct exchange *exchanges, size_t count,
					     size_t body_bytes)
{
	for (size_t i = 0; i < count; i++) {
		struct peer client = new_client();

		client.window = 0;
		exchanges[i] = exchange_of(client, ADMITTED);
		peer_send(&exchanges[i].server,
			  text("HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n", body_bytes));
	}
	for (size_t i = 0; i < count; i++)
		peer_write(&exchanges[i].server, span_of(filler(body_bytes)));
}

static void with_buffers_exhausted_refusals_go_on_and_hoarders_soon_make_way(void **state)
{
	struct exchange hoarders[40];

	(void)state;
	BEGIN(.lcores = 1, .tables = {.buffer_megabytes = 1});
	fill_buffers_with_unread_replies(hoarders, ARRAY_LENGTH(hoarders), 60000);
	assert_true(gauge(BUFFERS) >= 512 * 3 / 4);
	assert_true(drops(NO_BUFFER) > 0);
	assert_refusals_still_work();

	scene_wait(2500 * MS); /* scarcity shortens the wait for readers */
	assert_true(gauge(BUFFERS) <= 512 * 3 / 4);
	finished_exchange();
}

static void an_answer_that_finds_no_buffer_leaves_when_one_returns(void **state)
{
	static struct exchange hoarders[200], failing[30];
	struct peer *last = &failing[ARRAY_LENGTH(failing) - 1].client;

	(void)state;
	BEGIN(.lcores = 1, .tables = {.buffer_megabytes = 1});
	for (size_t i = 0; i < ARRAY_LENGTH(failing); i++)
		failing[i] = exchange_of(new_client(), ADMITTED);

	/* Small replies may use the reserve, and our own answers even the last of it. */
	fill_buffers_with_unread_replies(hoarders, ARRAY_LENGTH(hoarders), 7000);
	for (size_t i = 0; i < ARRAY_LENGTH(failing); i++)
		peer_signal(&failing[i].server, RST);
	assert_int_equal(gauge(BUFFERS), 512);
	assert_string_equal(peer_read(last), "");

	for (size_t i = 0; i < ARRAY_LENGTH(hoarders); i++)
		peer_signal(&hoarders[i].client, RST);
	scene_wait(100 * MS);
	assert_status(last, 502);
}

static void stalled_uploads_soon_give_up_scarce_server_connections(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .tables = {.backend_connections = 4});
	for (int i = 0; i < 4; i++)
		exchange_of(new_client(), POST_HEAD("/buy/1", 9) "\r\n");
	assert_overloaded(client_asking(ADMITTED));

	scene_wait(2500 * MS);
	assert_int_equal(events(CLIENT_TIMEOUTS), 1); /* and the scarcity is over */
	finished_exchange();
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(requests_in_flight_are_never_evicted_and_refusals_go_on),
		STORY(a_reply_that_is_not_yet_acknowledged_is_still_in_flight),
		STORY(the_oldest_idle_connection_makes_room),
		STORY(the_oldest_unfinished_request_makes_room),
		STORY(a_later_request_left_unfinished_shares_the_same_bound),
		STORY(the_cap_per_address_bites_only_under_pressure),
		STORY(without_room_to_remember_a_cookie_nobody_is_admitted),
		STORY(refusals_past_their_rate_are_given_and_the_forgetting_is_counted),
		STORY(without_a_server_connection_the_answer_is_503_and_costs_no_token),
		STORY(an_idle_connection_to_one_server_gives_way_to_another),
		STORY(a_long_refusal_with_no_connection_to_spare_is_given_short),
		STORY(with_buffers_exhausted_refusals_go_on_and_hoarders_soon_make_way),
		STORY(an_answer_that_finds_no_buffer_leaves_when_one_returns),
		STORY(stalled_uploads_soon_give_up_scarce_server_connections),
	};

	return TELL(stories);
}
