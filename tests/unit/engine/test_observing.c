/* Dry runs, samples and the tap, as the engine feeds them. */
#include "observe/drain.h"
#include "unit/engine/story.h"

#define DRY "dry_run: true,"
#define ORDER "POST /order HTTP/1.1\r\nHost: shop\r\nContent-Type: application/json\r\n"

#define dry_runs(verdict) box_dry_runs(scene.box, VERDICT_##verdict)
#define assert_text(text, expected) assert_true(span_equal(SHORT_TEXT_SPAN(text), SPAN(expected)))

static struct sample_ring rings[BOX_MAX_LCORES];
static struct tap taps[BOX_MAX_LCORES];
static struct sample samples[SAMPLES_PER_MESSAGE];

static unsigned take_samples(void)
{
	return drain_samples(rings, BOX_MAX_LCORES, samples, ARRAY_LENGTH(samples));
}

static void serve(struct peer *client)
{
	struct peer server = accepted_server();

	peer_read(&server);
	peer_send(&server, OK);
	assert_status(client, 200);
	peer_signal(&server, RST);
}

static void a_dry_service_lets_in_a_listed_client_but_no_malformed_request(void **state)
{
	(void)state;
	BEGIN(.service_keys = DRY);

	struct peer listed = new_client();
	box_list_address(scene.box, LIST_BLACKLIST, &listed.header.source);
	peer_connect(&listed);
	peer_send(&listed, ADMITTED);
	serve(&listed);

	struct peer late = client_asking(SOLD_OUT);
	serve(&late);

	struct peer garbled = client_asking("GET / HTTP/1.1\r\nBad Name: 1\r\n\r\n");
	assert_status(&garbled, 400);
	assert_no_server_called();
	assert_int_equal(requests(ADMITTED), 2);
	assert_int_equal(dry_runs(BLACKLISTED), 1);
	assert_int_equal(dry_runs(SOLD_OUT), 1);
	assert_int_equal(dry_runs(INVALID), 0);
}

static void pass_on_bodies_too_large_to_inspect(const char *service_keys, const char *head)
{
	BEGIN(.service_keys = service_keys, .top_keys = "sizes: {inspected_body_bytes: 8}");

	struct peer counted = client_asking(text("%sContent-Length: 10\r\n\r\n0123456789", head));
	struct peer server = accepted_server();
	assert_string_equal(body_of(peer_read(&server)), "0123456789");
	peer_send(&server, OK);
	assert_status(&counted, 200);
	peer_signal(&server, RST);

	struct peer chunked =
		client_asking(text("%sTransfer-Encoding: chunked\r\n\r\n4\r\nabcd\r\n", head));
	assert_no_server_called();
	peer_send(&chunked, "6\r\nefghij\r\n");
	server = accepted_server();
	assert_contains(peer_read(&server), "abcd");
	peer_send(&chunked, "0\r\n\r\n");
	assert_contains(peer_read(&server), "0\r\n\r\n");
	peer_send(&server, OK);
	assert_status(&chunked, 200);
	assert_int_equal(dry_runs(INVALID), 2);
}

static void a_dry_service_refuses_no_body_for_its_size(void **state)
{
	(void)state;
	pass_on_bodies_too_large_to_inspect(DRY, ORDER);
}

static void a_dry_limit_refuses_no_body_for_its_size(void **state)
{
	(void)state;
	pass_on_bodies_too_large_to_inspect(
		"limits: [{per: json:u, rate: 1/s, dry_run: true}],",
		"POST / HTTP/1.1\r\nHost: shop\r\nContent-Type: application/json\r\n");
}

static void a_quiet_gateway_samples_each_request_once(void **state)
{
	(void)state;
	BEGIN(.sample_rings = rings);

	struct peer refused = client_asking(GET("/buy/%67one?secret=1"));
	assert_int_equal(take_samples(), 1);
	assert_int_equal(samples[0].weight, 1);
	assert_int_equal(samples[0].decision.verdict, VERDICT_SOLD_OUT);
	assert_true(address_equal(&samples[0].decision.client, &refused.header.source));
	assert_text(samples[0].decision.item, "gone");
	assert_text(samples[0].path, "/buy/%67one");

	struct peer buyer = client_asking(ADMITTED);
	serve(&buyer);
	peer_send(&buyer, SOLD_OUT "?\r\n\r\n");
	assert_int_equal(take_samples(), 3);
	assert_int_equal(samples[0].decision.verdict, VERDICT_ADMITTED);
	assert_text(samples[1].decision.item, "gone");
	assert_int_equal(samples[2].decision.verdict, VERDICT_INVALID);
	assert_text(samples[2].method, "");
}

static void a_flood_is_thinned_without_bias_and_hides_no_admission(void **state)
{
	const unsigned periods = 20, each = 2000;
	uint64_t weight = 0, taken = 0;

	(void)state;
	BEGIN(.sample_rings = rings);
	for (unsigned period = 0; period < periods; period++) {
		scene_wait(SAMPLER_PERIOD_NS);
		for (unsigned i = 0; i < each; i++) {
			client_asking(SOLD_OUT);
			scene_forget();
		}
		for (unsigned count = take_samples(); count > 0; taken++)
			weight += samples[--count].weight;
	}
	assert_in_range(taken, 64 * periods, 256 * periods);
	assert_in_range(weight, periods * each * 90 / 100, periods * each * 110 / 100);

	struct peer buyer = client_asking(ADMITTED);
	serve(&buyer);
	assert_int_equal(take_samples(), 1);
	scene_wait(SAMPLER_PERIOD_NS);
	client_asking(SOLD_OUT);
	assert_int_equal(take_samples(), 1);
	assert_int_equal(samples[0].weight, 1);
}

static void samples_that_nobody_reads_are_counted_and_stop_nothing(void **state)
{
	(void)state;
	BEGIN(.sample_rings = rings);
	for (unsigned i = 0; i < BOX_MAX_LCORES * RING_SLOTS + 1; i++) {
		struct peer client = client_asking(SOLD_OUT);

		assert_status(&client, 410);
		scene_wait(SAMPLER_PERIOD_NS / 4);
		scene_forget();
	}

	unsigned kept = take_samples();
	kept += take_samples();
	assert_true(events(SAMPLES_LOST) > 0);
	assert_int_equal(kept + events(SAMPLES_LOST), requests(SOLD_OUT));
}

/* Empties the taps, and counts frames by whether they were sent. */
static void count_tapped(unsigned counts[2])
{
	static char bytes[CAPTURE_ANSWER_BYTES];
	struct captured_frame frame;
	bool has_more;
	size_t length = drain_taps(taps, BOX_MAX_LCORES, bytes, sizeof(bytes), &has_more);

	counts[0] = counts[1] = 0;
	for (size_t at = 0; at < length; at += sizeof(frame) + frame.length) {
		memcpy(&frame, bytes + at, sizeof(frame));
		counts[frame.is_outbound]++;
	}
}

static void open_taps(const struct address *only)
{
	for (struct tap *tap = taps; tap < taps + BOX_MAX_LCORES; tap++) {
		tap->is_open = true;
		tap->has_filter = only != NULL;
		if (only)
			tap->filter = (struct prefix){*only, PREFIX_HOST_LENGTH};
	}
}

static void the_tap_has_each_frame_once_and_keeps_to_its_address(void **state)
{
	unsigned counts[2];

	(void)state;
	memset(taps, 0, sizeof(taps));
	BEGIN(.taps = taps);
	client_asking(SOLD_OUT);

	uint64_t offered = box_frames_offered(scene.box), sent = scene.packets_sent;
	open_taps(NULL);
	finished_exchange();
	count_tapped(counts);
	assert_int_equal(counts[0], box_frames_offered(scene.box) - offered);
	assert_int_equal(counts[1], scene.packets_sent - sent);

	struct peer watched = new_client();
	open_taps(&watched.header.source);
	client_asking(SOLD_OUT);
	peer_connect(&watched);
	peer_send(&watched, SOLD_OUT);
	count_tapped(counts);
	assert_int_equal(counts[0], 3);
	assert_int_equal(counts[1], 2);
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(a_dry_service_lets_in_a_listed_client_but_no_malformed_request),
		STORY(a_dry_service_refuses_no_body_for_its_size),
		STORY(a_dry_limit_refuses_no_body_for_its_size),
		STORY(a_quiet_gateway_samples_each_request_once),
		STORY(a_flood_is_thinned_without_bias_and_hides_no_admission),
		STORY(samples_that_nobody_reads_are_counted_and_stop_nothing),
		STORY(the_tap_has_each_frame_once_and_keeps_to_its_address),
	};

	return TELL(stories);
}
