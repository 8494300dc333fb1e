#include "controlplane/redis/family.h"

#include <zlib.h>

#include "controlplane/text.h"

#define LEAST_REST_MS 2
#define MEMBERS_PER_MS_OF_REST 2000 /* between reads, to leave Redis to the shop */
#define KEYS_PER_MS 20              /* that are read without a notice, at most */
#define RETRY_MS 50
#define OUTAGE_RETRY_MS 250 /* a new connection has every key read anyway */
#define URGENT_STEPS 64     /* then a read is a long one, and lets others go first */
#define URGENT_TURNS 3      /* for each routine one */

void family_key_mark(struct family_key *key, enum key_condition condition, bool holds)
{
	key->family->counts[condition] += (size_t)holds - key->conditions[condition];
	key->conditions[condition] = holds;
}

static void enqueue(struct family_key *key)
{
	struct family *family = key->family;
	struct key_queue *queue =
		key->is_urgent && key->steps < URGENT_STEPS ? &family->urgent : &family->routine;

	if (key->queue == queue)
		return;
	if (key->queue)
		TAILQ_REMOVE(key->queue, key, in_queue);
	TAILQ_INSERT_TAIL(queue, key, in_queue);
	key->queue = queue;
	evtimer_del(key->timer);
	if (!evtimer_pending(family->pump_timer, NULL))
		timer_start(family->pump_timer, 0);
}
TIMER_CALLBACK(on_key_timer, enqueue)

static struct family_key *dequeue(struct family *family)
{
	bool is_routine_due = ++family->turn % (URGENT_TURNS + 1) == 0;
	struct family_key *urgent = TAILQ_FIRST(&family->urgent),
			  *routine = TAILQ_FIRST(&family->routine);
	struct family_key *key = is_routine_due ? routine ?: urgent : urgent ?: routine;

	if (key) {
		TAILQ_REMOVE(key->queue, key, in_queue);
		key->queue = NULL;
	}
	return key;
}

/* Steps that ask nothing end at once, so the number is bounded too: the loop must go round. */
static void pump(struct family *family)
{
	unsigned room = family->kind->most_in_flight - family->in_flight;
	struct family_key *key;

	for (; room > 0 && family->is_active && (key = dequeue(family)); room--) {
		family->in_flight++;
		key->is_reading = true;
		if (key->steps++ == 0)
			key->is_stale = false;
		family->kind->step(key);
	}
}
TIMER_CALLBACK(on_pump_timer, pump)

static void note_progress(const struct family_key *key)
{
	if (key->conditions[KEY_UNREAD] && !key->conditions[KEY_FAILING])
		key->family->progressed_ms = monotonic_ms();
}

static void end_step(struct family_key *key)
{
	key->is_reading = false;
	key->family->in_flight--;
	if (!evtimer_pending(key->family->pump_timer, NULL))
		timer_start(key->family->pump_timer, 0);
}

static void refresh_key(struct family_key *key)
{
	int64_t rest_ms = key->rests_until_ms - monotonic_ms();

	key->is_stale = true;
	if (key->is_reading)
		return;
	if (key->queue || rest_ms <= 0)
		enqueue(key);
	else
		timer_start(key->timer, rest_ms);
}

void family_key_ask(struct family_key *key, const struct span *words, size_t count,
		    redis_reply_handler *handler)
{
	if (!masters_ask(key->family->masters, key->name, words, count, handler, key))
		family_key_fail(key, NULL);
}

void family_key_continue(struct family_key *key)
{
	note_progress(key);
	end_step(key);
	enqueue(key);
}

static int64_t paced(const struct family *family, int64_t period_ms)
{
	return MAX(period_ms, (int64_t)family->key_count / KEYS_PER_MS);
}

static void end_read(struct family_key *key)
{
	note_progress(key);
	key->steps = 0;
	key->is_urgent &= key->is_stale;
	family_key_mark(key, KEY_UNREAD, false);
	family_key_mark(key, KEY_FAILING, false);
	end_step(key);
}

void family_key_finish(struct family_key *key, size_t members)
{
	struct family *family = key->family;
	int64_t rest_ms = MAX(LEAST_REST_MS, (int64_t)members / MEMBERS_PER_MS_OF_REST);
	int64_t period_ms = paced(family, masters_are_tracked(family->masters) ? FAMILY_RECHECK_MS
									       : FAMILY_POLL_MS);

	end_read(key);
	key->rests_until_ms = monotonic_ms() + rest_ms;
	timer_start(key->timer, key->is_stale ? rest_ms : MAX(rest_ms, period_ms));
	family_check_loaded(family);
}

void family_key_fail(struct family_key *key, const redisReply *reply)
{
	struct family *family = key->family;
	char name[100];

	if (reply && (!family->counts[KEY_FAILING] || !family->problem[0]))
		problem_note(family->problem, "cannot read %s in Redis: %.200s",
			     text_printable(key->name, name, sizeof(name)), reply_cause(reply));
	else if (!family->counts[KEY_FAILING])
		family->problem[0] = '\0';
	family_key_mark(key, KEY_FAILING, true);
	key->steps = 0;
	end_step(key);
	timer_start(key->timer, paced(family, reply ? RETRY_MS : OUTAGE_RETRY_MS));
}

void family_key_forget(struct family_key *key)
{
	struct family *family = key->family;

	family_key_mark(key, KEY_BAD, false);
	family_key_mark(key, KEY_LOST, false);
	if (key->is_stale) {
		family_key_finish(key, 0);
		return;
	}
	end_read(key);
	table_remove(&family->keys, table_find(&family->keys, key->name));
	family->key_count--;
	event_free(key->timer);
	free(key);
	family_check_loaded(family);
}

/* Whether the master that last had the key still runs, and so has lost nothing. */
static bool is_vouched_for(const struct family_key *key)
{
	const struct masters *masters = key->family->masters;
	char id[sizeof(" 12345678")];

	if (!key->last_master) {
		snprintf(id, sizeof(id), " %08x", masters->answering->id);
		return strstr(key->family->saved_memo, id) != NULL;
	}
	for (uint16_t i = 0; i < masters->count; i++)
		if (masters->each[i]->is_ready && masters->each[i]->id == key->last_master)
			return true;
	return false;
}

bool family_key_believes(struct family_key *key, bool exists)
{
	const struct master *master = key->family->masters->answering;
	bool believes = exists || master->inherited || is_vouched_for(key);

	if (believes)
		key->last_master = master->id;
	else if (!key->family->counts[KEY_LOST])
		log_warning("Redis has lost keys of the %s list; keeping what they held",
			    list_names[key->family->list->id]);
	family_key_mark(key, KEY_LOST, !believes);
	return believes;
}

struct family_key *family_obtain_key(struct family *family, struct span name)
{
	struct span item;
	uint64_t slot;

	if (!key_template_match(family->template, name, &item, &slot))
		return NULL;

	struct entry *entry = table_obtain(&family->keys, name);
	if (entry->record)
		return entry->record;

	struct family_key *key = must_have(calloc(1, sizeof(*key) + name.length));
	entry->record = key;
	span_put(key->text, name);
	key->family = family;
	key->name = (struct span){key->text, name.length};
	key->item = (struct span){key->text + (item.data - name.data), item.length};
	key->slot = slot;
	key->timer = must_have(evtimer_new(family->masters->atlas->setup.loop, on_key_timer, key));
	family->key_count++;
	family_key_mark(key, KEY_UNREAD, true);
	refresh_key(key);
	return key;
}

struct family_key *family_next_key(const struct family *family, uint32_t *slot)
{
	while (*slot < family->keys.slot_count) {
		struct family_key *key = table_at(&family->keys, (*slot)++)->record;

		if (key)
			return key;
	}
	return NULL;
}

void family_refresh(struct family *family, bool is_new_connection)
{
	struct family_key *key;

	if (!family->is_active)
		return;
	family->is_discovered &= !is_new_connection;
	if (is_new_connection && family->stock_lists.key)
		stock_lists_read(family);
	for (uint32_t slot = 0; (key = family_next_key(family, &slot));) {
		if (is_new_connection)
			family_key_mark(key, KEY_UNREAD, true);
		refresh_key(key);
	}
}

void family_take_notice(struct family *family, const redisReply *changed)
{
	uint32_t master_id = family->masters->answering->id;
	struct family_key *key;

	if (!family->is_active)
		return;
	if (changed->type != REDIS_REPLY_ARRAY) {
		for (uint32_t slot = 0; (key = family_next_key(family, &slot));)
			key->last_master = master_id;
		family_refresh(family, false);
	}
	for (size_t i = 0; i < changed->elements; i++) {
		key = family_obtain_key(family, reply_span(changed->element[i]));
		if (key) {
			key->is_urgent = true;
			key->last_master = master_id;
			refresh_key(key);
		}
	}
}

/* The memo starts with this, and goes on with the IDs of the masters that the list follows. */
static int write_template_sum(const struct family *family, char memo[LIST_MEMO_BYTES])
{
	return snprintf(memo, LIST_MEMO_BYTES, "%08lx",
			crc32(0, (const Bytef *)family->template->parts,
			      family->template->count * sizeof(struct key_part)));
}

static void write_memo(struct family *family, bool names_masters)
{
	const struct masters *masters = family->masters;
	char memo[LIST_MEMO_BYTES];
	int length = write_template_sum(family, memo);

	for (uint16_t i = 0; names_masters && i < masters->count && length < LIST_MEMO_BYTES; i++)
		if (masters->each[i]->is_ready)
			length += snprintf(memo + length, sizeof(memo) - length, " %08x",
					   masters->each[i]->id);
	family->list->revision += strcmp(memo, family->list->memo) != 0;
	memcpy(family->list->memo, memo, sizeof(memo));
}

static bool has_read_every_key(const struct family *family)
{
	return family->is_discovered && !family->stock_lists.is_unread &&
	       !family->counts[KEY_UNREAD];
}

void family_check_loaded(struct family *family)
{
	if (!has_read_every_key(family))
		return;
	if (family->memo_visits != family->masters->visits && !family->counts[KEY_LOST]) {
		family->memo_visits = family->masters->visits;
		write_memo(family, true);
	}
	if (!family->was_ever_loaded) {
		family->was_ever_loaded = true;
		family->progressed(family->context);
	}
}

bool family_has_loaded(const struct family *family)
{
	return !family->is_active || family->was_ever_loaded;
}

bool family_is_current(const struct family *family)
{
	return has_read_every_key(family) && !family->counts[KEY_FAILING] &&
	       masters_are_ready(family->masters);
}

static void adopt_entry(struct family *family, const struct entry *entry, uint32_t slot)
{
	struct span item, second;
	char name[KEY_NAME_BYTES];

	pair_key_split(entry_key(entry), &item, &second);

	uint64_t stock_slot = family->list->id == LIST_STOCK ? stock_slot_read(second) : 0;
	struct family_key *key = family_obtain_key(
		family, key_template_name(family->template, item, stock_slot, name));
	if (!key)
		list_remove(family->list, entry_key(entry), ORIGIN_SET);
	else if (family->kind->adopt)
		family->kind->adopt(key, slot);
}

void family_adopt(struct family *family, bool is_wanted)
{
	struct list *list = family->list;
	const struct entry *entry;
	char sum[LIST_MEMO_BYTES];
	int length = write_template_sum(family, sum);
	bool keeps = is_wanted && strncmp(list->memo, sum, length) == 0;

	if (keeps)
		memcpy(family->saved_memo, list->memo, sizeof(list->memo));
	for (uint32_t slot = 0; (entry = list_next(list, &slot));) {
		if (keeps)
			adopt_entry(family, entry, slot - 1);
		else
			list_remove(list, entry_key(entry), ORIGIN_SET);
	}
}

void family_activate(struct family *family)
{
	if (family->is_active)
		return;
	if (!family->saved_memo[0])
		write_memo(family, false);
	family->is_active = true;
	family->progressed_ms = monotonic_ms();
	family_refresh(family, true);
	timer_start(family->pump_timer, 0);
}

void family_init(struct family *family)
{
	key_template_prefix(family->template, family->prefix);
	table_init(&family->keys, 64, 0);
	TAILQ_INIT(&family->urgent);
	TAILQ_INIT(&family->routine);
	family->pump_timer =
		must_have(evtimer_new(family->masters->atlas->setup.loop, on_pump_timer, family));
}
