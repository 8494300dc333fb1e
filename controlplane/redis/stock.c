/*
 * Reads an item's stock from a counter, or from the length of a list. Redis deletes a list with its
 * last element, so a key that was seen and is gone has no units. See family.h.
 */
#include <ctype.h>

#include "controlplane/redis/family.h"

static struct span list_key(const struct family_key *key, char text[LIST_MAX_KEY_BYTES])
{
	return stock_key_make(key->item, key->slot, text);
}

static void take_units(struct family_key *key, long long units)
{
	char text[LIST_MAX_KEY_BYTES];

	family_key_believes(key, true);
	family_key_mark(key, KEY_BAD, false);
	key->stock.gone_ms = 0;
	list_set_units(key->family->list, list_key(key, text),
		       (uint32_t)MIN(MAX(units, 0), UINT32_MAX));
	family_key_finish(key, 0);
}

/* Sooner if others need the room. */
static bool is_long_gone(const struct family_key *key)
{
	const struct list *list = key->family->list;

	return key->stock.gone_ms &&
	       (monotonic_ms() - key->stock.gone_ms >= STOCK_FORGOTTEN_AFTER_MS ||
		list->count > list->capacity);
}

static void take_absence(struct family_key *key)
{
	struct list *list = key->family->list;
	char text[LIST_MAX_KEY_BYTES];
	const struct entry *entry = list_find(list, list_key(key, text));

	family_key_mark(key, KEY_BAD, false);
	key->stock.renote_ms = 0;
	if (!(entry || key->stock.was_seen_elsewhere) || is_long_gone(key)) {
		list_remove(list, list_key(key, text), ORIGIN_SET);
		family_key_forget(key);
		return;
	}
	if (!entry || entry->units == 0 || family_key_believes(key, false)) {
		key->stock.gone_ms = key->stock.gone_ms ?: monotonic_ms();
		list_set_units(list, list_key(key, text), 0);
	}
	family_key_finish(key, 0);
}

/* The units that were last known stay. */
static void take_something_else(struct family_key *key)
{
	family_key_mark(key, KEY_BAD, true);
	family_key_finish(key, 0);
}

static bool read_counter(const redisReply *reply, long long *units)
{
	char *end;

	*units = strtoll(reply->str, &end, 10);
	return end > reply->str && end == reply->str + reply->len &&
	       isdigit((unsigned char)end[-1]);
}

static void on_reply(void *context, const redisReply *reply)
{
	struct family_key *key = context;
	long long units;

	if (reply && reply_is_error(reply, "WRONGTYPE") && key->steps == 1) {
		key->stock.is_list = !key->stock.is_list;
		family_key_continue(key);
	} else if (!reply ||
		   (reply->type == REDIS_REPLY_ERROR && !reply_is_error(reply, "WRONGTYPE"))) {
		family_key_fail(key, reply);
	} else if (reply->type == REDIS_REPLY_INTEGER && reply->integer > 0) {
		stock_lists_note(key);
		take_units(key, reply->integer);
	} else if (reply->type == REDIS_REPLY_INTEGER || reply->type == REDIS_REPLY_NIL) {
		take_absence(key);
	} else if (reply->type == REDIS_REPLY_STRING && read_counter(reply, &units)) {
		take_units(key, units);
	} else {
		take_something_else(key);
	}
}

static void step(struct family_key *key)
{
	struct span words[] = {key->stock.is_list ? SPAN("LLEN") : SPAN("GET"), key->name};

	family_key_ask(key, words, ARRAY_LENGTH(words), on_reply);
}

const struct family_kind stock_kind = {step, .most_in_flight = 256,
				       .expected = "a whole number or a list"};
