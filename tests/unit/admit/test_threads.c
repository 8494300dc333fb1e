/* Real threads stand in for lcores. They only count: the main thread asserts. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "admit/fingerprint.h"
#include "unit/admit/fixture.h"
#include "unit/admit/shop.h"

#define LCORES 4

typedef unsigned lcore_task(struct lcore *lcore);

struct worker {
	pthread_t thread;
	struct lcore lcore;
	lcore_task *task;
	unsigned result;
};

static pthread_barrier_t all_lcores;
static atomic_bool finished;

static void *work(void *argument)
{
	struct worker *worker = argument;

	pthread_barrier_wait(&all_lcores);
	worker->result = worker->task(&worker->lcore);
	return NULL;
}

/* Runs the task on every lcore, each with a slightly different clock, and sums the results. */
static unsigned run_on_lcores(lcore_task *task, void (*meanwhile)(void))
{
	static struct worker workers[LCORES];
	unsigned sum = 0;

	finished = false;
	pthread_barrier_init(&all_lcores, NULL, LCORES);
	for (unsigned i = 0; i < LCORES; i++) {
		workers[i].task = task;
		workers[i].lcore.workspace = admit_workspace_create(&workers[i].lcore.counters);
		workers[i].lcore.now_ns = NS_PER_S + 3000 * i;
		assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
	}
	if (meanwhile) {
		meanwhile();
		finished = true;
	}
	for (unsigned i = 0; i < LCORES; i++) {
		pthread_join(workers[i].thread, NULL);
		admit_workspace_destroy(workers[i].lcore.workspace);
		sum += workers[i].result;
	}
	pthread_barrier_destroy(&all_lcores);
	return sum;
}

static unsigned send_a_share_of_a_hundred(struct lcore *lcore)
{
	unsigned admitted = 0;

	for (int i = 0; i < 100 / LCORES; i++)
		admitted += rule_on(lcore, (struct question){.line = "GET /"}).kind == RULING_ADMIT;
	return admitted;
}

static void a_burst_of_five_admits_five_of_a_hundred_over_four_lcores(void **state)
{
	(void)state;
	open_sale("limits: [{per: ip, rate: 1/min, burst: 5}]");
	assert_int_equal(run_on_lcores(send_a_share_of_a_hundred, NULL), 5);
}

#define WINDOW_ITEMS 10
#define RACED_TOKENS 2000

static unsigned crowd_the_windows(struct lcore *lcore)
{
	unsigned admitted = 0;

	for (int i = 0; i < 1000 * WINDOW_ITEMS; i++)
		admitted += rule_on(lcore, (struct question){.line = text_of("GET /%d", i / 1000)})
				    .kind == RULING_ADMIT;
	return admitted;
}

static void stock_windows_are_exact_over_four_lcores(void **state)
{
	(void)state;
	open_sale("routes: [{path: '/{item}', stock: {factor: 3}, limits: {per: ip, rate: 1/h, "
		  "burst: 21001}}]");
	for (int i = 0; i < WINDOW_ITEMS; i++)
		set_stock(text_of("%d", i), 700);
	assert_int_equal(run_on_lcores(crowd_the_windows, NULL), 2100 * WINDOW_ITEMS);
	sale.lcore.now_ns = NS_PER_S;
	assert_int_equal(ADMITTED_OF(5, "GET /unknown"), 1);
}

static char raced_tokens[RACED_TOKENS][128];

static unsigned race_for_the_tokens(struct lcore *lcore)
{
	unsigned admitted = 0;

	for (int i = 0; i < RACED_TOKENS; i++)
		admitted += rule_on(lcore,
				    (struct question){.line = "GET /", .headers = raced_tokens[i]})
				    .kind == RULING_ADMIT;
	return admitted;
}

static void a_token_that_four_lcores_race_for_passes_once(void **state)
{
	(void)state;
	open_sale(
		"routes: [{path: /, token: {require: {step: pay, in: 'header:St', once: true}}}]");
	for (int i = 0; i < RACED_TOKENS; i++)
		snprintf(raced_tokens[i], sizeof(raced_tokens[i]), "St: %s\r\n",
			 shop_token(SECRET, text_of("99.%d", i), "pay\n\n"));
	assert_int_equal(run_on_lcores(race_for_the_tokens, NULL), RACED_TOKENS);
}

/* The rest go straight to the buckets: with no parsing in between, lcores really collide. */
static struct buckets buckets;

static struct bucket_claim claim_of(uint64_t number, const struct policy_limit *limit)
{
	return (struct bucket_claim){bucket_key(fingerprint_join(0, number), BUCKET_OTHER), limit};
}

static bool take(const struct bucket_claim *claims, unsigned count, uint64_t now_ns)
{
	return buckets_check(&buckets, claims, count, now_ns) == 0 &&
	       buckets_spend(&buckets, claims, count, now_ns).wait_ns == 0;
}

#define USERS 200000

static const struct policy_limit once = {.burst = 1, .interval_ns = 60 * NS_PER_S};
static const struct policy_limit plenty = {.burst = USERS + 7, .interval_ns = 60 * NS_PER_S};

/* Half the lcores name the two buckets in the opposite order. */
static unsigned buy_once_as_every_user(struct lcore *lcore)
{
	unsigned order = lcore->now_ns / 3000 % 2, admitted = 0;
	struct bucket_claim claims[2];

	claims[order] = claim_of(0, &plenty);
	for (unsigned user = 1; user <= USERS; user++) {
		claims[!order] = claim_of(user, &once);
		admitted += take(claims, 2, lcore->now_ns);
	}
	return admitted;
}

static void racing_lcores_make_one_bucket_a_key_and_spend_all_or_none(void **state)
{
	struct bucket_claim item = claim_of(0, &plenty);
	unsigned left = 0;

	(void)state;
	assert_true(buckets_init(&buckets, 2 * USERS));
	assert_int_equal(run_on_lcores(buy_once_as_every_user, NULL), USERS);
	while (take(&item, 1, NS_PER_S))
		left++;
	assert_int_equal(left, 7);
	buckets_release(&buckets);
}

#define CONVERTED_USERS 50000

static const struct policy_limit slow = {.burst = 3, .interval_ns = 3600 * NS_PER_S};
static const struct policy_limit fast = {.burst = 9, .interval_ns = 60 * NS_PER_S};

static struct bucket_claim marked_claim(unsigned user, const struct policy_limit *limit)
{
	return (struct bucket_claim){bucket_key_marked(claim_of(user, limit).key, 1), limit};
}

static unsigned buy_while_converting(struct lcore *lcore)
{
	unsigned admitted = 0;

	for (unsigned user = 0; user < CONVERTED_USERS; user++) {
		struct bucket_claim claim = marked_claim(user, &fast);

		admitted += take(&claim, 1, lcore->now_ns);
		if (user % 1000 == 0)
			buckets_convert_some(&buckets, lcore->now_ns);
	}
	return admitted;
}

static void lcores_that_spend_and_convert_at_once_neither_make_nor_lose_a_token(void **state)
{
	static struct bucket_changes changes = {.by_mark[1] = {&slow, &fast}};

	(void)state;
	assert_true(buckets_init(&buckets, 2 * CONVERTED_USERS));
	for (unsigned user = 0; user < CONVERTED_USERS; user++) {
		struct bucket_claim claim = marked_claim(user, &slow);

		assert_true(take(&claim, 1, 0));
	}
	buckets_begin_conversion(&buckets, &changes);
	assert_int_equal(run_on_lcores(buy_while_converting, NULL), 2 * CONVERTED_USERS);
	assert_false(buckets_convert_some(&buckets, 0));
	buckets_release(&buckets);
}

static const struct policy_limit endless = {.burst = UINT32_MAX, .interval_ns = 1};

static unsigned count_false_refusals(struct lcore *lcore)
{
	struct bucket_claim claim = {bucket_key(0, BUCKET_OTHER), &endless};
	unsigned refusals = 0;

	while (!finished)
		refusals += buckets_check(&buckets, &claim, 1, lcore->now_ns) > 0;
	return refusals;
}

/* The two keys prefer the same slot, and each has refilled when the other comes. */
static void evict_back_and_forth(void)
{
	struct bucket_claim generous = {bucket_key(0, BUCKET_OTHER), &endless};
	struct bucket_claim strict = {bucket_key(0, BUCKET_ITEM), &once};

	for (uint64_t round = 1; round <= 300000; round++) {
		take(&generous, 1, round * 2 * once.interval_ns);
		take(&strict, 1, round * 2 * once.interval_ns + 1);
	}
}

static void a_reader_is_never_refused_by_the_bucket_that_replaced_its_own(void **state)
{
	(void)state;
	assert_true(buckets_init(&buckets, 16));
	assert_int_equal(run_on_lcores(count_false_refusals, evict_back_and_forth), 0);
	buckets_release(&buckets);
}

/* The linker sends the buckets' calls of sched_yield here. */
int yield_and_finish(void) __asm__("__wrap_sched_yield");
int real_yield(void) __asm__("__real_sched_yield");

int yield_and_finish(void)
{
	finished = true;
	return real_yield();
}

static unsigned spend_until_a_waiter_yields(struct lcore *lcore)
{
	struct bucket_claim claim = claim_of(0, &endless);

	for (unsigned i = 0; i < 5000000 && !finished; i++)
		take(&claim, 1, lcore->now_ns);
	return 0;
}

static void a_waiter_gives_its_cpu_to_a_preempted_holder(void **state)
{
	cpu_set_t usual, one;

	(void)state;
	assert_true(buckets_init(&buckets, 16));
	sched_getaffinity(0, sizeof(usual), &usual);
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
	run_on_lcores(spend_until_a_waiter_yields, NULL);
	sched_setaffinity(0, sizeof(usual), &usual);
	assert_true(finished);
	buckets_release(&buckets);
}

static unsigned count_escapes(struct lcore *lcore)
{
	const struct address covered[] = {address_of("198.18.7.9"), address_of("2001:db8::9")};
	unsigned escapes = 0;

	(void)lcore;
	while (!finished)
		for (size_t i = 0; i < ARRAY_LENGTH(covered); i++)
			escapes += !lists_blocks(sale.lists, &covered[i]);
	return escapes;
}

/* Each column's address is handed from one entry to the next, and is never without one. */
static const char *const covers[][2] = {
	{"198.18.7.9", "2001:db8::9"},       {"198.18.7.8/30", "2001:db8::/64"},
	{"198.18.7.0/25", "2001:db8::/32"},  {"198.18.0.0/20", "2001:db8::/100"},
	{"198.18.7.0/24", "2001:db8::/120"}, {"198.18.0.0/16", "2001:db8::/48"},
};

static void edit_cover(enum list_edit edit, size_t step)
{
	for (size_t family = 0; family < 2; family++)
		edit_prefix(sale.lists, LIST_BLACKLIST, edit,
			    covers[step % ARRAY_LENGTH(covers)][family]);
}

static void hand_the_covers_on(void)
{
	for (size_t step = 0; step < 30000; step++) {
		edit_cover(LIST_ADD, step + 1);
		edit_cover(LIST_REMOVE, step);
	}
}

static void a_covered_address_never_escapes_during_edits(void **state)
{
	(void)state;
	sale.lists = create_lists(16);
	edit_cover(LIST_ADD, 0);
	assert_int_equal(run_on_lcores(count_escapes, hand_the_covers_on), 0);
}

static void publish_a_snapshot(void)
{
	lists_clear_spare(sale.lists, LIST_BLACKLIST);
	edit_cover(LIST_ADD_TO_SPARE, 1);
	lists_publish_spare(sale.lists, LIST_BLACKLIST);
}

static void a_covered_address_never_escapes_during_a_snapshot(void **state)
{
	(void)state;
	sale.lists = create_lists(16);
	edit_cover(LIST_ADD_TO_SPARE, 2);
	edit_cover(LIST_ADD, 0);
	assert_int_equal(run_on_lcores(count_escapes, publish_a_snapshot), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SALE_TEST(a_burst_of_five_admits_five_of_a_hundred_over_four_lcores),
		SALE_TEST(stock_windows_are_exact_over_four_lcores),
		SALE_TEST(a_token_that_four_lcores_race_for_passes_once),
		SALE_TEST(racing_lcores_make_one_bucket_a_key_and_spend_all_or_none),
		SALE_TEST(lcores_that_spend_and_convert_at_once_neither_make_nor_lose_a_token),
		SALE_TEST(a_reader_is_never_refused_by_the_bucket_that_replaced_its_own),
		SALE_TEST(a_waiter_gives_its_cpu_to_a_preempted_holder),
		SALE_TEST(a_covered_address_never_escapes_during_edits),
		SALE_TEST(a_covered_address_never_escapes_during_a_snapshot),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
