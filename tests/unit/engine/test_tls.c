/* TLS on a connection: records, closing, tickets and reloads. */
#include "harness/dice.h"
#include "unit/engine/reloading.h"
#include "unit/engine/secure.h"

#define BEGIN_TLS(...) BEGIN(.service_keys = tls_keys(1, ""), __VA_ARGS__)
#define HOURS (3600 * SECONDS)
#define assert_told(client, status) assert_int_equal(status_of(secure_read(client)), status)

static const int versions[] = {TLS1_2_VERSION, TLS1_3_VERSION};

static void a_client_buys_and_is_refused_on_one_connection(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(versions); i++) {
		BEGIN_TLS();
		struct secure_client *client = secure_begin(new_client(), versions[i], NULL);

		assert_true(secure_shake_hands(client));
		assert_int_equal(SSL_version(client->ssl), versions[i]);
		secure_send(client, SOLD_OUT);
		assert_told(client, 410);
		assert_no_server_called();

		secure_send(client, ADMITTED);
		struct peer server = accepted_server();
		assert_contains(peer_read(&server), "X-Forwarded-Proto: https\r\n");
		peer_send(&server, OK);
		assert_string_equal(body_of(secure_read(client)), "ok");
		scene_drain();
	}
}

static void a_reply_s_head_and_body_share_a_record(void **state)
{
	(void)state;
	BEGIN_TLS();
	struct secure_client *client = secure_client();

	secure_send(client, ADMITTED);
	struct peer server = accepted_server();
	peer_send(&server, OK);

	struct span sent = peer_take_content(&client->peer)->payload;
	assert_int_equal(5 + ((uint8_t)sent.data[3] << 8 | (uint8_t)sent.data[4]), sent.length);
	assert_null(peer_take_content(&client->peer));
}

static void a_hello_and_a_request_may_come_a_byte_at_a_time(void **state)
{
	(void)state;
	BEGIN_TLS();
	struct secure_client *client = secure_begin(new_client(), TLS1_3_VERSION, NULL);
	struct span bytes = secure_take_output(client);

	for (size_t i = 0; i < bytes.length; i++) {
		assert_int_equal(gauge(TLS_SESSIONS), 0);
		peer_write(&client->peer, (struct span){bytes.data + i, 1});
		scene_wait(0);
	}
	assert_true(secure_shake_hands(client));

	/* A record for each byte, and a segment for each byte of those. */
	for (const char *letter = POST("/once/1"); *letter; letter++)
		SSL_write(client->ssl, letter, 1);
	bytes = secure_take_output(client);
	for (size_t i = 0; i < bytes.length; i++)
		peer_write(&client->peer, (struct span){bytes.data + i, 1});

	struct peer server = accepted_server();
	assert_string_equal(body_of(peer_read(&server)), "hi");
	assert_int_equal(requests(ADMITTED), 1);
}

static void the_largest_head_fits_though_its_last_record_runs_far_past_it(void **state)
{
	(void)state;
	BEGIN_TLS(.top_keys = "sizes: {head_bytes: 65000}");
	struct secure_client *client = secure_client();
	const char *padding = filler(64900);
	const char *request =
		text(POST_HEAD("/buy/gone", 15000) "X: %s\r\n\r\n%.15000s", padding, padding);

	/* The records then end at 64,152 and at the end of the body. */
	SSL_write(client->ssl, request, 15000);
	secure_send(client, request + 15000);
	assert_told(client, 410);
}

static void a_slow_reader_slows_the_backend_and_gets_every_byte(void **state)
{
	static char received[600000];
	size_t sent = 0, length = 500000;

	(void)state;
	BEGIN_TLS();
	struct secure_client *client = secure_client();
	client->peer.window = 512;
	secure_send(client, ADMITTED);
	struct peer server = accepted_server();
	peer_read(&server);
	peer_send(&server, "HTTP/1.1 200 OK\r\nContent-Length: 500000\r\n\r\n");

	char *end = received;
	for (unsigned round = 0; sent < length; round++) {
		assert_true(round < 1000);
		sent += peer_write(&server, span_after(span_of(filler(length)), sent));
		assert_true(gauge(BUFFERS) < 60);
		scene_wait(MS);
		end = stpcpy(end, secure_read(client));
	}
	assert_string_equal(body_of(received), filler(length));
}

static void every_orderly_end_has_its_close_notify(void **state)
{
	(void)state;
	BEGIN_TLS();
	struct secure_client *asking = secure_client(), *leaving = secure_client();
	struct secure_client *hasty = secure_client(), *idle = secure_client();

	secure_send(asking, "GET /buy/gone HTTP/1.0\r\n\r\n");
	assert_told(asking, 410);

	SSL_write(leaving->ssl, SOLD_OUT, strlen(SOLD_OUT));
	SSL_shutdown(leaving->ssl);
	secure_flush(leaving);
	assert_told(leaving, 410);

	secure_send(hasty, ADMITTED);
	peer_signal(&hasty->peer, FIN | ACK);
	struct peer server = accepted_server();
	peer_send(&server, OK);
	assert_told(hasty, 200);

	scene_wait(60 * SECONDS + 10 * MS);
	secure_read(idle);
	for (struct secure_client *client = asking; client <= idle; client++)
		assert_true(client->got_close_notify && client->peer.got_fin);
	assert_int_equal(events(TLS_BAD_RECORDS) + events(TLS_HANDSHAKES_TRUNCATED), 0);
}

static void a_reply_that_only_its_end_frames_gets_no_close_notify_when_cut(void **state)
{
	(void)state;
	BEGIN_TLS();
	struct secure_client *client = secure_client();

	secure_send(client, "GET /buy/1 HTTP/1.0\r\n\r\n");
	struct peer server = accepted_server();
	peer_read(&server);
	peer_send(&server, "HTTP/1.1 200 OK\r\n\r\nhalf");
	peer_signal(&server, RST);
	secure_read(client);
	assert_true(client->peer.got_reset && !client->got_close_notify);
}

static void no_damaged_byte_lets_a_request_through(void **state)
{
	struct dice dice = {8};
	char bytes[256] = {0};

	(void)state;
	BEGIN_TLS();
	for (unsigned i = 0; i < 24; i++) {
		struct secure_client *client = secure_begin(new_client(), versions[i % 2], NULL);

		assert_true(secure_shake_hands(client));
		SSL_write(client->ssl, ADMITTED, strlen(ADMITTED));
		size_t length = (size_t)(span_put(bytes, secure_take_output(client)) - bytes);
		size_t position = i < 10 ? i / 2 : dice_roll(&dice) % length;

		bytes[position] = (char)(bytes[position] ^ 1 << dice_roll(&dice) % 8);
		peer_write(&client->peer, (struct span){bytes, length});
		peer_signal(&client->peer, FIN | ACK);
		assert_string_equal(secure_read(client), "");
		assert_true(client->peer.got_fin);
	}
	assert_no_server_called();
	assert_in_range(events(TLS_BAD_RECORDS), 20, 24); /* a longer length is merely cut short */
}

static void damaged_hellos_leave_nothing_behind(void **state)
{
	struct dice dice = {8};
	char bytes[1024];

	(void)state;
	BEGIN_TLS();
	for (unsigned i = 0; i < 200; i++) {
		struct secure_client *client = secure_begin(new_client(), versions[i % 2], NULL);
		size_t length = (size_t)(span_put(bytes, secure_take_output(client)) - bytes);

		bytes[i < 20 ? i / 2 : dice_roll(&dice) % length] = (char)dice_roll(&dice);
		peer_write(&client->peer, (struct span){bytes, length});
		scene_wait(0);
		peer_signal(&client->peer, FIN | ACK);
		peer_read(&client->peer);
	}
	assert_int_equal(gauge(CONNECTIONS), 0);
	assert_int_equal(events(TLS_HANDSHAKES_FAILED) + events(TLS_HANDSHAKES_TRUNCATED) +
				 events(TLS_PLAIN_REQUESTS),
			 200);
	assert_true(events(TLS_HANDSHAKES_FAILED) > 20 && events(TLS_HANDSHAKES_TRUNCATED) > 20);
}

static void a_hello_may_span_records_but_not_announce_a_huge_size(void **state)
{
	(void)state;
	BEGIN_TLS();
	struct secure_client *client = secure_begin(new_client(), TLS1_3_VERSION, NULL);
	struct peer greedy = connected_client();

	for (struct span hello = span_after(secure_take_output(client), 5); hello.length > 0;) {
		struct span piece = {hello.data, MIN(hello.length, 50)};

		peer_write(&client->peer,
			   (struct span){(char[]){22, 3, 1, 0, (char)piece.length}, 5});
		peer_write(&client->peer, piece);
		scene_wait(0);
		hello = span_after(hello, piece.length);
	}
	assert_true(secure_shake_hands(client));

	peer_write(&greedy, SPAN("\x16\x03\x01\x00\x04\x01\x02\x00\x00"));
	scene_wait(0);
	peer_read(&greedy);
	assert_true(greedy.got_fin);
	assert_int_equal(events(TLS_HANDSHAKES_FAILED), 1);
}

static void a_client_whose_first_key_share_is_costly_is_asked_again(void **state)
{
	(void)state;
	BEGIN_TLS();
	struct secure_client *client = secure_begin(new_client(), TLS1_3_VERSION, NULL);

	secure_take_output(client);
	SSL_clear(client->ssl);
	SSL_set1_groups_list(client->ssl, "P-384:ffdhe2048:P-256");
	SSL_connect(client->ssl);
	assert_true(secure_shake_hands(client));
	assert_int_equal(SSL_get_negotiated_group(client->ssl), NID_X9_62_prime256v1);
}

static void keys_may_be_updated_but_not_in_a_flood(void **state)
{
	(void)state;
	BEGIN_TLS();
	struct secure_client *client = secure_client();

	SSL_key_update(client->ssl, SSL_KEY_UPDATE_REQUESTED);
	secure_send(client, SOLD_OUT);
	assert_told(client, 410);

	for (unsigned i = 0; i < 100; i++) {
		SSL_key_update(client->ssl, SSL_KEY_UPDATE_NOT_REQUESTED);
		SSL_do_handshake(client->ssl);
	}
	secure_send(client, SOLD_OUT);
	assert_string_equal(secure_read(client), "");
	assert_true(client->peer.got_fin);
	assert_int_equal(events(TLS_BAD_RECORDS), 1);
}

static bool resumes(SSL_SESSION *session, int version)
{
	SSL_SESSION *copy = SSL_SESSION_dup(session); /* OpenSSL would use a ticket only once */
	struct secure_client *client = secure_begin(new_client(), version, copy);

	SSL_SESSION_free(copy);
	assert_true(secure_shake_hands(client));
	return SSL_session_reused(client->ssl);
}

static void a_ticket_outlasts_one_change_of_keys_and_not_two(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(versions); i++) {
		BEGIN_TLS();
		struct secure_client *first = secure_begin(new_client(), versions[i], NULL);

		assert_true(secure_shake_hands(first));
		SSL_SESSION *session = SSL_get_session(first->ssl);
		for (unsigned hour = 0; hour < 3; hour++) {
			for (unsigned lcore = 0; lcore < 8; lcore++)
				assert_int_equal(resumes(session, versions[i]), hour < 2);
			scene_drain();
			box_oversleep(scene.box, HOURS);
		}
		assert_int_equal(events(TLS_HANDSHAKES_RESUMED), 16);
	}
}

/* As browsers do, which would otherwise pay in full for every second connection. */
static void a_client_that_uses_each_ticket_once_always_has_one(void **state)
{
	(void)state;
	BEGIN_TLS();
	SSL_SESSION *session = SSL_get_session(secure_client()->ssl);

	for (unsigned i = 0; i < 3; i++) {
		struct secure_client *client = secure_begin(new_client(), TLS1_3_VERSION, session);

		assert_true(secure_shake_hands(client));
		assert_ptr_not_equal(SSL_get_session(client->ssl), session);
		session = SSL_get_session(client->ssl);
	}
	assert_int_equal(events(TLS_HANDSHAKES_RESUMED), 3);
}

static void a_reload_changes_the_certificate_for_new_handshakes_alone(void **state)
{
	(void)state;
	BEGIN_TLS();
	struct secure_client *buying = secure_client();
	struct secure_client *halfway = secure_begin(new_client(), TLS1_2_VERSION, NULL);
	struct secure_client *late = secure_begin(new_client(), TLS1_3_VERSION, NULL);

	secure_send(buying, ADMITTED);
	struct peer server = accepted_server();
	secure_flush(halfway);
	RELOAD(.service_keys = tls_keys(2, ""));
	RELOAD(SHUFFLED, .service_keys = tls_keys(3, ""));

	assert_true(secure_shake_hands(halfway) && secure_shake_hands(late));
	assert_int_equal(serial_shown_to(halfway), 1);
	assert_int_equal(serial_shown_to(late), 3);
	peer_send(&server, OK);
	assert_told(buying, 200);
	secure_send(buying, SOLD_OUT);
	assert_told(buying, 410);
}

static void a_reload_may_turn_tls_on_and_off(void **state)
{
	(void)state;
	BEGIN();
	struct exchange plain = finished_exchange();

	RELOAD(.service_keys = tls_keys(1, ""));
	peer_read(&plain.client);
	assert_true(plain.client.got_fin);

	struct secure_client *buying = secure_client();
	struct secure_client *halfway = secure_begin(new_client(), TLS1_3_VERSION, NULL);
	secure_flush(halfway);
	secure_send(buying, ADMITTED);
	struct peer server = peer_server_is_called() ? accepted_server() : plain.server;
	peer_read(&server);

	RELOAD();
	peer_send(&server, OK);
	assert_told(buying, 200);
	assert_true(buying->got_close_notify);
	peer_read(&halfway->peer);
	assert_true(halfway->peer.got_fin);

	struct peer client = client_asking(SOLD_OUT);
	assert_status(&client, 410);
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		SECURE_STORY(a_client_buys_and_is_refused_on_one_connection),
		SECURE_STORY(a_reply_s_head_and_body_share_a_record),
		SECURE_STORY(a_hello_and_a_request_may_come_a_byte_at_a_time),
		SECURE_STORY(the_largest_head_fits_though_its_last_record_runs_far_past_it),
		SECURE_STORY(a_slow_reader_slows_the_backend_and_gets_every_byte),
		SECURE_STORY(every_orderly_end_has_its_close_notify),
		SECURE_STORY(a_reply_that_only_its_end_frames_gets_no_close_notify_when_cut),
		SECURE_STORY(no_damaged_byte_lets_a_request_through),
		SECURE_STORY(damaged_hellos_leave_nothing_behind),
		SECURE_STORY(a_hello_may_span_records_but_not_announce_a_huge_size),
		SECURE_STORY(a_client_whose_first_key_share_is_costly_is_asked_again),
		SECURE_STORY(keys_may_be_updated_but_not_in_a_flood),
		SECURE_STORY(a_ticket_outlasts_one_change_of_keys_and_not_two),
		SECURE_STORY(a_client_that_uses_each_ticket_once_always_has_one),
		SECURE_STORY(a_reload_changes_the_certificate_for_new_handshakes_alone),
		SECURE_STORY(a_reload_may_turn_tls_on_and_off),
	};

	return TELL(stories);
}
