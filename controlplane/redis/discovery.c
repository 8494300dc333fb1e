#include "controlplane/redis/discovery.h"

#include <ctype.h>

#define PAGE_KEYS "1000"
#define RETRY_MS 250
/* The scan passes over all of the shop's keys, so its rest grows with them. */
#define POLLED_REST_MS_PER_PAGE 20
#define RETRY_REST_MS_PER_PAGE 4
#define NOTABLE_REST_MS 1000
#define TRACKED_REST_MS_PER_PAGE 200
/* A round that is outdated this early starts again. A later one ends, so that some round does. */
#define RESTARTED_BEFORE_PAGE 100
#define MOST_PATTERN_CLASSES 16

/* That is active. */
#define FOR_EACH_FAMILY(family, discovery)                                             \
	for (struct family * (family) = (discovery)->families;                         \
	     (family) < (discovery)->families + (discovery)->family_count; (family)++) \
		if ((family)->is_active)

/* MATCH has no "or", so several prefixes become one class for each place: [sr][tu][os]* */
static void write_pattern(struct discovery *discovery)
{
	const struct family *last = NULL;
	size_t count = 0, places = MOST_PATTERN_CLASSES;
	char *end = discovery->pattern;

	FOR_EACH_FAMILY (family, discovery) {
		places = MIN(places, strlen(family->prefix));
		last = family;
		count++;
	}
	if (count == 1) {
		key_template_pattern(last->template, discovery->pattern);
		return;
	}
	for (size_t place = 0; place < places; place++) {
		*end++ = '[';
		FOR_EACH_FAMILY (family, discovery) {
			if (!isalnum((unsigned char)family->prefix[place]))
				*end++ = '\\';
			*end++ = family->prefix[place];
		}
		*end++ = ']';
	}
	memcpy(end, "*", sizeof("*"));
}

static int64_t rest_ms(const struct discovery *discovery)
{
	int64_t pages = discovery->pages;

	if (discovery->is_stale)
		return 0;
	if (discovery->has_missed)
		return MAX(RETRY_MS, pages * RETRY_REST_MS_PER_PAGE);
	if (masters_are_tracked(discovery->masters))
		return MAX(FAMILY_RECHECK_MS, pages * TRACKED_REST_MS_PER_PAGE);
	return MAX(FAMILY_POLL_MS, pages * POLLED_REST_MS_PER_PAGE);
}

static void note_slowness(struct discovery *discovery)
{
	if (masters_are_tracked(discovery->masters) || rest_ms(discovery) <= NOTABLE_REST_MS)
		discovery->problem[0] = '\0';
	else
		problem_note(discovery->problem,
			     "Redis reports no changes and has many keys, so an item's new key "
			     "takes seconds or minutes to be found; allow CLIENT TRACKING, or use "
			     "a database of its own");
}

static void end_round(struct discovery *discovery)
{
	discovery->is_running = false;
	discovery->has_missed |= !masters_are_ready(discovery->masters);
	discovery->is_retry = discovery->has_missed && !discovery->is_stale;
	timer_start(discovery->timer, rest_ms(discovery));
	if (discovery->has_missed)
		return;
	note_slowness(discovery);
	FOR_EACH_FAMILY (family, discovery) {
		family->is_discovered |=
			family->is_sought && discovery->visits == discovery->masters->visits;
		family_check_loaded(family);
	}
}

static void go_to_next_master(struct discovery *discovery)
{
	discovery->master++;
	memcpy(discovery->cursor, "0", sizeof("0"));
}

static void take_page(struct discovery *discovery, const redisReply *page)
{
	const redisReply *names = page->element[1];

	FOR_EACH_FAMILY (family, discovery) {
		for (size_t i = 0; i < names->elements; i++)
			family_obtain_key(family, reply_span(names->element[i]));
		if (!family->is_discovered && !discovery->is_retry)
			family->progressed_ms = monotonic_ms();
	}
	snprintf(discovery->cursor, sizeof(discovery->cursor), "%s", page->element[0]->str);
	discovery->pages++;
	if (strcmp(discovery->cursor, "0") == 0)
		go_to_next_master(discovery);
}

static void ask_for_page(struct discovery *discovery);

static void on_page(void *context, const redisReply *reply)
{
	struct discovery *discovery = context;

	if (reply && reply_is_scan_page(reply)) {
		take_page(discovery, reply);
	} else {
		if (reply)
			problem_note(discovery->problem,
				     "cannot look for the items' keys in Redis: %.200s",
				     reply_cause(reply));
		discovery->has_missed = true;
		go_to_next_master(discovery);
	}
	if (discovery->is_stale && discovery->pages < RESTARTED_BEFORE_PAGE) {
		discovery->has_missed |= discovery->master < discovery->masters->count;
		end_round(discovery);
	} else {
		ask_for_page(discovery);
	}
}

static void ask_for_page(struct discovery *discovery)
{
	for (; discovery->master < discovery->masters->count; go_to_next_master(discovery)) {
		struct master *master = discovery->masters->each[discovery->master];
		struct span words[] = {SPAN("SCAN"),  span_of(discovery->cursor),
				       SPAN("MATCH"), span_of(discovery->pattern),
				       SPAN("COUNT"), SPAN(PAGE_KEYS)};

		if (master_ask(master, words, ARRAY_LENGTH(words), on_page, discovery))
			return;
		discovery->has_missed |= master_is_in_use(master);
	}
	end_round(discovery);
}

static void begin_round(struct discovery *discovery)
{
	bool any = false;

	FOR_EACH_FAMILY (family, discovery)
		any = family->is_sought = true;
	if (!any)
		return;
	discovery->is_running = true;
	discovery->is_stale = discovery->has_missed = false;
	discovery->master = 0;
	discovery->pages = 0;
	discovery->visits = discovery->masters->visits;
	memcpy(discovery->cursor, "0", sizeof("0"));
	write_pattern(discovery);
	ask_for_page(discovery);
}
TIMER_CALLBACK(on_timer, begin_round)

void discovery_refresh(struct discovery *discovery)
{
	discovery->is_stale = true;
	discovery->is_retry = false;
	if (!discovery->is_running)
		timer_start(discovery->timer, 0);
}

void discovery_init(struct discovery *discovery)
{
	discovery->timer =
		must_have(evtimer_new(discovery->masters->atlas->setup.loop, on_timer, discovery));
}
