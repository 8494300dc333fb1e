/*
 * Redis deletes a list with its last element, and a box that came later would take the item for one
 * that never had stock. So the boxes note in a sorted set when they last saw each list.
 */
#include <inttypes.h>

#include "controlplane/redis/family.h"

#define RENOTED_AFTER_MS 600000
#define PAGE_NAMES "1000"
#define RETRY_MS 250

static void ignore(void *context, const redisReply *reply)
{
	(void)context;
	(void)reply;
}

static int64_t oldest_kept_s(void)
{
	return (unix_time_ms() - STOCK_FORGOTTEN_AFTER_MS) / 1000;
}

void stock_lists_note(struct family_key *key)
{
	struct masters *masters = key->family->masters;
	struct span name = span_of(key->family->stock_lists.key);
	char now[24], oldest[24];

	if (key->stock.renote_ms > monotonic_ms() && !key->conditions[KEY_UNREAD])
		return;
	snprintf(now, sizeof(now), "%" PRId64, unix_time_ms() / 1000);
	snprintf(oldest, sizeof(oldest), "%" PRId64, oldest_kept_s());

	struct span add[] = {SPAN("ZADD"), name, span_of(now), key->name};
	struct span trim[] = {SPAN("ZREMRANGEBYSCORE"), name, SPAN("-inf"), span_of(oldest)};
	if (masters_ask(masters, name, add, ARRAY_LENGTH(add), ignore, NULL) &&
	    masters_ask(masters, name, trim, ARRAY_LENGTH(trim), ignore, NULL))
		key->stock.renote_ms = monotonic_ms() + RENOTED_AFTER_MS;
}

static void take_names(struct family *family, const redisReply *pairs)
{
	for (size_t i = 0; i + 1 < pairs->elements; i += 2) {
		if (strtoll(pairs->element[i + 1]->str, NULL, 10) <= oldest_kept_s())
			continue;

		struct family_key *key = family_obtain_key(family, reply_span(pairs->element[i]));
		if (key)
			key->stock.was_seen_elsewhere = true;
	}
}

static void ask_for_page(struct family *family, const char *cursor);

/* A box that may not read the set goes by what it has seen itself. */
static void on_page(void *context, const redisReply *reply)
{
	struct family *family = context;
	struct stock_lists *lists = &family->stock_lists;

	lists->is_asking = false;
	if (!reply || reply_is_passing_error(reply) || lists->visits != family->masters->visits) {
		timer_start(lists->timer, reply && reply_is_scan_page(reply) ? 0 : RETRY_MS);
		return;
	}
	if (reply_is_scan_page(reply)) {
		take_names(family, reply->element[1]);
		if (strcmp(reply->element[0]->str, "0") != 0) {
			ask_for_page(family, reply->element[0]->str);
			return;
		}
	}
	lists->is_unread = false;
	family_check_loaded(family);
}

static void ask_for_page(struct family *family, const char *cursor)
{
	struct stock_lists *lists = &family->stock_lists;
	struct span words[] = {SPAN("ZSCAN"), span_of(lists->key), span_of(cursor), SPAN("COUNT"),
			       SPAN(PAGE_NAMES)};

	lists->is_asking =
		masters_ask(family->masters, words[1], words, ARRAY_LENGTH(words), on_page, family);
	if (!lists->is_asking)
		timer_start(lists->timer, RETRY_MS);
}

static void begin_read(struct family *family)
{
	family->stock_lists.visits = family->masters->visits;
	ask_for_page(family, "0");
}
TIMER_CALLBACK(on_timer, begin_read)

void stock_lists_read(struct family *family)
{
	struct stock_lists *lists = &family->stock_lists;

	lists->is_unread = true;
	if (!lists->timer)
		lists->timer = must_have(
			evtimer_new(family->masters->atlas->setup.loop, on_timer, family));
	if (!lists->is_asking)
		timer_start(lists->timer, 0);
}
