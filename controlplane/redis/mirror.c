#include "controlplane/redis/mirror.h"

#include <event2/buffer.h>

#include "controlplane/config/syntax.h"
#include "controlplane/text.h"

#define PAGE_MEMBERS 1000
#define POLL_MS 25
#define RECHECK_MS 30000 /* tracking misses a few things, such as SWAPDB */
#define READ_RETRY_MS 50
#define WRITE_RETRY_MS 500
#define MEMBERS_PER_MS_OF_REST 2000 /* between scans, to leave Redis to the shop */
#define LATEST_BAN_S 253402300799.0 /* the end of the year 9999 */
#define OLD_BAN_S 86400
#define MAX_SPELLINGS 1024

static void write_next(struct mirror *mirror);

/* Logs a problem once, however often it recurs. */
static void note_problem(const struct mirror *mirror, char problem[REDIS_PROBLEM_BYTES],
			 const char *action, const redisReply *reply)
{
	const char *cause = reply->type == REDIS_REPLY_ERROR ? reply->str : "an unexpected reply";
	const char *remedy = strncmp(cause, "WRONGTYPE", 9) != 0 ? ""
			     : mirror->origin == ORIGIN_BAN      ? "; make it a sorted set"
								 : "; make it a set";
	char text[REDIS_PROBLEM_BYTES];

	snprintf(text, sizeof(text), "cannot %s %s in Redis: %.200s%s", action, mirror->key, cause,
		 remedy);
	if (strcmp(problem, text) != 0)
		log_warning("%s", text);
	memcpy(problem, text, sizeof(text));
}

bool mirror_describe_bad_members(const struct mirror *mirror, char text[REDIS_PROBLEM_BYTES])
{
	snprintf(text, REDIS_PROBLEM_BYTES, "%s: skipped %zu, such as \"%s\"; a member must be %s",
		 mirror->key, mirror->notes.bad_members, mirror->notes.first_bad_member,
		 mirror->list->id == LIST_SOLD_OUT ? "1 to 255 bytes" : "one address or CIDR");
	return mirror->notes.bad_members > 0;
}

static bool is_plainly_spelled(struct span member, const struct prefix *prefix)
{
	char plain[ADDRESS_TEXT_BYTES];

	/* An IPv4 address has one spelling in these characters, and formatting is slow. */
	return strspn(member.data, "0123456789.") == member.length ||
	       span_equal(member, span_of(prefix_format(prefix, plain)));
}

static void read_member(struct mirror *mirror, struct span member, int64_t until_ms)
{
	struct scan_notes *notes = &mirror->new_notes;
	bool is_item = mirror->list->id == LIST_SOLD_OUT;
	struct prefix prefix;

	if (is_item && member.length > 0 && member.length <= POLICY_MAX_ITEM_BYTES) {
		list_scan_found(mirror->list, mirror->origin, member, 0);
	} else if (!is_item && list_entry_parse(member, &prefix)) {
		list_scan_found(mirror->list, mirror->origin, prefix_key(&prefix), until_ms);
		if (!is_plainly_spelled(member, &prefix))
			evbuffer_add(notes->odd_spellings, member.data, member.length + 1);
	} else if (notes->bad_members++ == 0) {
		text_printable(member, notes->first_bad_member, sizeof(notes->first_bad_member));
	}
}

static int64_t score_to_ms(const char *score)
{
	double seconds = strtod(score, NULL);

	return seconds > 0 ? (int64_t)(MIN(seconds, LATEST_BAN_S) * 2000 + 1) / 2 : 0;
}

static void read_page(struct mirror *mirror, const redisReply *page)
{
	size_t step = mirror->origin == ORIGIN_BAN ? 2 : 1;
	int64_t now_ms = unix_time_ms();

	for (size_t i = 0; i + step <= page->elements; i += step) {
		const redisReply *member = page->element[i];
		int64_t until_ms = step == 2 ? score_to_ms(page->element[i + 1]->str) : INT64_MAX;

		if (until_ms > now_ms)
			read_member(mirror, (struct span){member->str, member->len}, until_ms);
	}
	mirror->new_notes.members += page->elements / step;
	mirror->last_page_ms = monotonic_ms();
}

static bool is_scan_reply(const redisReply *reply)
{
	if (reply->type != REDIS_REPLY_ARRAY || reply->elements != 2 ||
	    reply->element[0]->type != REDIS_REPLY_STRING ||
	    reply->element[1]->type != REDIS_REPLY_ARRAY)
		return false;
	for (size_t i = 0; i < reply->element[1]->elements; i++)
		if (reply->element[1]->element[i]->type != REDIS_REPLY_STRING)
			return false;
	return true;
}

static void end_scan(struct mirror *mirror)
{
	struct scan_notes earlier = mirror->notes;
	int64_t rest_ms = (int64_t)mirror->new_notes.members / MEMBERS_PER_MS_OF_REST;
	char text[REDIS_PROBLEM_BYTES];

	list_scan_end(mirror->list, mirror->origin);
	mirror->notes = mirror->new_notes;
	mirror->new_notes = earlier;
	if (mirror->notes.bad_members > earlier.bad_members &&
	    mirror_describe_bad_members(mirror, text))
		log_warning("%s", text);

	mirror->scanning = false;
	mirror->loaded = mirror->was_ever_loaded = true;
	mirror->read_problem[0] = '\0';
	timer_start(mirror->scan_timer, mirror->stale     ? rest_ms
					: mirror->tracked ? RECHECK_MS
							  : MAX(rest_ms, POLL_MS));
	write_next(mirror);
	mirror->progressed(mirror->context);
}

static void request_page(struct mirror *mirror, const char *cursor);

static void on_page(redisAsyncContext *context, void *answer, void *owner)
{
	const redisReply *reply = answer;
	struct mirror *mirror = owner;

	if (!connection_heard(context, reply))
		return;
	if (!is_scan_reply(reply)) {
		note_problem(mirror, mirror->read_problem, "read", reply);
		mirror->scanning = false;
		mirror->stale = true;
		timer_start(mirror->scan_timer, READ_RETRY_MS);
		return;
	}
	read_page(mirror, reply->element[1]);
	if (strcmp(reply->element[0]->str, "0") == 0)
		end_scan(mirror);
	else
		request_page(mirror, reply->element[0]->str);
}

static void request_page(struct mirror *mirror, const char *cursor)
{
	redisAsyncCommand(mirror->connection->context, on_page, mirror, "%s %s %s COUNT %d",
			  mirror->origin == ORIGIN_BAN ? "ZSCAN" : "SSCAN", mirror->key, cursor,
			  PAGE_MEMBERS);
}

static void begin_scan(struct mirror *mirror)
{
	struct evbuffer *spellings = mirror->new_notes.odd_spellings;

	mirror->stale = false;
	if (!mirror->connection->open)
		return;
	evbuffer_drain(spellings, evbuffer_get_length(spellings));
	mirror->new_notes = (struct scan_notes){.odd_spellings = spellings};
	mirror->scanning = true;
	list_scan_begin(mirror->list, mirror->origin);
	request_page(mirror, "0");
}
TIMER_CALLBACK(on_scan_timer, begin_scan)

void mirror_refresh(struct mirror *mirror)
{
	if (!mirror->scanning && !mirror->stale)
		timer_start(mirror->scan_timer, 0);
	mirror->stale = true;
}

static void on_written(redisAsyncContext *context, void *answer, void *owner)
{
	const redisReply *reply = answer;
	struct mirror *mirror = owner;

	if (!connection_heard(context, reply))
		return;
	mirror->writing = false;
	if (reply->type != REDIS_REPLY_INTEGER) {
		note_problem(mirror, mirror->write_problem, "write", reply);
		timer_start(mirror->write_timer, WRITE_RETRY_MS);
		return;
	}

	struct queued_write *write = STAILQ_FIRST(&mirror->writes);
	STAILQ_REMOVE_HEAD(&mirror->writes, in_mirror);
	mirror->write_count--;
	mirror->write_problem[0] = '\0';
	list_unpin(mirror->list, change_key(&write->change), mirror->origin);
	free(write);
	mirror_refresh(mirror);
	write_next(mirror);
	mirror->progressed(mirror->context);
}

/* Redis compares text, so an address must be removed in every spelling that it has there. */
static void send_removal(struct mirror *mirror, struct span key, struct span member)
{
	const char *words[MAX_SPELLINGS] = {mirror->origin == ORIGIN_BAN ? "ZREM" : "SREM",
					    mirror->key, member.data};
	size_t lengths[MAX_SPELLINGS] = {strlen(words[0]), strlen(words[1]), member.length};
	const char *spellings = (const char *)evbuffer_pullup(mirror->notes.odd_spellings, -1);
	size_t bytes = evbuffer_get_length(mirror->notes.odd_spellings);
	int count = 3;

	for (size_t at = 0; at < bytes && count < MAX_SPELLINGS; at += strlen(spellings + at) + 1) {
		struct prefix prefix;

		if (list_entry_parse(span_of(spellings + at), &prefix) &&
		    span_equal(prefix_key(&prefix), key)) {
			words[count] = spellings + at;
			lengths[count++] = strlen(spellings + at);
		}
	}
	redisAsyncCommandArgv(mirror->connection->context, on_written, mirror, count, words,
			      lengths);
}

static void send_ban(struct mirror *mirror, struct span member, int64_t until_ms)
{
	redisAsyncContext *context = mirror->connection->context;

	/* Only long-ended bans go, so that a box with a fast clock ends nobody's. */
	redisAsyncCommand(context, NULL, NULL, "ZREMRANGEBYSCORE %s -inf %lld", mirror->key,
			  (long long)(unix_time_ms() / 1000 - OLD_BAN_S));
	redisAsyncCommand(context, on_written, mirror, "ZADD %s GT %.3f %b", mirror->key,
			  (double)until_ms / 1000, member.data, member.length);
}

/* One at a time, so that a failed write is not overtaken; after a scan, to know the spellings. */
static void write_next(struct mirror *mirror)
{
	char address[ADDRESS_TEXT_BYTES];

	if (mirror->writing || !mirror->loaded || STAILQ_EMPTY(&mirror->writes) ||
	    evtimer_pending(mirror->write_timer, NULL))
		return;

	const struct change *change = &STAILQ_FIRST(&mirror->writes)->change;
	struct span member = change_key(change);
	if (change->list != LIST_SOLD_OUT) {
		struct prefix prefix = key_prefix(member);

		member = span_of(prefix_format(&prefix, address));
	}
	mirror->writing = true;
	if (change->kind == CHANGE_REMOVE)
		send_removal(mirror, change_key(change), member);
	else if (change->kind == CHANGE_BAN)
		send_ban(mirror, member, change->until_ms);
	else
		redisAsyncCommand(mirror->connection->context, on_written, mirror, "SADD %s %b",
				  mirror->key, member.data, member.length);
}
TIMER_CALLBACK(on_write_timer, write_next)

void mirror_write(struct mirror *mirror, const struct change *change)
{
	struct queued_write *write = NEW(struct queued_write);

	write->change = *change;
	STAILQ_INSERT_TAIL(&mirror->writes, write, in_mirror);
	mirror->write_count++;
	list_pin(mirror->list, change_key(change), mirror->origin);
	write_next(mirror);
}

void mirror_connection_lost(struct mirror *mirror)
{
	mirror->scanning = mirror->stale = mirror->loaded = mirror->writing = false;
	evtimer_del(mirror->scan_timer);
}

void mirror_start(struct mirror *mirror, struct event_base *loop)
{
	mirror->scan_timer = must_have(evtimer_new(loop, on_scan_timer, mirror));
	mirror->write_timer = must_have(evtimer_new(loop, on_write_timer, mirror));
	mirror->notes.odd_spellings = must_have(evbuffer_new());
	mirror->new_notes.odd_spellings = must_have(evbuffer_new());
	mirror->last_page_ms = monotonic_ms();
	STAILQ_INIT(&mirror->writes);
}
