#include "replay/changes.h"

#include "replay/allocate.h"

/* A ban in force. */
struct sentence {
	struct alarm alarm;
	LIST_ENTRY(sentence) link;
	struct lists *lists;
	struct ban ban;
};

static void edit_for_ban(struct lists *lists, const struct ban *ban, enum list_edit edit)
{
	if (ban->user_length)
		lists_edit_item(lists, LIST_BLOCKED_USERS, edit,
				(struct span){ban->user, ban->user_length});
	else
		lists_edit_prefix(lists, LIST_BLACKLIST, edit, &ban->prefix);
}

static bool is_blocked(const struct lists *lists, const struct ban *ban)
{
	struct span user = {ban->user, ban->user_length};

	return user.length ? lists_blocks_user(lists, lists_user_key(lists, user))
			   : lists_blocks(lists, &ban->prefix.address);
}

static void lift(struct alarm *alarm)
{
	struct sentence *sentence = CONTAINER_OF(alarm, struct sentence, alarm);

	edit_for_ban(sentence->lists, &sentence->ban, LIST_REMOVE);
	LIST_REMOVE(sentence, link);
	deallocate(sentence);
}

static void enforce_bans(struct changes *changes)
{
	struct ban ban;

	while (lists_take_ban(changes->lists, &ban)) {
		if (is_blocked(changes->lists, &ban))
			continue;

		struct sentence *sentence = ALLOCATE(struct sentence, 0);
		*sentence =
			(struct sentence){.alarm.ring = lift, .lists = changes->lists, .ban = ban};
		LIST_INSERT_HEAD(&changes->sentences, sentence, link);
		timer_set(&changes->wire->alarms, &sentence->alarm.timer,
			  wire_now_ns(changes->wire) + ban.duration_ms * NS_PER_MS);
		edit_for_ban(changes->lists, &ban, LIST_ADD);
		changes->tally->bans++;
	}
}

static void apply(struct lists *lists, const struct replay_change *change, const char *texts)
{
	enum list_edit edit = change->removes ? LIST_REMOVE : LIST_ADD;
	struct span first = {texts, change->text_lengths[0]};
	struct span second = {texts + first.length, change->text_lengths[1]};

	if (list_holds_prefixes(change->list))
		lists_edit_prefix(lists, change->list, edit, &change->prefix);
	else if (change->list == LIST_STOCK)
		lists_edit_stock(lists, edit, first, 0, change->units);
	else if (list_is_per_item(change->list))
		lists_edit_pair(lists, change->list, edit, first, second);
	else
		lists_edit_item(lists, change->list, edit, first);
}

void changes_run_until(struct changes *changes, uint64_t elapsed_ns)
{
	struct replay_change change;

	enforce_bans(changes);
	while (changes->pending.length > 0) {
		memcpy(&change, changes->pending.data, sizeof(change));
		if (change.at_ms * NS_PER_MS > elapsed_ns)
			break;
		if (change.at_ms > 0)
			wire_run_until(changes->wire, WIRE_START_NS + change.at_ms * NS_PER_MS);
		apply(changes->lists, &change, changes->pending.data + sizeof(change));
		changes->pending =
			span_after(changes->pending, sizeof(change) + change.text_lengths[0] +
							     change.text_lengths[1]);
	}
	wire_run_until(changes->wire, WIRE_START_NS + elapsed_ns);
}

void changes_finish(struct changes *changes)
{
	for (enum list_id list = 0; list < LIST_COUNT; list++)
		changes->tally->rejected_entries += lists_state(changes->lists, list).rejected;
	for (struct sentence *sentence = LIST_FIRST(&changes->sentences), *next; sentence;
	     sentence = next) {
		next = LIST_NEXT(sentence, link);
		timer_stop(&sentence->alarm.timer);
		lift(&sentence->alarm);
	}
}
