/*
 * Promises 5 and 8: cookies, and the places of users' buckets, follow the box's secret.
 * What a client learns of one box is of no use against another.
 */
#include "unit/engine/story.h"

#define USERS 200

static void begin_with_secret(uint64_t secret, struct table_sizes tables)
{
	story_begin((struct box_options){.seed = secret, .tables = tables});
}

static void a_cookie_is_worthless_at_a_box_with_another_secret(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = connected_client();

	for (uint64_t secret = 1; secret <= 2; secret++) {
		struct peer copy = client;

		begin_with_secret(secret, (struct table_sizes){0});
		peer_send(&copy, SOLD_OUT);
		assert_int_equal(requests(SOLD_OUT), secret == 1);
	}
}

/* With more users than buckets, those whose group is full go without. */
static void find_users_without_a_bucket(uint64_t secret, bool went_without[USERS])
{
	begin_with_secret(secret, (struct table_sizes){.buckets = 64,
						       .backend_connections = 1024,
						       .connections = 1024});
	for (unsigned user = 0; user < USERS; user++) {
		uint64_t skipped = events(LIMITS_SKIPPED);

		client_asking(
			text("GET /once/1 HTTP/1.1\r\nHost: shop\r\nCookie: uid=%u\r\n\r\n", user));
		went_without[user] = events(LIMITS_SKIPPED) > skipped;
	}
	assert_int_equal(requests(ADMITTED), USERS);
}

static void which_users_crowd_each_other_follows_the_secret(void **state)
{
	bool first[USERS], again[USERS], other[USERS];

	(void)state;
	find_users_without_a_bucket(1, first);
	find_users_without_a_bucket(1, again);
	find_users_without_a_bucket(2, other);
	assert_memory_equal(first, again, sizeof(first));
	assert_memory_not_equal(first, other, sizeof(first));
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(a_cookie_is_worthless_at_a_box_with_another_secret),
		STORY(which_users_crowd_each_other_follows_the_secret),
	};

	return TELL_ONCE(stories);
}
