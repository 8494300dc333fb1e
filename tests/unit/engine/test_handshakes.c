/* Who gets a TLS handshake, and when. */
#include "unit/engine/reloading.h"
#include "unit/engine/secure.h"

#define US 1000

/* The ClientHello has arrived, and no time has passed since. */
static struct secure_client *hello_from(struct peer peer)
{
	struct secure_client *client = secure_begin(peer, TLS1_3_VERSION, NULL);

	peer_write(&client->peer, secure_take_output(client));
	return client;
}

static struct peer another_port_of(struct peer peer, unsigned number)
{
	peer.header.tcp.source_port += 1000 + number;
	return peer;
}

static bool is_reset(struct secure_client *client)
{
	return !secure_shake_hands(client) && client->peer.got_reset;
}

/* One turn of the lcore, with a frame in it. */
static void busy_turn_after(uint64_t duration_ns)
{
	struct peer passer_by = new_client();

	box_lose_time(scene.box, duration_ns);
	peer_knock(&passer_by);
}

static void frames_get_as_long_as_the_last_step_took(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .service_keys = tls_keys(1, ""));
	for (unsigned i = 0; i < 5; i++)
		hello_from(new_client());
	assert_int_equal(gauge(WAITING_HANDSHAKES), 5);
	assert_int_equal(gauge(TLS_SESSIONS), 0);

	busy_turn_after(US);
	for (unsigned done = 1; done < 3; done++) {
		assert_int_equal(gauge(TLS_SESSIONS), done);
		busy_turn_after(300 * US); /* the step's own time */
		busy_turn_after(299 * US);
		assert_int_equal(gauge(TLS_SESSIONS), done);
		busy_turn_after(2 * US);
	}

	/* With no frames there is no pause. */
	scene_wait(0);
	assert_int_equal(gauge(TLS_SESSIONS), 5);
}

static void an_established_client_is_answered_before_any_that_waits(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .service_keys = tls_keys(1, ""));
	struct secure_client *established = secure_client();

	for (unsigned i = 0; i < 20; i++)
		hello_from(new_client());
	SSL_write(established->ssl, SOLD_OUT, strlen(SOLD_OUT));
	peer_write(&established->peer, secure_take_output(established));
	assert_non_null(peer_take_content(&established->peer));
	assert_int_equal(requests(SOLD_OUT), 1);
	assert_int_equal(gauge(WAITING_HANDSHAKES), 20);
}

static void a_full_queue_resets_newcomers_before_any_cryptography(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .service_keys = tls_keys(1, ""), .tables.waiting_handshakes = 2);
	struct secure_client *first = hello_from(new_client()), *second = hello_from(new_client());
	struct secure_client *third = hello_from(new_client());

	assert_int_equal(events(TLS_HANDSHAKES_SHED), 1);
	assert_int_equal(gauge(TLS_SESSIONS), 0);
	assert_true(is_reset(third));
	assert_true(secure_shake_hands(first) && secure_shake_hands(second));
}

static void an_address_past_the_usual_rate_only_gives_way(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .service_keys = tls_keys(1, ""), .tables.waiting_handshakes = 2,
	      .tables.refusals_per_second = 10000);
	struct peer carrier = new_client();

	for (unsigned i = 0; i < 500; i++) {
		struct peer spent = another_port_of(carrier, 10 + i);

		peer_connect(&spent);
		peer_write(&spent, SPAN("\x16\x03\x01\x00\x01\x01"));
		peer_signal(&spent, RST);
	}
	struct secure_client *early = hello_from(another_port_of(carrier, 0));
	struct secure_client *late = hello_from(another_port_of(carrier, 1));
	struct secure_client *other = hello_from(new_client());

	busy_turn_after(US);
	assert_int_equal(gauge(TLS_SESSIONS), 1);
	assert_null(peer_take_content(&early->peer));
	assert_true(secure_shake_hands(other) && secure_shake_hands(early));
	assert_true(is_reset(late));
	assert_int_equal(events(TLS_HANDSHAKES_LIMITED), 0);
}

static void a_stated_rate_holds_across_lcores_and_reloads(void **state)
{
	const char *keys = tls_keys(1, "handshakes_per_address: {rate: 1/s, burst: 3}");
	unsigned served = 0;

	(void)state;
	BEGIN(.service_keys = keys);
	struct peer bot = new_client();

	for (unsigned i = 0; i < 12; i++)
		served += secure_shake_hands(hello_from(another_port_of(bot, i)));
	assert_int_equal(served, 3);
	assert_int_equal(events(TLS_HANDSHAKES_LIMITED), 9);
	assert_int_equal(gauge(TLS_SESSIONS), 3);
	secure_client();

	RELOAD(SHUFFLED, .service_keys = keys);
	assert_true(is_reset(hello_from(another_port_of(bot, 20))));
	scene_wait(SECONDS);
	assert_true(secure_shake_hands(hello_from(another_port_of(bot, 21))));
	assert_true(is_reset(hello_from(another_port_of(bot, 22))));
}

static void a_client_blacklisted_after_its_syn_reaches_no_cryptography(void **state)
{
	(void)state;
	BEGIN(.service_keys = tls_keys(1, ""));
	struct secure_client *client = secure_begin(new_client(), TLS1_3_VERSION, NULL);

	box_list_address(scene.box, LIST_BLACKLIST, &client->peer.header.source);
	assert_false(secure_shake_hands(client));
	assert_int_equal(drops(BLACKLISTED), 1);
	assert_int_equal(events(CONNECTIONS_OPENED), 0);
}

static void a_blacklisted_client_that_is_to_be_told_waits_longest(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .service_keys = tls_keys(1, ""),
	      .top_keys = "blacklist: {action: refuse}");
	struct peer listed = new_client();

	box_list_address(scene.box, LIST_BLACKLIST, &listed.header.source);
	struct secure_client *blocked = hello_from(listed);
	hello_from(new_client());
	busy_turn_after(US);
	assert_int_equal(gauge(TLS_SESSIONS), 1);
	assert_null(peer_take_content(&blocked->peer));

	assert_true(secure_shake_hands(blocked));
	secure_send(blocked, ADMITTED);
	assert_int_equal(status_of(secure_read(blocked)), 403);
}

static struct peer blacklisted_client(void)
{
	struct peer listed = new_client();

	box_list_address(scene.box, LIST_BLACKLIST, &listed.header.source);
	return listed;
}

static void all_the_blacklisted_together_get_fifty_handshakes_a_second(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .service_keys = tls_keys(1, ""),
	      .top_keys = "blacklist: {action: disguise}");
	for (unsigned i = 0; i < 60; i++)
		hello_from(blacklisted_client());
	assert_int_equal(events(TLS_HANDSHAKES_LIMITED), 10);
	assert_int_equal(gauge(TLS_SESSIONS), 0);
	secure_client();

	scene_wait(100 * MS);
	struct peer listed = blacklisted_client();
	for (unsigned i = 0; i < 10; i++)
		hello_from(another_port_of(listed, i));
	assert_int_equal(events(TLS_HANDSHAKES_LIMITED), 15);
}

static void a_blacklisted_client_takes_no_session_from_another(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .service_keys = tls_keys(1, ""), .tables.tls_sessions = 1,
	      .top_keys = "blacklist: {action: refuse}");
	struct secure_client *idle = secure_client();

	assert_true(is_reset(hello_from(blacklisted_client())));
	secure_send(idle, SOLD_OUT);
	assert_int_equal(status_of(secure_read(idle)), 410);
}

static void a_hello_without_a_cookie_opens_nothing(void **state)
{
	(void)state;
	BEGIN(.service_keys = tls_keys(1, ""));
	struct secure_client *client = secure_begin(new_client(), TLS1_3_VERSION, NULL);

	client->peer.expected += 12345;
	assert_true(is_reset(client));
	assert_int_equal(drops(STRANGER), 1);
	assert_int_equal(events(CONNECTIONS_OPENED), 0);
}

static void at_the_cap_the_stalest_session_goes_but_none_in_flight(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .service_keys = tls_keys(1, ""), .tables.tls_sessions = 3);
	struct secure_client *buying = secure_client(), *stale = secure_client();

	secure_send(buying, ADMITTED);
	struct peer server = accepted_server();
	secure_send(stale, SOLD_OUT);
	secure_read(stale);
	struct secure_client *recent = secure_client(), *newcomer = secure_client();
	secure_read(stale);
	assert_true(stale->peer.got_reset);

	secure_send(recent, ADMITTED);
	secure_send(newcomer, ADMITTED);
	assert_true(is_reset(hello_from(new_client())));
	assert_int_equal(events(TLS_HANDSHAKES_SHED), 1);
	assert_int_equal(gauge(TLS_SESSIONS), 3);
	peer_send(&server, OK);
	assert_int_equal(status_of(secure_read(buying)), 200);
}

static void a_full_table_of_connections_answers_a_hello_with_a_reset(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .service_keys = tls_keys(1, ""), .tables.connections = 4);
	for (unsigned i = 0; i < 4; i++)
		secure_send(secure_client(), ADMITTED);

	struct secure_client *client = hello_from(new_client());
	assert_true(peer_take_content(&client->peer)->tcp.flags & RST);
	assert_int_equal(events(CONNECTIONS_FULL), 1);
	assert_int_equal(events(DOOR_REFUSALS), 0);
}

static void a_client_that_leaves_the_queue_costs_no_handshake(void **state)
{
	(void)state;
	BEGIN(.service_keys = tls_keys(1, ""));
	peer_signal(&hello_from(new_client())->peer, RST);
	peer_signal(&hello_from(new_client())->peer, FIN | ACK);
	assert_int_equal(gauge(WAITING_HANDSHAKES), 0);
	scene_wait(0);
	assert_int_equal(gauge(TLS_SESSIONS), 0);
	scene_drain();
	assert_int_equal(events(TLS_HANDSHAKES_TRUNCATED), 2);
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		SECURE_STORY(frames_get_as_long_as_the_last_step_took),
		SECURE_STORY(an_established_client_is_answered_before_any_that_waits),
		SECURE_STORY(a_full_queue_resets_newcomers_before_any_cryptography),
		SECURE_STORY(an_address_past_the_usual_rate_only_gives_way),
		SECURE_STORY(a_stated_rate_holds_across_lcores_and_reloads),
		SECURE_STORY(a_client_blacklisted_after_its_syn_reaches_no_cryptography),
		SECURE_STORY(a_blacklisted_client_that_is_to_be_told_waits_longest),
		SECURE_STORY(all_the_blacklisted_together_get_fifty_handshakes_a_second),
		SECURE_STORY(a_blacklisted_client_takes_no_session_from_another),
		SECURE_STORY(a_hello_without_a_cookie_opens_nothing),
		SECURE_STORY(at_the_cap_the_stalest_session_goes_but_none_in_flight),
		SECURE_STORY(a_full_table_of_connections_answers_a_hello_with_a_reset),
		SECURE_STORY(a_client_that_leaves_the_queue_costs_no_handshake),
	};

	return TELL(stories);
}
