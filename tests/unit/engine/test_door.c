/* The door: cookies, refusals in one segment, and what must be remembered of both. */
#include "door/cookie_format.h"
#include "harness/dice.h"
#include "unit/engine/story.h"

#define ONCE "GET /once/1 HTTP/1.1\r\nHost: shop\r\nCookie: uid=ann\r\n\r\n"

static struct packet first_segment(struct peer *client, const char *request)
{
	peer_connect(client);
	return peer_segment(client, ACK, span_of(request));
}

static void a_syn_ack_offers_only_what_is_implemented(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = new_client();

	/* Timestamps, Multipath TCP and a Fast Open request; ECN; and data. */
	client.header.tcp.raw_options = SPAN("\x08\x0a\0\0\0\1\0\0\0\0\x1e\4\1\1\x22\2");
	struct packet syn = peer_syn(&client);
	syn.tcp.flags |= ECE | CWR;
	syn.payload = SPAN(ADMITTED);
	scene_send(&syn);

	const struct packet *answer = expect(&client, SYN | ACK);
	assert_int_equal(answer->tcp.ack, client.first + 1);
	assert_int_equal(answer->tcp.mss, full_mss());
	assert_true(answer->tcp.sack_permitted && answer->tcp.has_scale);
	assert_false(answer->tcp.has_other_options);
	assert_box_is_silent();
}

static void a_syn_without_options_gets_none_back_and_small_segments(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = new_client();

	client.header.tcp.mss = 0;
	client.header.tcp.sack_permitted = client.header.tcp.has_scale = false;
	const struct packet *answer = peer_knock(&client);
	assert_false(answer->tcp.sack_permitted || answer->tcp.has_scale);

	struct exchange exchange = download_to(client, 5000); /* the peer checks each length */
	assert_string_equal(body_of(peer_read(&exchange.client)), filler(5000));
}

static void a_tiny_mss_is_not_served(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = new_client();

	client.header.tcp.mss = 48;
	struct packet syn = peer_syn(&client);
	scene_send(&syn);
	assert_box_is_silent();
	assert_int_equal(drops(TINY_MSS), 1);
}

/* Promise 1. */
static void a_refusal_is_one_segment_and_leaves_no_state_and_no_timer(void **state)
{
	(void)state;
	BEGIN();
	uint64_t deadline_ns = box_next_deadline(scene.box);
	struct peer client = connected_client();

	assert_box_is_silent();
	peer_send(&client, SOLD_OUT);
	const struct packet *refusal = expect(&client, FIN | ACK);
	assert_int_equal(refusal->tcp.ack, client.next);
	assert_int_equal(status_of(refusal->payload.data), 410);
	assert_contains(refusal->payload.data, "\r\nConnection: close\r\n");
	assert_string_equal(body_of(refusal->payload.data), "{\"error\":\"sold_out\"}");

	assert_true(box_is_drained(scene.box));
	assert_int_equal(box_next_deadline(scene.box), deadline_ns);
	scene_wait(300 * SECONDS);
	assert_box_is_silent();
	assert_int_equal(events(CONNECTIONS_OPENED), 0);
	assert_int_equal(requests(SOLD_OUT), 1);
}

static void a_refused_client_closes_cleanly_even_if_it_must_say_so_twice(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_asking(SOLD_OUT);

	assert_status(&client, 410);
	struct packet fin = peer_segment(&client, FIN | ACK, SPAN(""));
	for (int i = 0; i < 2; i++) {
		scene_send(&fin);
		const struct packet *answer = expect(&client, ACK);
		assert_int_equal(answer->tcp.ack, client.next);
		assert_int_equal(answer->tcp.sequence, client.expected);
	}
	assert_int_equal(drops(STRANGER), 0);
}

static void a_fin_with_a_refused_request_is_acknowledged_by_the_refusal(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = connected_client();
	struct packet request = peer_segment(&client, FIN | ACK, SPAN(SOLD_OUT));

	scene_send(&request);
	assert_int_equal(expect(&client, FIN | ACK)->tcp.ack, client.next);
}

/* Promise 3. */
static void a_refusal_stands_when_its_request_comes_again_after_a_restock(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = new_client();
	struct packet request = first_segment(&client, SOLD_OUT);

	scene_send(&request);
	const struct packet *first = expect(&client, FIN | ACK);
	box_set_sold_out(scene.box, "gone", false);
	scene_wait(10 * SECONDS - 1);
	scene_send(&request);

	const struct packet *second = expect(&client, FIN | ACK);
	assert_int_equal(second->tcp.sequence, first->tcp.sequence);
	assert_string_equal(second->payload.data, first->payload.data);
	assert_no_server_called();
	assert_int_equal(requests(SOLD_OUT), 1);
	assert_int_equal(events(REFUSALS_REPEATED), 1);
}

static void a_repeated_refusal_keeps_its_retry_after(void **state)
{
	(void)state;
	BEGIN();
	exchange_of(new_client(), ONCE);
	struct peer client = new_client();
	struct packet request = first_segment(&client, ONCE);

	for (int i = 0; i < 4; i++) {
		scene_send(&request);
		assert_contains(expect(&client, FIN | ACK)->payload.data, "\r\nRetry-After: 5\r\n");
		scene_wait(3 * SECONDS);
	}
}

static void a_refusal_given_on_a_connection_stands_after_it_has_closed(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = new_client();
	struct packet first = first_segment(&client, "GET /buy/gone HTTP/1.1\r\n");
	struct packet second = peer_segment(&client, ACK, SPAN("Host: shop\r\n\r\n"));

	scene_send(&first);
	scene_send(&second);
	assert_status(&client, 410);
	peer_signal(&client, RST);

	box_set_sold_out(scene.box, "gone", false);
	scene_wait(10 * SECONDS - 1);
	scene_send(&first);
	scene_send(&second);
	assert_no_server_called();
	assert_int_equal(drops(SPENT_COOKIE), 1);
}

/* Promise 3. */
static void a_duplicate_of_a_served_order_is_never_served_again(void **state)
{
	(void)state;
	BEGIN(.tables.refusals_per_second = 4);
	struct peer client = new_client();
	struct packet order = first_segment(&client, POST("/buy/1"));

	scene_send(&order);
	struct peer server = accepted_server();
	peer_read(&server);
	peer_send(&server, OK);
	assert_status(&client, 200);
	peer_signal(&client, RST);
	peer_signal(&server, RST);

	/* Past the cookie's life, with refusals enough to overwrite their own table many times. */
	for (int second = 0; second < 200; second++) {
		for (int i = 0; i < 5; i++)
			client_asking(SOLD_OUT);
		scene_forget();
		scene_send(&order);
		assert_no_server_called();
		scene_wait(1 * SECONDS);
	}
	assert_int_equal(requests(ADMITTED), 1);
}

static void a_reused_port_is_a_new_client_and_the_old_one_is_still_known(void **state)
{
	(void)state;
	BEGIN();
	struct peer old = new_client(), client = old;
	struct packet old_request = first_segment(&old, SOLD_OUT);

	scene_send(&old_request);
	assert_status(&old, 410);
	box_set_sold_out(scene.box, "gone", false);
	scene_wait(20 * MS);

	client.first = old.next + 1;
	struct exchange exchange = exchange_of(client, SOLD_OUT);
	scene_send(&old_request);
	assert_no_server_called();
	scene_forget();
	peer_send(&exchange.server, OK);
	assert_status(&exchange.client, 200);
}

static void a_busy_port_is_refused_a_thousand_times_over(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = new_client();

	for (int i = 0; i < 1000; i++, client.first += 64) {
		peer_connect(&client);
		peer_send(&client, SOLD_OUT);
		assert_status(&client, 410);
	}
	assert_int_equal(requests(SOLD_OUT), 1000);
}

/* The tag follows the first sequence number, so whoever has seen one cookie can pick the next. */
static void connect_with_tag_of(struct peer *client, uint32_t wanted)
{
	peer_knock(client);
	client->first += cookie_unseal(0, wanted) - cookie_unseal(0, client->box_first);
	peer_connect(client);
	assert_int_equal(client->box_first >> COOKIE_CLEAR_BITS, wanted >> COOKIE_CLEAR_BITS);
}

static void a_client_that_picks_its_cookies_cannot_grow_one_chain(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = new_client();

	for (uint8_t scale = 0; scale < 14; scale++) {
		client.header.tcp.scale = scale;
		connect_with_tag_of(&client, 0x12345600);
		peer_send(&client, SOLD_OUT);
		scene_forget();
	}
	assert_int_equal(requests(SOLD_OUT), 8);
	assert_int_equal(drops(SPENT_COOKIE), 6);
}

static struct peer client_refused_with_body_of(size_t length)
{
	BEGIN(.top_keys = text("responses: {sold_out: {body: %s}}", filler(length)));
	struct peer client = client_asking(SOLD_OUT);

	assert_status(&client, 410);
	return client;
}

/*
 * What acknowledges a refusal passes for a fresh cookie once in 2^24. After a refusal that leaves
 * the clear bits as they were, the client can tell with which sequence number.
 */
static struct peer refused_client_that_looks_new(void)
{
	struct peer client = client_refused_with_body_of(500);
	uint8_t excess = (uint8_t)(client.expected - 1 - client.box_first);

	client = client_refused_with_body_of(500 - excess);
	client.next = client.first + 1 + cookie_unseal(0, client.expected - 1) -
		      cookie_unseal(0, client.box_first);
	return client;
}

static void a_refused_fin_that_passes_for_a_cookie_is_only_acknowledged(void **state)
{
	(void)state;
	struct peer client = refused_client_that_looks_new();

	peer_signal(&client, FIN | ACK);
	assert_int_equal(expect(&client, ACK)->tcp.ack, client.next);
}

/* Promise 3: the client has seen its connection close, and will send this order on another. */
static void an_order_behind_a_refusal_that_passes_for_a_cookie_is_not_served(void **state)
{
	(void)state;
	struct peer client = refused_client_that_looks_new();

	peer_send(&client, POST("/buy/1"));
	assert_no_server_called();
	assert_int_equal(expect(&client, ACK)->tcp.ack, client.next);
}

static void a_cookie_lasts_into_the_next_epoch_and_no_longer(void **state)
{
	(void)state;
	BEGIN(); /* at the start of an epoch */
	struct peer early = connected_client(), too_early = connected_client();

	scene_wait(64 * SECONDS - 1);
	struct peer late = connected_client();
	scene_wait(64 * SECONDS);
	peer_send(&early, SOLD_OUT);
	assert_status(&early, 410);
	peer_send(&late, SOLD_OUT);
	assert_status(&late, 410);

	scene_wait(1);
	peer_send(&too_early, SOLD_OUT);
	assert_int_equal(expect(&too_early, RST)->tcp.sequence, too_early.expected);
}

static void a_browser_probes_and_asks_fifty_seconds_later(void **state)
{
	(void)state;
	BEGIN();
	scene_wait(40 * SECONDS);
	struct peer client = connected_client();

	for (size_t garbage = 0; garbage < 2; garbage++) { /* Windows probes with a byte */
		scene_wait(25 * SECONDS);
		client.next--;
		struct packet probe = peer_segment(&client, ACK, (struct span){"?", garbage});
		client.next = client.first + 1;
		scene_send(&probe);
		assert_int_equal(expect(&client, ACK)->tcp.ack, client.next);
	}
	assert_true(box_is_drained(scene.box));
	peer_send(&client, ADMITTED);
	struct peer server = accepted_server();
	assert_memory_equal(peer_read(&server), "GET /buy/1 ", 11);
}

static void a_connection_that_was_never_used_closes_cleanly(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = connected_client();

	scene_wait(50 * SECONDS);
	peer_signal(&client, FIN | ACK);
	const struct packet *fin = expect(&client, FIN | ACK);
	assert_int_equal(fin->tcp.ack, client.next);
	peer_receive(&client, fin);
	peer_signal(&client, ACK);
	assert_true(client.got_fin);
	assert_box_is_silent();
}

static void a_second_segment_that_overtakes_the_first_is_met_with_silence(void **state)
{
	const size_t first_lengths[] = {1, 3, full_mss()};

	(void)state;
	BEGIN();
	for (size_t i = 0; i < ARRAY_LENGTH(first_lengths); i++) {
		struct peer client = new_client();
		size_t cut = first_lengths[i], body_bytes = cut + 100;
		struct span order = span_of(text("POST /buy/1 HTTP/1.1\r\nHost: shop\r\n"
						 "Content-Length: %zu\r\n\r\n%s",
						 body_bytes, filler(body_bytes)));

		peer_knock(&client); /* and the handshake's ACK is lost too */
		struct packet first = peer_segment(&client, ACK, (struct span){order.data, cut});
		struct packet second = peer_segment(&client, ACK, span_after(order, cut));
		scene_forget();
		scene_send(&second);
		assert_box_is_silent();

		scene_send(&first);
		scene_send(&second);
		struct peer server = accepted_server();
		assert_string_equal(body_of(peer_read(&server)), filler(body_bytes));
		assert_null(peer_take_content(&client));
		assert_int_equal(requests(ADMITTED), i + 1);
	}
}

static void a_body_is_acknowledged_only_once_its_sender_has_the_refusal(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = new_client();
	struct packet head = first_segment(&client, POST_HEAD("/buy/gone", 200000) "\r\n");

	scene_send(&head);
	expect(&client, FIN | ACK); /* and lost */
	assert_int_equal(peer_write(&client, span_of(filler(65000))), 65000);
	assert_box_is_silent();
	assert_int_equal(client.box_acknowledged - head.tcp.sequence, head.payload.length);

	scene_send(&head);
	assert_status(&client, 410);
	client.next = client.box_acknowledged;
	assert_int_equal(peer_write(&client, span_of(filler(200000))), 200000);
	peer_signal(&client, FIN | ACK);
	assert_int_equal(expect(&client, ACK)->tcp.ack, client.next);
	assert_box_is_silent();
}

static void a_fin_that_crosses_a_lost_refusal_is_not_acknowledged(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_asking(SOLD_OUT);

	expect(&client, FIN | ACK); /* and lost */
	peer_signal(&client, FIN | ACK);
	assert_box_is_silent();
}

static void a_refusal_follows_100_continue_in_the_same_segment(void **state)
{
	(void)state;
	BEGIN();
	struct peer client =
		client_asking(POST_HEAD("/buy/gone", 9) "Expect: 100-continue\r\n\r\n");
	const char *reply = expect(&client, FIN | ACK)->payload.data;

	assert_int_equal(status_of(reply), 100);
	assert_int_equal(status_of(body_of(reply)), 410);
}

static void a_refusal_of_head_has_no_body(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_asking("HEAD /buy/gone HTTP/1.1\r\nHost: shop\r\n\r\n");
	const char *reply = expect(&client, FIN | ACK)->payload.data;

	assert_contains(reply, "\r\nContent-Length: 20\r\n");
	assert_string_equal(body_of(reply), "");
}

static void what_is_not_http_gets_400_from_the_door(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_asking("\x16\x03\x01\x02\x01\r\n\r\n");

	assert_int_equal(status_of(expect(&client, FIN | ACK)->payload.data), 400);
	assert_int_equal(events(CONNECTIONS_OPENED), 0);
}

static void a_long_refusal_takes_a_connection_only_when_it_must(void **state)
{
	static const uint16_t sizes[] = {536, 1220, 1440};

	(void)state;
	BEGIN(.top_keys = text("responses: {sold_out: {body: %s}}", filler(900)));
	for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++) {
		struct peer client = new_client();

		client.header.tcp.mss = sizes[i];
		peer_connect(&client);
		peer_send(&client, SOLD_OUT);
		assert_string_equal(body_of(peer_read(&client)), filler(900));
	}
	assert_int_equal(events(CONNECTIONS_OPENED), 1);
	assert_int_equal(requests(SOLD_OUT), ARRAY_LENGTH(sizes));
}

static void a_cookie_is_good_for_its_own_flow_and_options_only(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = connected_client();
	struct peer thieves[2 + 32] = {client, client};

	thieves[0].header.source.bytes[15] ^= 1;
	thieves[1].header.tcp.source_port++;
	for (unsigned bit = 0; bit < 32; bit++) {
		thieves[2 + bit] = client;
		thieves[2 + bit].expected = (client.box_first ^ 1u << bit) + 1;
	}
	for (size_t i = 0; i < ARRAY_LENGTH(thieves); i++)
		peer_send(&thieves[i], ADMITTED);
	assert_no_server_called();
	assert_int_equal(drops(STRANGER) + drops(EARLY_SEGMENT), ARRAY_LENGTH(thieves));
}

/* Promise 8. */
static void an_unproved_address_gets_at_most_one_empty_packet_for_each(void **state)
{
	static const char *const payloads[] = {"", "x", ADMITTED, SOLD_OUT};
	struct dice dice = {1};

	(void)state;
	BEGIN();
	for (int i = 0; i < 20000; i++) {
		struct peer forger = new_client();

		forger.next = (uint32_t)dice_roll(&dice);
		forger.expected = (uint32_t)dice_roll(&dice);
		if (dice_percent(&dice, 20))
			forger.header.tcp.destination_port = (uint16_t)dice_roll(&dice);
		struct packet forged = peer_segment(&forger, dice_roll(&dice) & 0x1f,
						    span_of(DICE_PICK(&dice, payloads)));
		scene_send(&forged);

		const struct packet *answer = scene_take();
		assert_true(!answer || (answer->payload.length == 0 && !(forged.tcp.flags & RST)));
		assert_box_is_silent();
	}
	scene_wait(300 * SECONDS); /* nor is a SYN-ACK ever sent again */
	assert_box_is_silent();
	assert_int_equal(events(CONNECTIONS_OPENED), 0);
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(a_syn_ack_offers_only_what_is_implemented),
		STORY(a_syn_without_options_gets_none_back_and_small_segments),
		STORY(a_tiny_mss_is_not_served),
		STORY(a_refusal_is_one_segment_and_leaves_no_state_and_no_timer),
		STORY(a_refused_client_closes_cleanly_even_if_it_must_say_so_twice),
		STORY(a_fin_with_a_refused_request_is_acknowledged_by_the_refusal),
		STORY(a_refusal_stands_when_its_request_comes_again_after_a_restock),
		STORY(a_repeated_refusal_keeps_its_retry_after),
		STORY(a_refusal_given_on_a_connection_stands_after_it_has_closed),
		STORY(a_duplicate_of_a_served_order_is_never_served_again),
		STORY(a_reused_port_is_a_new_client_and_the_old_one_is_still_known),
		STORY(a_busy_port_is_refused_a_thousand_times_over),
		STORY(a_client_that_picks_its_cookies_cannot_grow_one_chain),
		STORY(a_refused_fin_that_passes_for_a_cookie_is_only_acknowledged),
		STORY(an_order_behind_a_refusal_that_passes_for_a_cookie_is_not_served),
		STORY(a_cookie_lasts_into_the_next_epoch_and_no_longer),
		STORY(a_browser_probes_and_asks_fifty_seconds_later),
		STORY(a_connection_that_was_never_used_closes_cleanly),
		STORY(a_second_segment_that_overtakes_the_first_is_met_with_silence),
		STORY(a_body_is_acknowledged_only_once_its_sender_has_the_refusal),
		STORY(a_fin_that_crosses_a_lost_refusal_is_not_acknowledged),
		STORY(a_refusal_follows_100_continue_in_the_same_segment),
		STORY(a_refusal_of_head_has_no_body),
		STORY(what_is_not_http_gets_400_from_the_door),
		STORY(a_long_refusal_takes_a_connection_only_when_it_must),
		STORY(a_cookie_is_good_for_its_own_flow_and_options_only),
		STORY(an_unproved_address_gets_at_most_one_empty_packet_for_each),
	};

	return TELL(stories);
}
