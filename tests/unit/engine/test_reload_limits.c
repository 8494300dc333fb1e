/* What token buckets hold across a reload. */
#include "unit/engine/reloading.h"

#define RUSH(rate, burst) .rush_limits = "{per: route, rate: " rate ", burst: " #burst "}"

/* Each from a client of its own, so on any lcore. */
static unsigned admitted_of(unsigned count)
{
	unsigned admitted = 0;

	for (unsigned i = 0; i < count; i++) {
		struct peer client = client_asking(GET("/rush"));

		if (!peer_server_is_called()) {
			assert_status(&client, 429);
			continue;
		}
		struct peer server = accepted_server();
		peer_read(&server);
		peer_send(&server, "HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n");
		assert_status(&client, 204);
		admitted++;
	}
	return admitted;
}

static void ten_reloads_leave_two_tokens_of_five_and_a_download_whole(void **state)
{
	(void)state;
	BEGIN(RUSH("1/h", 5));
	assert_int_equal(admitted_of(3), 3);

	struct exchange download = exchange_of(new_client(), ADMITTED);
	peer_send(&download.server,
		  "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 100000\r\n\r\n");
	assert_status(&download.client, 200);
	for (unsigned i = 0; i < 10; i++) {
		peer_send(&download.server, filler(10000));
		if (i % 2)
			RELOAD(RUSH("1/h", 5));
		else
			RELOAD(RUSH("1/h", 5), SHUFFLED);
		assert_string_equal(peer_read(&download.client), filler(10000));
		peer_read(&download.server);
	}
	assert_false(download.client.got_fin || download.client.got_reset);
	assert_int_equal(admitted_of(8), 2);
}

static void a_lower_burst_caps_what_a_bucket_holds(void **state)
{
	(void)state;
	BEGIN(RUSH("1/h", 9));
	assert_int_equal(admitted_of(3), 3);
	RELOAD(RUSH("1/h", 2));
	assert_int_equal(admitted_of(8), 2);
}

static void a_lower_burst_takes_nothing_from_a_bucket_below_it(void **state)
{
	(void)state;
	BEGIN(RUSH("1/h", 5));
	assert_int_equal(admitted_of(3), 3);
	RELOAD(RUSH("1/h", 3), SHUFFLED);
	assert_int_equal(admitted_of(8), 2);
}

static void no_new_rate_or_burst_turns_a_refusal_into_tokens(void **state)
{
	(void)state;
	BEGIN(RUSH("10/s", 5));
	assert_int_equal(admitted_of(8), 5);
	RELOAD(RUSH("1/h", 5));
	assert_int_equal(admitted_of(3), 0);
	RELOAD(RUSH("1/h", 1000));
	assert_int_equal(admitted_of(3), 0);
	RELOAD(RUSH("1000/s", 1));
	assert_int_equal(admitted_of(3), 0);
}

static void a_part_of_a_token_is_kept_and_refills_at_the_new_rate(void **state)
{
	(void)state;
	BEGIN(RUSH("1/10s", 2));
	assert_int_equal(admitted_of(3), 2);
	scene_wait(5 * SECONDS);
	RELOAD(RUSH("1/s", 2));
	scene_wait(499 * MS);
	assert_int_equal(admitted_of(3), 0);
	scene_wait(1 * MS);
	assert_int_equal(admitted_of(3), 1);
}

static void limits_are_exact_while_lcores_differ_and_buckets_are_converted(void **state)
{
	(void)state;
	BEGIN(RUSH("10/s", 12), .tables.buckets = 30000);
	assert_int_equal(admitted_of(3), 3);
	BEGIN_RELOAD(RUSH("1/h", 20), SHUFFLED);

	unsigned admitted = admitted_of(4);
	box_finish_reload(scene.box);
	BEGIN_RELOAD(RUSH("1000/s", 12));
	admitted += admitted_of(60);
	box_finish_reload(scene.box);
	assert_int_equal(admitted + admitted_of(4), 9);
}

static void of_two_limits_with_one_key_the_survivor_keeps_its_own_bucket(void **state)
{
	(void)state;
	BEGIN(.rush_limits = "{per: route, rate: 9/s}, {per: route, rate: 1/h, burst: 4}");
	assert_int_equal(admitted_of(3), 3);
	scene_wait(1 * SECONDS);
	RELOAD(RUSH("1/h", 4));
	assert_int_equal(admitted_of(4), 1);
}

static void a_limit_whose_key_changes_is_a_new_one(void **state)
{
	(void)state;
	BEGIN(RUSH("1/h", 2));
	assert_int_equal(admitted_of(3), 2);
	RELOAD(.rush_limits = "{per: [route, route], rate: 1/h, burst: 3}");
	assert_int_equal(admitted_of(5), 3);
}

static void a_new_dry_limit_takes_no_bucket_from_an_enforced_one(void **state)
{
	(void)state;
	BEGIN(RUSH("1/h", 2));
	assert_int_equal(admitted_of(3), 2);
	RELOAD(.rush_limits =
		       "{per: route, rate: 1/h, dry_run: true}, {per: route, rate: 1/h, burst: 2}");
	assert_int_equal(admitted_of(1), 0);
	RELOAD(RUSH("1/h", 2));
	RELOAD(.rush_limits =
		       "{per: route, rate: 1/h, dry_run: true}, {per: route, rate: 2/h, burst: 2}");
	assert_int_equal(admitted_of(1), 0);
}

static void a_dry_limit_that_replaces_an_enforced_one_keeps_its_own_level(void **state)
{
	(void)state;
	BEGIN(.rush_limits = "{per: route, rate: 9/h, burst: 9}, {per: route, rate: 1/h, burst: 2, "
			     "dry_run: true}");
	assert_int_equal(admitted_of(1), 1);
	RELOAD(RUSH("1/h", 2));
	assert_int_equal(admitted_of(3), 1);
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(ten_reloads_leave_two_tokens_of_five_and_a_download_whole),
		STORY(a_lower_burst_caps_what_a_bucket_holds),
		STORY(a_lower_burst_takes_nothing_from_a_bucket_below_it),
		STORY(no_new_rate_or_burst_turns_a_refusal_into_tokens),
		STORY(a_part_of_a_token_is_kept_and_refills_at_the_new_rate),
		STORY(limits_are_exact_while_lcores_differ_and_buckets_are_converted),
		STORY(of_two_limits_with_one_key_the_survivor_keeps_its_own_bucket),
		STORY(a_limit_whose_key_changes_is_a_new_one),
		STORY(a_new_dry_limit_takes_no_bucket_from_an_enforced_one),
		STORY(a_dry_limit_that_replaces_an_enforced_one_keeps_its_own_level),
	};

	return TELL(stories);
}
