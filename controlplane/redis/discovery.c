/* Finds a family's keys by scanning each master in turn. It never removes one. See family.h. */
#include "controlplane/redis/family.h"

#define PAGE_KEYS "1000"
#define RETRY_MS 250
/* The scan passes over all of the shop's keys, so its rest grows with them. */
#define POLLED_REST_MS_PER_PAGE 4
#define TRACKED_REST_MS_PER_PAGE 200

static void end_round(struct family *family)
{
	struct discovery *discovery = &family->discovery;
	bool is_tracked = masters_are_tracked(family->masters);
	int64_t rest_ms =
		is_tracked ? MAX(FAMILY_RECHECK_MS, discovery->pages * TRACKED_REST_MS_PER_PAGE)
			   : MAX(FAMILY_POLL_MS, discovery->pages * POLLED_REST_MS_PER_PAGE);

	discovery->is_running = false;
	if (discovery->has_missed || !masters_are_ready(family->masters)) {
		timer_start(discovery->timer,
			    MAX(RETRY_MS, discovery->pages * POLLED_REST_MS_PER_PAGE));
		return;
	}
	timer_start(discovery->timer, discovery->is_stale ? 0 : rest_ms);
	discovery->problem[0] = '\0';
	discovery->is_done |= discovery->visits == family->masters->visits;
	family_note_progress(family);
}

static void go_to_next_master(struct discovery *discovery)
{
	discovery->master++;
	memcpy(discovery->cursor, "0", sizeof("0"));
}

static void ask_for_page(struct family *family);

static void on_page(void *context, const redisReply *reply)
{
	struct family *family = context;
	struct discovery *discovery = &family->discovery;
	char pattern[KEY_NAME_BYTES];

	if (reply && reply_is_scan_page(reply)) {
		const redisReply *names = reply->element[1];

		for (size_t i = 0; i < names->elements; i++)
			family_obtain_key(family, reply_span(names->element[i]));
		snprintf(discovery->cursor, sizeof(discovery->cursor), "%s",
			 reply->element[0]->str);
		discovery->pages++;
		family->progressed_ms = monotonic_ms();
		if (strcmp(discovery->cursor, "0") == 0)
			go_to_next_master(discovery);
	} else {
		if (reply)
			problem_note(discovery->problem, "cannot look for %.100s in Redis: %.200s",
				     key_template_pattern(family->template, pattern),
				     reply_cause(reply));
		discovery->has_missed = true;
		go_to_next_master(discovery);
	}
	ask_for_page(family);
}

static void ask_for_page(struct family *family)
{
	struct discovery *discovery = &family->discovery;
	char pattern[KEY_NAME_BYTES];

	key_template_pattern(family->template, pattern);
	for (; discovery->master < family->masters->count; go_to_next_master(discovery)) {
		struct master *master = family->masters->each[discovery->master];
		struct span words[] = {SPAN("SCAN"),  span_of(discovery->cursor),
				       SPAN("MATCH"), span_of(pattern),
				       SPAN("COUNT"), SPAN(PAGE_KEYS)};

		if (master_ask(master, words, ARRAY_LENGTH(words), on_page, family))
			return;
		discovery->has_missed |= master_is_in_use(master);
	}
	end_round(family);
}

static void begin_round(struct family *family)
{
	struct discovery *discovery = &family->discovery;

	discovery->is_running = true;
	discovery->is_stale = discovery->has_missed = false;
	discovery->master = 0;
	discovery->pages = 0;
	discovery->visits = family->masters->visits;
	memcpy(discovery->cursor, "0", sizeof("0"));
	ask_for_page(family);
}
TIMER_CALLBACK(on_timer, begin_round)

void discovery_refresh(struct family *family)
{
	family->discovery.is_stale = true;
	if (!family->discovery.is_running)
		timer_start(family->discovery.timer, 0);
}

void discovery_init(struct family *family)
{
	family->discovery.timer =
		must_have(evtimer_new(family->masters->atlas->setup.loop, on_timer, family));
}
