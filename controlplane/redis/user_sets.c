/*
 * Reads an item's set of users, a page in each step. Members apply as they are found, and those
 * that a whole scan has not met go at its end. See family.h.
 */
#include "controlplane/redis/family.h"

#define PAGE_MEMBERS "1000"
#define LEAST_WHOLE_READ_MEMBERS 1000
#define WHOLE_READ_MEMBERS 16000
#define WHOLE_READ_COUNT "16000"
#define SWEPT_PER_STEP 16000
#define SWEEP_COST_OF_REMOVAL 16

static void adopt(struct family_key *key, uint32_t slot)
{
	struct user_set *set = &key->set;

	if (set->count == set->capacity) {
		set->capacity = MAX(8, 2 * set->capacity);
		set->slots =
			must_have(reallocarray(set->slots, set->capacity, sizeof(*set->slots)));
	}
	set->slots[set->count++] = slot;
}

static void meet(struct family_key *key, struct span pair)
{
	struct list *list = key->family->list;
	size_t count = list->count;
	struct entry *entry = list_add(list, pair, ORIGIN_SET);

	if (list->count > count)
		adopt(key, table_slot_of(&list->table, entry));
	/* A scan may give a member twice. */
	key->set.found += entry->mark != key->set.scan;
	entry->mark = key->set.scan;
}

static void read_batch(struct family_key *key, redisReply *const *members, size_t count)
{
	char texts[TABLE_PREFETCH_KEYS][LIST_MAX_KEY_BYTES];
	struct span pairs[TABLE_PREFETCH_KEYS] = {0};
	size_t good = 0;

	for (size_t i = 0; i < count; i++) {
		struct span user = reply_span(members[i]);

		if (user.length == 0 || user.length > MESSAGE_MAX_TEXT_BYTES) {
			key->set.has_bad_member = true;
			continue;
		}
		pairs[good] = pair_key(key->item, user, texts[good]);
		good++;
	}
	table_prefetch(&key->family->list->table, pairs, good);
	for (size_t i = 0; i < good; i++)
		meet(key, pairs[i]);
}

static void read_members(struct family_key *key, const redisReply *members)
{
	for (size_t i = 0; i < members->elements; i += TABLE_PREFETCH_KEYS)
		read_batch(key, members->element + i,
			   MIN(members->elements - i, TABLE_PREFETCH_KEYS));
}

static void end_scan(struct family_key *key)
{
	struct user_set *set = &key->set;

	family_key_mark(key, KEY_BAD, set->has_bad_member);
	if (set->count > 0 || set->has_bad_member) {
		family_key_finish(key, set->count);
		return;
	}
	free(set->slots);
	*set = (struct user_set){0};
	family_key_forget(key);
}

static void sweep(struct family_key *key)
{
	struct user_set *set = &key->set;
	struct list *list = key->family->list;

	/* The counts spare a walk when nothing was removed. */
	for (unsigned cost = 0; cost < SWEPT_PER_STEP && set->count > set->found; cost++) {
		const struct entry *entry = table_at(&list->table, set->slots[set->swept]);

		if (entry->mark == set->scan) {
			set->swept++;
		} else {
			list_remove(list, entry_key(entry), ORIGIN_SET);
			set->slots[set->swept] = set->slots[--set->count];
			cost += SWEEP_COST_OF_REMOVAL;
		}
	}
	if (set->count > set->found)
		family_key_continue(key);
	else
		end_scan(key);
}

static void begin_scan(struct user_set *set)
{
	*set = (struct user_set){set->slots, set->count, set->capacity, set->scan + 1,
				 .cursor = "0"};
}

static void take_last_page(struct family_key *key)
{
	struct user_set *set = &key->set;

	if (set->count > 0 && !family_key_believes(key, set->found > 0 || set->has_bad_member)) {
		family_key_finish(key, 0);
		return;
	}
	set->is_sweeping = true;
	sweep(key);
}

static void on_page(void *context, const redisReply *reply)
{
	struct family_key *key = context;
	struct user_set *set = &key->set;

	if (reply && reply_is_error(reply, "WRONGTYPE") && set->count == 0) {
		set->has_bad_member = true;
		end_scan(key);
		return;
	}
	if (!reply || !reply_is_scan_page(reply)) {
		family_key_fail(key, reply);
		return;
	}

	uint32_t visit = key->family->masters->answering->visit;
	/* Another server orders its members differently. */
	if (set->visit && set->visit != visit) {
		begin_scan(set);
		family_key_continue(key);
		return;
	}
	set->visit = visit;
	read_members(key, reply->element[1]);
	snprintf(set->cursor, sizeof(set->cursor), "%s", reply->element[0]->str);
	if (strcmp(set->cursor, "0") == 0)
		take_last_page(key);
	else
		family_key_continue(key);
}

static void on_whole_set(void *context, const redisReply *reply)
{
	struct family_key *key = context;

	key->family->reads_whole_set = false;
	if (reply && reply_is_texts(reply) && reply->elements < WHOLE_READ_MEMBERS) {
		read_members(key, reply);
		take_last_page(key);
	} else {
		family_key_continue(key);
	}
}

/*
 * Spares a changed set of a few pages their round trips. Given a count above the set's size, this
 * is SMEMBERS, but harmless if the set has grown huge. One at a time, for the sake of stock.
 */
static bool ask_for_whole_set(struct family_key *key)
{
	struct family *family = key->family;
	struct span words[] = {SPAN("SRANDMEMBER"), key->name, SPAN(WHOLE_READ_COUNT)};

	if (key->steps > 1 || !key->is_urgent || family->reads_whole_set ||
	    key->set.count < LEAST_WHOLE_READ_MEMBERS || key->set.count >= WHOLE_READ_MEMBERS)
		return false;
	family->reads_whole_set = masters_ask(family->masters, key->name, words,
					      ARRAY_LENGTH(words), on_whole_set, key);
	return family->reads_whole_set;
}

static void step(struct family_key *key)
{
	if (key->steps == 1)
		begin_scan(&key->set);
	if (key->set.is_sweeping) {
		sweep(key);
		return;
	}
	if (ask_for_whole_set(key))
		return;

	struct span words[] = {SPAN("SSCAN"), key->name, span_of(key->set.cursor), SPAN("COUNT"),
			       SPAN(PAGE_MEMBERS)};
	family_key_ask(key, words, ARRAY_LENGTH(words), on_page);
}

/* Few pages in flight, since stock is read on the same connection. */
const struct family_kind user_set_kind = {step, adopt, .most_in_flight = 4,
					  .expected = "a set of users of 1 to 255 bytes"};
