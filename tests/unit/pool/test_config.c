/* What is refused: in a configuration, and in a policy or orders that reach the dataplane. */
#include "pool/validate.h"
#include "unit/pool/fixture.h"

#define ONE "servers: [" A "]"

static void each_mistake_is_named(void **state)
{
	static const struct {
		const char *shop_keys, *routes, *complaint;
	} cases[] = {
		{"servers: [" WEIGHT(A, 0) "]", "", "weight"},
		{"servers: [{weight: 2}]", "", "\"address\" is missing"},
		{"servers: [" A "," WEIGHT(A, 2) "]", "", "twice"},
		{ONE ", balance: random", "", "hash_item"},
		{ONE ", queue: 5", "", "add max_in_flight"},
		{ONE ", queue_timeout: 1s", "", "add max_in_flight"},
		{ONE ", max_in_flight: 0", "", "max_in_flight"},
		{ONE ", slow: 5", "", "not a duration"},
		{ONE ", health: healthz", "", "not a path"},
		{ONE ", health: \"/a\\r\\nX: y\"", "", "not a path"},
		{ONE ", health: {path: /, host: \"a\\r\\nX:y\"}", "", "not a host"},
		{ONE ", health: {status: 200}", "", "only connects"},
		{ONE ", breaker: {failing: 0.5}", "", "percentage"},
		{ONE ", breaker: {max_open: 101%}", "", "percentage"},
		{ONE ", breaker: {requests: 51}", "", "requests"},
		{ONE, "{path: /a, priority: urgent}", "high"},
		{ONE, "{path: /a, hot: {pool: hot, items: 1}}", "has no item"},
		{ONE, "{path: '/{item}', hot: {pool: hot}}", "add items"},
		{ONE, "{path: '/{item}', hot: {pool: shop, items: 1}}", "own pool"},
		{ONE, "{path: '/{item}', hot: {pool: warm, items: 1}}", "no pool is named"},
		{ONE, "{path: '/{item}', hot: {pool: hot, rate: 5/min}}", "200/s"},
		{ONE, "{path: '/{item}', hot: {pool: hot, items: 1, for: 1s}}", "add rate"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		struct config_error error = {"accepted"};

		if (parse(cases[i].shop_keys, cases[i].routes, &error) ||
		    !strstr(error.message, cases[i].complaint))
			fail_msg("%s %s: %s", cases[i].shop_keys, cases[i].routes, error.message);
	}
}

#define ASSERT_REFUSED(field, value)                                   \
	do {                                                           \
		start(ONE, "");                                        \
		assert_true(pools_are_valid(fixture.config->policy));  \
		fixture.config->policy->field = (value);               \
		assert_false(pools_are_valid(fixture.config->policy)); \
	} while (0)

static void a_damaged_policy_is_refused(void **state)
{
	(void)state;
	ASSERT_REFUSED(weights[0], 0);
	ASSERT_REFUSED(pools[1].servers.first, 0);
	ASSERT_REFUSED(pools[0].breaker.requests, 64);
	ASSERT_REFUSED(pools[0].health.path.offset, UINT32_MAX);
	ASSERT_REFUSED(pools[0].health.interval_ms, 0);
	ASSERT_REFUSED(routes[0].priority, PRIORITY_HIGH + 1);
	ASSERT_REFUSED(routes[0].hot.pool, 2);
	ASSERT_REFUSED(routes[0].hot.items.count, 1);
}

static void damaged_orders_are_refused(void **state)
{
	struct pool_orders sent = {.shed_count = 1}, read;
	struct span body = {(const char *)&sent, sizeof(sent)};

	(void)state;
	assert_true(pool_orders_read(body, &read));
	assert_false(pool_orders_read(span_after(body, 1), &read));
	sent.shed[0].percent = 101;
	assert_false(pool_orders_read(body, &read));
	sent = (struct pool_orders){.drained_count = POLICY_MAX_SERVERS + 1};
	assert_false(pool_orders_read(body, &read));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(each_mistake_is_named),
		TEST(a_damaged_policy_is_refused),
		TEST(damaged_orders_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
