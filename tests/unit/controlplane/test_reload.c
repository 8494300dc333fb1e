/* What a reload finds between two configurations. */
#include <sys/mman.h>
#include <unistd.h>

#include "common/succession.h"
#include "controlplane/config/fixed.h"
#include "controlplane/reload/parcel.h"
#include "samples.h"
#include "unit/unit.h"

static struct config *parsed(const char *yaml)
{
	struct config_error error;
	struct config *config = config_parse(yaml, &error);

	if (!config)
		fail_msg("%s", error.message);
	return config;
}

static void assert_restart_for(const char *running_yaml, const char *next_yaml, const char *wanted)
{
	struct config *running = parsed(running_yaml), *next = parsed(next_yaml);
	char names[256];

	assert_int_equal(fixed_settings_differ(running, next, names, sizeof(names)), *wanted != 0);
	assert_string_equal(names, wanted);
	config_free(running);
	config_free(next);
}

static void a_setting_that_needs_a_restart_is_named_once(void **state)
{
	(void)state;
	assert_restart_for(WITH("dataplane: {lcores: [1, 2]}"), WITH("dataplane: {lcores: [2, 1]}"),
			   "dataplane.lcores");
	assert_restart_for(WITH("control: {socket: /a}"), WITH("redis: {url: 'redis://:pw@b'}"),
			   "redis.url, control.socket");
	assert_restart_for(WITH(""), WITH_PORTS("{device: nic, addresses: [198.18.0.1/23]}"),
			   "ports.addresses");
	assert_restart_for(WITH(""), WITH("dataplane: {<<: {idle: spin}}"), "dataplane.idle");
}

static void the_rules_and_another_spelling_need_none(void **state)
{
	(void)state;
	assert_restart_for(WITH(""), WITH("timeouts: {idle: 1s}\nblacklist: {action: refuse}"), "");
	assert_restart_for(WITH(""), WITH("dataplane: {tables: {buckets: 2000000}}"), "");
	assert_restart_for(WITH("control: {socket: /a, state_dir: /b}"),
			   WITH("control:\n  state_dir: '/b' # moved\n  socket: /a"), "");
}

static void a_loop_that_a_merge_hides_is_not_followed_for_ever(void **state)
{
	(void)state;
	assert_restart_for(WITH("control: {socket: /a}"),
			   WITH("control: {socket: /b, <<: {socket: &loop [*loop, *loop]}}"),
			   "control.socket");
}

static void lists_differ_by_additions_first_and_without_repeats(void **state)
{
	struct config *running = parsed(WITH("blacklist: {entries: [192.0.2.9, 192.0.2.1]}\n"
					     "allowlist: {entries: [192.0.2.5]}"));
	struct config *next =
		parsed(WITH("blacklist: {entries: [192.0.2.0/28, 192.0.2.9, 192.0.2.0/28]}\n"
			    "allowlist: {entries: [192.0.2.4/31]}"));
	static const char *const wanted[] = {"+allowlist 192.0.2.4/31", "+blacklist 192.0.2.0/28",
					     "-blacklist 192.0.2.1", "-allowlist 192.0.2.5"};
	int file = memfd_create("parcel", 0);

	(void)state;
	assert_true(parcel_pack(file, running, next));

	const struct parcel *parcel = parcel_open(file);
	assert_int_equal(parcel->difference_count, ARRAY_LENGTH(wanted));
	for (size_t i = 0; i < ARRAY_LENGTH(wanted); i++) {
		struct list_difference difference = parcel_difference(parcel, i);
		char line[128], text[ADDRESS_TEXT_BYTES];

		snprintf(line, sizeof(line), "%c%s %s", difference.is_added ? '+' : '-',
			 list_names[difference.list], prefix_format(&difference.prefix, text));
		assert_string_equal(line, wanted[i]);
	}
	assert_memory_equal(&parcel->by_list[LIST_BLACKLIST],
			    (&(struct difference_counts){.all = 2, .added_cidrs = 1}),
			    sizeof(struct difference_counts));
	parcel_close(file, parcel);
	assert_null(parcel_open(file));
	close(file);
	config_free(running);
	config_free(next);
}

/* Routes named by the digits of a number, in base 6, but for zeros and repeats. */
static struct config *with_routes_of(unsigned number)
{
	char routes[256] = "", yaml[512], *end = routes;

	for (unsigned seen = 1; number; seen |= 1u << number % 6, number /= 6)
		if (!(seen >> number % 6 & 1))
			end += sprintf(end, "{name: r%u, path: /%u},", number % 6, number % 6);
	snprintf(yaml, sizeof(yaml), WITH_ROUTES("%s"), routes);
	return parsed(yaml);
}

static char last_letter(const struct policy *policy, unsigned route)
{
	struct span name = policy_span(policy, policy->routes[route].name);

	return name.data[name.length - 1];
}

static void whatever_is_kept_by_route_follows_its_name(void **state)
{
	static struct succession succession;

	(void)state;
	for (unsigned round = 0; round < 300; round++) {
		struct config *former = with_routes_of(round * 2654435761u % 46656);
		struct config *next = with_routes_of(round * 40503u % 46656);
		char letters[8] = "", before[8];

		for (unsigned i = 0; i < former->policy->route_count; i++)
			letters[i] = last_letter(former->policy, i);
		memcpy(before, letters, sizeof(before));
		memset(&succession, 0, sizeof(succession));
		succession_plan(&succession, former->policy, next->policy, NULL);
		RENUMBER(letters, &succession.routes);
		for (unsigned i = 0; i < sizeof(letters); i++) {
			int letter =
				i < next->policy->route_count ? last_letter(next->policy, i) : 0;

			assert_int_equal(letters[i], strchr(before, letter) ? letter : 0);
		}
		config_free(former);
		config_free(next);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_setting_that_needs_a_restart_is_named_once),
		cmocka_unit_test(the_rules_and_another_spelling_need_none),
		cmocka_unit_test(a_loop_that_a_merge_hides_is_not_followed_for_ever),
		cmocka_unit_test(lists_differ_by_additions_first_and_without_repeats),
		cmocka_unit_test(whatever_is_kept_by_route_follows_its_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
