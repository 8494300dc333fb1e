#include "box.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "budget.h"
#include "common/log.h"
#include "door/cookie.h"
#include "observer.h"
#include "port/dpdk.h"
#include "proxy/pages.h"
#include "tls/terminator.h"
#include "unix_time.h"
#include "watchdog.h"
#include "xdp/kernel_lists.h"
#include "xdp/xdp.h"

static bool draw_secret(struct box *box)
{
	uint8_t secret[HASH_SECRET_BYTES];

	if (getrandom(secret, sizeof(secret), 0) != sizeof(secret)) {
		log_error("cannot draw a secret (%s): allow the getrandom system call",
			  strerror(errno));
		return false;
	}
	hash_key_init(&box->secret, hash_fastest_kind(), secret);
	return true;
}

static bool create_tables(struct box *box)
{
	const struct table_sizes *sizes = &box->settings.tables;
	struct hash_key key;

	hash_key_derive(&key, &box->secret, "lists");
	box->lists = lists_create(sizes, &key);
	if (!box->lists)
		return false;
	box->pages = pages_create(sizes->cache_megabytes);
	if (!box->pages)
		return false;
	hash_key_derive(&key, &box->secret, "judge");
	box->judge = judge_create(box->policy, box->lists, sizes->buckets, &key);
	box->terminators = terminators_create(&box->settings, &box->secret);
	if (!box->judge || !box->terminators || !terminators_load(box->terminators, box->policy))
		return false;
	unix_time_follow(box->judge);

	struct engine_settings engine = {
		.settings = &box->settings,
		.policy = box->policy,
		.lists = box->lists,
		.judge = box->judge,
		.terminators = box->terminators,
		.pages = box->pages,
		.secret = &box->secret,
	};
	box->observer = observer_create(&engine);
	if (!box->observer)
		return false;
	box->crew = crew_create(box->driver, &engine);
	return box->crew != NULL;
}

static bool open_ports(struct box *box)
{
	if (box->settings.driver == DRIVER_XDP)
		box->driver = xdp_open(&box->settings, box->policy, budget_available());
	else
		box->driver = dpdk_open(&box->settings);
	return box->driver != NULL;
}

bool box_configure(struct box *box, const struct settings *settings, struct policy *policy)
{
	box->settings = *settings;
	box->policy = policy;
	if (!draw_secret(box) || !crew_reserve_cpus(&box->settings) || !open_ports(box))
		return false;

	struct budget budget = budget_impose();
	bool created = create_tables(box);
	budget_lift(&budget);
	if (!created)
		log_error("the tables do not fit in the %zu MB of memory that is available: lower "
			  "the sizes under `dataplane.tables`, or add memory",
			  budget.bytes >> 20);
	return created;
}

static int64_t now_ms(void)
{
	return (int64_t)(clock_now_ns() / NS_PER_MS);
}

static void renew_warnings(struct box *box)
{
	struct warnings found = {0};
	struct counters total;

	box->watched_at_ms = now_ms();
	box_count(box, &total);
	cookie_warn_of_test_key(&box->settings, &found);
	symptoms_warn(&box->symptoms, &total, box->watched_at_ms, &found);
	if (box->driver->warn)
		box->driver->warn(box->driver, &box->settings, box->policy, &found);
	for (unsigned i = 0; i < WARNINGS_MOST && found.texts[i][0]; i++)
		if (!warnings_have(&box->warnings, found.texts[i]))
			log_warning("%s", found.texts[i]);
	box->warnings = found;
}

bool box_serve(struct box *box)
{
	box->serving = crew_start(box->crew);
	if (box->serving && box->driver->kernel_lists)
		kernel_lists_enforce(box->driver->kernel_lists);
	renew_warnings(box);
	return box->serving;
}

static bool can_follow(const struct box *box, const struct policy *policy,
		       char problem[MESSAGE_PROBLEM_BYTES])
{
	for (unsigned i = 0; i < policy->server_count; i++) {
		if (!settings_route(&box->settings, &policy->servers[i].address,
				    &(struct next_hop){0})) {
			snprintf(problem, MESSAGE_PROBLEM_BYTES,
				 "no running port reaches one of the servers; restart");
			return false;
		}
	}
	return !box->driver->can_follow || box->driver->can_follow(policy, problem);
}

static void tell_driver(struct box *box, const struct departed *departed)
{
	box->keeps_former_listeners = departed->listener_count > 0;
	if (box->driver->follow)
		box->driver->follow(box->driver, &box->settings, box->policy, departed);
}

static bool change_policy(struct box *box, struct policy *policy,
			  char problem[MESSAGE_PROBLEM_BYTES])
{
	struct reload *reload = NULL;

	if (terminators_load(box->terminators, policy))
		reload = reload_prepare(box->reload, box->policy, box->judge, policy,
					box->settings.lcore_count);
	if (!reload) {
		snprintf(problem, MESSAGE_PROBLEM_BYTES,
			 "the dataplane has no memory for a second policy; free some");
		return false;
	}
	box->reload = reload;
	box->policy = policy;
	/* First, so that a new server's first answer reaches the engine. */
	tell_driver(box, &reload->succession.departed);
	crew_reload(box->crew, reload);
	judge_destroy(box->judge);
	box->judge = reload->judge;
	return true;
}

/* Frees former policies, and gives removed listeners' ports back, once no session needs them. */
static void clear_up_after_reloads(struct box *box)
{
	if (!box->reload || !reload_collect(box->reload) || !box->keeps_former_listeners)
		return;

	struct departed servers_only = box->reload->succession.departed;
	servers_only.listener_count = 0;
	tell_driver(box, &servers_only);
}

bool box_reload(struct box *box, struct policy *policy, char problem[MESSAGE_PROBLEM_BYTES])
{
	bool is_same = span_equal((struct span){(char *)policy, policy_bytes(policy)},
				  (struct span){(char *)box->policy, policy_bytes(box->policy)});

	if (!is_same && can_follow(box, policy, problem) && change_policy(box, policy, problem)) {
		clear_up_after_reloads(box);
		renew_warnings(box);
		return true;
	}
	free(policy);
	return is_same;
}

static void finish_requests(struct box *box)
{
	struct counters total;

	if (box->driver->kernel_lists)
		kernel_lists_stand_down(box->driver->kernel_lists);
	crew_stop(box->crew);
	box_count(box, &total);
	if (total.events[EVENT_REQUESTS_CUT_OFF])
		log_warning(
			"requests cut off by the stop: %llu; raise `timeouts.stop` to wait longer",
			(unsigned long long)total.events[EVENT_REQUESTS_CUT_OFF]);
}

void box_release(struct box *box)
{
	if (box->serving)
		finish_requests(box);
	crew_destroy(box->crew);
	terminators_destroy(box->terminators);
	pages_destroy(box->pages);
	observer_destroy(box->observer);
	if (box->driver)
		box->driver->close(box->driver);
	if (box->judge)
		judge_destroy(box->judge);
	if (box->lists)
		lists_destroy(box->lists);
	reload_destroy(box->reload);
	free(box->policy);
}

static struct kernel_lists *kernel_copy_of(const struct box *box, enum list_id list)
{
	return list_holds_prefixes(list) ? box->driver->kernel_lists : NULL;
}

void box_edit_prefix(struct box *box, enum list_id list, enum list_edit edit,
		     const struct prefix *prefix)
{
	struct kernel_lists *copy = kernel_copy_of(box, list);
	uint64_t rejected = lists_state(box->lists, list).rejected;

	lists_edit_prefix(box->lists, list, edit, prefix);
	/* What found no room here must have no effect there. */
	if (copy && lists_state(box->lists, list).rejected == rejected)
		kernel_lists_edit(copy, list, edit, prefix);
}

void box_clear_spare(struct box *box, enum list_id list)
{
	lists_clear_spare(box->lists, list);
	if (kernel_copy_of(box, list))
		kernel_lists_clear_spare(kernel_copy_of(box, list), list);
}

void box_publish_spare(struct box *box, enum list_id list)
{
	lists_publish_spare(box->lists, list);
	if (kernel_copy_of(box, list))
		kernel_lists_publish_spare(kernel_copy_of(box, list), list);
	crew_synchronize(box->crew);
}

/* Without a drain: requests in flight may be beyond reach, and the host may be locked out. */
static void leave_if_outdated(const struct box *box)
{
	char change[MESSAGE_PROBLEM_BYTES];

	if (box->driver->is_outdated &&
	    box->driver->is_outdated(box->driver, &box->settings, change)) {
		log_warning("%s: ending the dataplane, so that the next one attaches anew", change);
		_exit(EXIT_FAILURE);
	}
}

void box_watch(struct box *box)
{
	if (box->judge)
		unix_time_follow(box->judge);
	observer_expire(box);
	clear_up_after_reloads(box);
	if (!box->serving || now_ms() - box->watched_at_ms < BOX_WATCH_INTERVAL_MS)
		return;
	leave_if_outdated(box);
	pools_log_changes(judge_pools(box->judge));
	watchdog_feed(box->crew);
	links_watch(&box->links, box->driver, box->crew, &box->settings);
	renew_warnings(box);
}

void box_describe(struct box *box, struct dataplane_state *state)
{
	memset(state, 0, sizeof(*state));
	state->pid = getpid();
	if (!box->crew)
		return;
	state->serving = box->serving;
	box->driver->describe(box->driver, state);
	for (enum list_id list = 0; list < LIST_COUNT; list++)
		state->lists[list] = lists_state(box->lists, list);
	state->live_buckets = judge_live_buckets(box->judge, clock_now_ns());
	pools_report(judge_pools(box->judge), clock_now_ns(), &state->pools);
	state->warnings = box->warnings;
}

void box_count(const struct box *box, struct counters *total)
{
	memset(total, 0, sizeof(*total));
	if (!box->crew)
		return;
	crew_accumulate(box->crew, total);
	pools_count(judge_pools(box->judge), clock_now_ns(), total);
	box->driver->count(box->driver, total);
}
