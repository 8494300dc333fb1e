/* Each flood is many times what the tables hold, and honest buyers are served all through it. */
#include "harness/dice.h"
#include "unit/engine/proportions.h"
#include "unit/engine/story.h"

#define TABLES default_tables_divided_by(64)
#define ROUNDS 20
#define BLOWS_PER_ROUND 300
#define CLOSING_OK "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok"

static struct dice dice;

/* A browser's order: its head takes two segments, with some of the flood between them. */
static void buy_amid(void (*blow)(void))
{
	struct peer buyer = client_asking("POST /buy/1 HTTP/1.1\r\nHost: shop\r\n");

	for (int i = 0; i < 8; i++)
		blow();
	scene_forget();
	peer_send(&buyer, "Content-Length: 2\r\n\r\nhi");
	struct peer server = accepted_server();
	assert_string_equal(body_of(peer_read(&server)), "hi");
	peer_send(&server, CLOSING_OK);
	assert_status(&buyer, 200);
	peer_signal(&buyer, RST);
	peer_signal(&server, RST);
}

static void withstand(void (*blow)(void))
{
	dice.state = 1;
	for (int round = 0; round < ROUNDS; round++) {
		for (int i = 0; i < BLOWS_PER_ROUND; i++) {
			blow();
			scene_forget();
		}
		buy_amid(blow);
		scene_wait(100 * MS);
	}
}

static void send_syn(void)
{
	struct peer client = new_client();
	struct packet syn = peer_syn(&client);

	box_offer(scene.box, &syn);
}

static void a_flood_of_syns_takes_nothing(void **state)
{
	(void)state;
	BEGIN(.tables = TABLES);
	withstand(send_syn);
	assert_true(events(SYNS_ANSWERED) > ROUNDS * BLOWS_PER_ROUND);
	assert_true(box_is_drained(scene.box));
}

static void send_blind_ack(void)
{
	struct peer client = new_client();

	client.expected = (uint32_t)dice_roll(&dice);
	struct packet ack =
		peer_segment(&client, ACK, dice_percent(&dice, 50) ? SPAN(ADMITTED) : SPAN(""));
	box_offer(scene.box, &ack);
}

static void a_flood_of_acks_takes_nothing(void **state)
{
	(void)state;
	BEGIN(.tables = TABLES);
	withstand(send_blind_ack);
	assert_int_equal(events(CONNECTIONS_OPENED), ROUNDS);
}

static void send_garbage(void)
{
	struct peer client = new_client();
	struct packet packet = peer_segment(&client, ACK, SPAN(ADMITTED));
	uint8_t frame[FRAME_ROOM_BYTES];
	size_t length = packet_write(&packet, frame);

	for (uint64_t left = dice_between(&dice, 1, 20); left > 0; left--)
		frame[dice_between(&dice, 12, length - 1)] = (uint8_t)dice_roll(&dice);
	if (dice_percent(&dice, 50))
		packet_mend_checksums(frame, length);
	box_offer_frame(scene.box, 0, frame,
			dice_percent(&dice, 80) ? length : dice_roll(&dice) % length);
}

static void a_flood_of_garbage_takes_nothing(void **state)
{
	(void)state;
	BEGIN(.tables = TABLES);
	withstand(send_garbage);
	assert_int_equal(events(CONNECTIONS_OPENED), ROUNDS);
}

static void send_half_a_request(void)
{
	client_asking("GET /buy/1 HTTP/1.1\r\nCookie: ");
	assert_true(gauge(UNFINISHED_CONNECTIONS) <= TABLES.unfinished_connections);
}

static void half_sent_requests_only_push_each_other_out(void **state)
{
	(void)state;
	BEGIN(.tables = TABLES);
	withstand(send_half_a_request);
	assert_true(events(CONNECTIONS_EVICTED) >
		    ROUNDS * BLOWS_PER_ROUND - TABLES.unfinished_connections);
}

/* Were their entries all kept, they would fill the table of spent cookies and shut everyone out. */
static void half_sent_requests_do_not_use_up_admissions(void **state)
{
	(void)state;
	BEGIN(.tables = {.admitted_connections_per_second = 8});
	withstand(send_half_a_request);
	assert_int_equal(events(ADMISSIONS_FULL), 0);
}

/* One byte at the window's far edge claims the buffers for everything before it. */
static void send_a_byte_far_ahead(void)
{
	struct peer client = client_asking("G");

	client.next += 60000;
	peer_send(&client, "x");
}

static void bytes_far_ahead_cannot_take_every_buffer(void **state)
{
	(void)state;
	BEGIN(.tables = TABLES);
	withstand(send_a_byte_far_ahead);
}

static void send_a_long_unfinished_head(void)
{
	static char head[7000];

	if (!head[0])
		snprintf(head, sizeof(head), "GET /buy/1 HTTP/1.1\r\nA: %s", filler(sizeof(head)));
	struct peer client = connected_client();
	peer_write(&client, span_of(head));
}

static void long_unfinished_heads_cannot_take_every_buffer(void **state)
{
	(void)state;
	BEGIN(.tables = TABLES);
	withstand(send_a_long_unfinished_head);
}

static void ask_and_never_read(void)
{
	struct peer client = new_client();

	client.window = 0;
	peer_connect(&client);
	peer_send(&client, SOLD_OUT SOLD_OUT SOLD_OUT);
}

static void unread_refusals_do_not_hold_the_connections(void **state)
{
	(void)state;
	BEGIN(.tables = TABLES);
	withstand(ask_and_never_read);
}

static void download_and_never_read(void)
{
	struct peer client = new_client();

	client.window = 0;
	peer_connect(&client);
	peer_send(&client, ADMITTED);
	if (!peer_server_is_called())
		return;
	struct peer server = accepted_server();
	peer_read(&server);
	peer_send(&server, "HTTP/1.1 200 OK\r\nContent-Length: 60000\r\n\r\n");
	peer_write(&server, span_of(filler(60000)));
}

/* Admitted requests cannot be evicted, so these come at a pace: three pools' worth in 2 s. */
static void unread_replies_leave_buffers_for_small_orders(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .tables = default_tables_divided_by(32));
	for (int i = 0; i < 600; i++) {
		download_and_never_read();
		scene_wait(10 * MS);
		if (i % 10 == 0)
			buy_amid(send_syn);
	}
	assert_true(drops(NO_BUFFER) > 0 && events(CLIENT_TIMEOUTS) > 0);
}

static void a_client_that_pipelines_without_reading_is_held_back(void **state)
{
	(void)state;
	BEGIN(.tables = TABLES);
	struct peer client = finished_exchange().client;
	int sent = 0;

	client.window = 0;
	while (peer_write(&client, SPAN(SOLD_OUT)) == strlen(SOLD_OUT))
		assert_true(++sent < 10000);
	assert_true(gauge(BUFFERS) < 100);
}

static void order_as_a_new_user(void)
{
	struct peer client = client_asking(text("GET /once/1 HTTP/1.1\r\nHost: shop\r\n"
						"Cookie: uid=%llu\r\n\r\n",
						(unsigned long long)dice_roll(&dice)));
	struct peer server = accepted_server();

	peer_signal(&server, RST);
	peer_signal(&client, RST);
}

static void new_user_ids_neither_stop_the_sale_nor_refill_a_spent_bucket(void **state)
{
	static const char ann[] = "GET /once/1 HTTP/1.1\r\nHost: shop\r\nCookie: uid=ann\r\n\r\n";

	(void)state;
	BEGIN(.tables = {.buckets = 256});
	exchange_of(new_client(), ann);
	withstand(order_as_a_new_user);
	assert_true(events(LIMITS_SKIPPED) > 0);

	struct peer client = client_asking(ann);
	assert_status(&client, 429);
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(a_flood_of_syns_takes_nothing),
		STORY(a_flood_of_acks_takes_nothing),
		STORY(a_flood_of_garbage_takes_nothing),
		STORY(half_sent_requests_only_push_each_other_out),
		STORY(half_sent_requests_do_not_use_up_admissions),
		STORY(bytes_far_ahead_cannot_take_every_buffer),
		STORY(long_unfinished_heads_cannot_take_every_buffer),
		STORY(unread_refusals_do_not_hold_the_connections),
		STORY(unread_replies_leave_buffers_for_small_orders),
		STORY(a_client_that_pipelines_without_reading_is_held_back),
		STORY(new_user_ids_neither_stop_the_sale_nor_refill_a_spent_bucket),
	};

	return TELL(stories);
}
