#include "controlplane/redis/mirror.h"

#include <event2/buffer.h>

#include "controlplane/config/syntax.h"
#include "controlplane/text.h"

#define FLAG_PAGE_MEMBERS 1000
#define PAGE_MEMBERS 200 /* on its way to the dataplane, a flag waits behind several pages */
#define WHOLE_READ_MEMBERS 16000
#define WHOLE_READ_THRIFT 4 /* how much less it costs Redis than a scan */
#define POLL_MS 25
#define RECHECK_MS 30000 /* tracking misses a few things, such as SWAPDB */
#define READ_RETRY_MS 50
#define SWEEP_SLOTS 256             /* in one turn of the loop */
#define MEMBERS_PER_MS_OF_REST 2000 /* between scans, to leave Redis to the shop */
#define LATEST_BAN_S 253402300799.0 /* the end of the year 9999 */

void mirror_note_problem(const struct mirror *mirror, char problem[REDIS_PROBLEM_BYTES],
			 const char *action, const redisReply *reply)
{
	const char *remedy = !reply_is_error(reply, "WRONGTYPE") ? ""
			     : mirror->origin == ORIGIN_BAN      ? "; make it a sorted set"
								 : "; make it a set";

	problem_note(problem, "cannot %s %s in Redis: %.200s%s", action, mirror->key,
		     reply_cause(reply), remedy);
}

bool mirror_describe_bad_members(const struct mirror *mirror, char text[REDIS_PROBLEM_BYTES])
{
	snprintf(text, REDIS_PROBLEM_BYTES, "%s: skipped %zu, such as \"%s\"; a member must be %s",
		 mirror->key, mirror->notes.bad_members, mirror->notes.first_bad_member,
		 list_holds_prefixes(mirror->list->id) ? "one address or CIDR" : "1 to 255 bytes");
	return mirror->notes.bad_members > 0;
}

static bool is_plainly_spelled(const struct mirror *mirror, struct span member, struct span key)
{
	char plain[ADDRESS_TEXT_BYTES];

	/* An IPv4 address has one spelling in these characters, and formatting is slow. */
	return strspn(member.data, "0123456789.") == member.length ||
	       span_equal(member, mirror_member_of(mirror, key, plain));
}

/* Empty for a bad member. An address's key lies in `prefix`. */
static struct span key_of(const struct mirror *mirror, struct span member, struct prefix *prefix)
{
	if (!list_holds_prefixes(mirror->list->id))
		return member.length <= POLICY_MAX_ITEM_BYTES ? member : SPAN("");
	return list_entry_parse(member, prefix) ? prefix_key(prefix) : SPAN("");
}

struct span mirror_member_of(const struct mirror *mirror, struct span key,
			     char text[ADDRESS_TEXT_BYTES])
{
	if (!list_holds_prefixes(mirror->list->id))
		return key;

	struct prefix prefix = key_prefix(key);
	return span_of(prefix_format(&prefix, text));
}

static void read_member(struct mirror *mirror, struct span member, struct span key,
			int64_t until_ms)
{
	struct scan_notes *notes = &mirror->new_notes;

	if (key.length) {
		list_scan_found(mirror->list, mirror->origin, key, until_ms);
		if (list_holds_prefixes(mirror->list->id) &&
		    !is_plainly_spelled(mirror, member, key))
			evbuffer_add(notes->odd_spellings, member.data, member.length + 1);
	} else if (notes->bad_members++ == 0) {
		text_printable(member, notes->first_bad_member, sizeof(notes->first_bad_member));
	}
}

struct span score_text(int64_t unix_ms, char text[SCORE_TEXT_BYTES])
{
	snprintf(text, SCORE_TEXT_BYTES, "%.3f", (double)unix_ms / 1000);
	return span_of(text);
}

static int64_t score_to_ms(const char *score)
{
	double seconds = strtod(score, NULL);

	return seconds > 0 ? (int64_t)(MIN(seconds, LATEST_BAN_S) * 2000 + 1) / 2 : 0;
}

bool mirror_give_member(struct mirror *mirror, struct span member, const char *score)
{
	struct prefix prefix;
	struct span key = key_of(mirror, member, &prefix);

	if (key.length && score_to_ms(score) > unix_time_ms())
		list_scan_found(mirror->list, mirror->origin, key, score_to_ms(score));
	return key.length > 0;
}

bool mirror_take_member(struct mirror *mirror, struct span member)
{
	struct prefix prefix;
	struct span key = key_of(mirror, member, &prefix);
	const struct entry *entry = key.length ? list_find(mirror->list, key) : NULL;

	if (entry && !entry->pins[mirror->origin])
		list_remove(mirror->list, key, mirror->origin);
	return key.length > 0;
}

/* Each member takes `step` replies: its text, and a ban's score. */
static void read_batch(struct mirror *mirror, redisReply *const *replies, size_t count, size_t step)
{
	struct span members[TABLE_PREFETCH_KEYS], keys[TABLE_PREFETCH_KEYS] = {0};
	struct prefix prefixes[TABLE_PREFETCH_KEYS];
	int64_t now_ms = unix_time_ms();

	for (size_t i = 0; i < count; i++) {
		members[i] = (struct span){replies[i * step]->str, replies[i * step]->len};
		keys[i] = key_of(mirror, members[i], &prefixes[i]);
	}
	table_prefetch(&mirror->list->table, keys, count);
	for (size_t i = 0; i < count; i++) {
		int64_t until_ms = step == 2 ? score_to_ms(replies[i * step + 1]->str) : INT64_MAX;

		if (until_ms > now_ms)
			read_member(mirror, members[i], keys[i], until_ms);
	}
}

static void read_page(struct mirror *mirror, const redisReply *page)
{
	size_t step = mirror->origin == ORIGIN_BAN ? 2 : 1, count = page->elements / step;

	/* Only now, lest the scan count as found what earlier replies gave. */
	if (mirror->first_page)
		list_scan_begin(mirror->list, mirror->origin);
	mirror->first_page = false;
	for (size_t i = 0; i < count; i += TABLE_PREFETCH_KEYS)
		read_batch(mirror, page->element + i * step, MIN(count - i, TABLE_PREFETCH_KEYS),
			   step);
	mirror->new_notes.members += count;
	mirror->last_page_ms = monotonic_ms();
}

/* Going by the last scan: flags that need several pages, but not too many for one reply. */
static bool is_read_whole(const struct mirror *mirror)
{
	return mirror->list->id == LIST_SOLD_OUT && mirror->notes.members > FLAG_PAGE_MEMBERS &&
	       mirror->notes.members < WHOLE_READ_MEMBERS;
}

static void end_scan(struct mirror *mirror)
{
	struct scan_notes earlier = mirror->notes;
	int64_t rest_ms = (int64_t)mirror->new_notes.members / MEMBERS_PER_MS_OF_REST;
	char text[REDIS_PROBLEM_BYTES];

	mirror->notes = mirror->new_notes;
	mirror->new_notes = earlier;
	if (is_read_whole(mirror))
		rest_ms /= WHOLE_READ_THRIFT;
	if (mirror->notes.bad_members > earlier.bad_members &&
	    mirror_describe_bad_members(mirror, text))
		log_warning("%s", text);

	mirror->scanning = false;
	mirror->loaded = mirror->was_ever_loaded = true;
	mirror->read_problem[0] = '\0';
	timer_start(mirror->scan_timer, mirror->stale     ? rest_ms
					: mirror->tracked ? RECHECK_MS
							  : MAX(rest_ms, POLL_MS));
	writes_resume(mirror);
	mirror->progressed(mirror->context);
}

/* In steps, so that no flag waits for a million removals. */
static void sweep(struct mirror *mirror)
{
	if (mirror->removes &&
	    !list_scan_sweep(mirror->list, mirror->origin, &mirror->sweep_slot, SWEEP_SLOTS))
		timer_start(mirror->sweep_timer, 0);
	else
		end_scan(mirror);
}
TIMER_CALLBACK(on_sweep_timer, sweep)

static void begin_sweep(struct mirror *mirror)
{
	/* A box that may only read waits for someone else to fill the key again. */
	if (mirror->restore.due && mirror->restore.forbidden && mirror->new_notes.members) {
		restore_end(mirror);
		mirror->removes = true;
	}
	mirror->sweep_slot = 0;
	sweep(mirror);
}

static void request_page(struct mirror *mirror, const char *cursor);

static void on_page(redisAsyncContext *context, void *answer, void *owner)
{
	const redisReply *reply = answer;
	struct mirror *mirror = owner;

	if (!connection_heard(context, reply))
		return;
	if (reply_is_error(reply, "ASK ")) {
		mirror->connection->role->moved(mirror->connection, reply);
		return;
	}
	if (!reply_is_scan_page(reply)) {
		mirror_note_problem(mirror, mirror->read_problem, "read", reply);
		mirror->scanning = false;
		mirror->stale = true;
		timer_start(mirror->scan_timer, READ_RETRY_MS);
		return;
	}
	read_page(mirror, reply->element[1]);
	if (strcmp(reply->element[0]->str, "0") == 0)
		begin_sweep(mirror);
	else
		request_page(mirror, reply->element[0]->str);
}

static void request_page(struct mirror *mirror, const char *cursor)
{
	/* A demoted master empties itself before it copies the new one. */
	connection_require_master(mirror->connection);
	redisAsyncCommand(connection_for_key(mirror->connection), on_page, mirror,
			  "%s %s %s COUNT %d", mirror->origin == ORIGIN_BAN ? "ZSCAN" : "SSCAN",
			  mirror->key, cursor,
			  mirror->list->id == LIST_SOLD_OUT ? FLAG_PAGE_MEMBERS : PAGE_MEMBERS);
}

static void on_whole_set(redisAsyncContext *context, void *answer, void *mirror)
{
	const redisReply *reply = answer;

	if (!connection_heard(context, reply))
		return;
	if (reply_is_texts(reply) && reply->elements < WHOLE_READ_MEMBERS) {
		read_page(mirror, reply);
		begin_sweep(mirror);
	} else {
		request_page(mirror, "0");
	}
}

/* Given a count above the set's size, this is SMEMBERS, but harmless if the set has grown huge. */
static void request_whole_set(struct mirror *mirror)
{
	connection_require_master(mirror->connection);
	redisAsyncCommand(connection_for_key(mirror->connection), on_whole_set, mirror,
			  "SRANDMEMBER %s %d", mirror->key, WHOLE_READ_MEMBERS);
}

static void begin_scan(struct mirror *mirror)
{
	struct evbuffer *spellings = mirror->new_notes.odd_spellings;

	mirror->stale = false;
	if (!mirror->open)
		return;
	evbuffer_drain(spellings, evbuffer_get_length(spellings));
	mirror->new_notes = (struct scan_notes){.odd_spellings = spellings};
	mirror->scanning = mirror->first_page = true;
	mirror->removes = !mirror->restore.due;
	stream_catch_up(mirror);
	if (is_read_whole(mirror))
		request_whole_set(mirror);
	else
		request_page(mirror, "0");
}
TIMER_CALLBACK(on_scan_timer, begin_scan)

void mirror_refresh(struct mirror *mirror)
{
	if (!mirror->scanning && !mirror->stale)
		timer_start(mirror->scan_timer, 0);
	mirror->stale = true;
}

void mirror_open(struct mirror *mirror)
{
	mirror->open = true;
	mirror_refresh(mirror);
}

void mirror_connection_lost(struct mirror *mirror)
{
	mirror->open = mirror->scanning = mirror->stale = mirror->loaded = mirror->writing = false;
	mirror->stream = (struct stream){.key = mirror->stream.key};
	evtimer_del(mirror->scan_timer);
	evtimer_del(mirror->sweep_timer);
	restore_end(mirror);
}

void mirror_start(struct mirror *mirror, struct event_base *loop)
{
	mirror->scan_timer = must_have(evtimer_new(loop, on_scan_timer, mirror));
	mirror->sweep_timer = must_have(evtimer_new(loop, on_sweep_timer, mirror));
	mirror->notes.odd_spellings = must_have(evbuffer_new());
	mirror->new_notes.odd_spellings = must_have(evbuffer_new());
	mirror->last_page_ms = monotonic_ms();
	writes_init(mirror, loop);
	restore_init(mirror, loop);
}
