/* Writes the CLI's changes to a mirror's key. See mirror.h. */
#include <event2/buffer.h>

#include "controlplane/config/syntax.h"
#include "controlplane/redis/mirror.h"

#define RETRY_MS 500
#define OLD_BAN_MS INT64_C(86400000)
#define MAX_WORDS 1024

struct command {
	const char *words[MAX_WORDS];
	size_t lengths[MAX_WORDS];
	int count;
};

static void add_word(struct command *command, struct span word)
{
	if (command->count == MAX_WORDS)
		return;
	command->words[command->count] = word.data;
	command->lengths[command->count++] = word.length;
}

/* Redis compares text, so an address must be removed in every spelling that it has there. */
static void add_spellings(struct command *command, const struct mirror *mirror, struct span key)
{
	const char *spellings = (const char *)evbuffer_pullup(mirror->notes.odd_spellings, -1);
	size_t bytes = evbuffer_get_length(mirror->notes.odd_spellings);

	for (size_t at = 0; at < bytes; at += strlen(spellings + at) + 1) {
		struct prefix prefix;

		if (list_entry_parse(span_of(spellings + at), &prefix) &&
		    span_equal(prefix_key(&prefix), key))
			add_word(command, span_of(spellings + at));
	}
}

static const char *verb_of(const struct mirror *mirror, const struct change *change)
{
	if (change->kind == CHANGE_REMOVE)
		return mirror->origin == ORIGIN_BAN ? "ZREM" : "SREM";
	return mirror->origin == ORIGIN_BAN ? "ZADD" : "SADD";
}

static void confirm_oldest(struct mirror *mirror, void (*read_again)(struct mirror *mirror))
{
	struct queued_write *write = STAILQ_FIRST(&mirror->writes);

	STAILQ_REMOVE_HEAD(&mirror->writes, in_mirror);
	mirror->write_count--;
	mirror->writing = false;
	mirror->write_problem[0] = '\0';
	list_unpin(mirror->list, change_key(&write->change), mirror->origin);
	free(write);
	read_again(mirror);
	writes_resume(mirror);
	mirror->progressed(mirror->context);
}

static void on_written_plainly(redisAsyncContext *context, void *answer, void *owner)
{
	const redisReply *reply = answer;
	struct mirror *mirror = owner;

	if (!connection_heard(context, reply))
		return;
	if (reply->type == REDIS_REPLY_INTEGER) {
		confirm_oldest(mirror, mirror_refresh);
		return;
	}
	mirror->writing = false;
	mirror_note_problem(mirror, mirror->write_problem, "write", reply);
	timer_start(mirror->write_timer, RETRY_MS);
}

static void send_oldest(struct mirror *mirror, bool by_script);

/* A plain command may be allowed where the script is not, and otherwise gives the clearer error. */
static void on_written_by_script(redisAsyncContext *context, void *answer, void *mirror)
{
	const redisReply *reply = answer;

	if (!connection_heard(context, reply))
		return;
	if (reply->type == REDIS_REPLY_INTEGER)
		confirm_oldest(mirror, stream_follow);
	else
		send_oldest(mirror, false);
}

static void send_oldest(struct mirror *mirror, bool by_script)
{
	const struct change *change = &STAILQ_FIRST(&mirror->writes)->change;
	char address[ADDRESS_TEXT_BYTES], until[SCORE_TEXT_BYTES], long_ago[SCORE_TEXT_BYTES];
	struct command command = {.count = 0};

	/* Only long-ended bans go, so that a box with a fast clock ends nobody's. */
	score_text(unix_time_ms() - OLD_BAN_MS, long_ago);
	if (by_script) {
		const char *start[] = {"EVAL",      stream_write_script, "2",
				       mirror->key, mirror->stream.key,  long_ago};

		for (size_t i = 0; i < ARRAY_LENGTH(start); i++)
			add_word(&command, span_of(start[i]));
	} else if (change->kind == CHANGE_BAN) {
		redisAsyncCommand(connection_for_key(mirror->connection), NULL, NULL,
				  "ZREMRANGEBYSCORE %s -inf %s", mirror->key, long_ago);
	}
	add_word(&command, span_of(verb_of(mirror, change)));
	if (!by_script)
		add_word(&command, span_of(mirror->key));
	if (change->kind == CHANGE_BAN) {
		add_word(&command, SPAN("GT"));
		add_word(&command, score_text(change->until_ms, until));
	}
	add_word(&command, mirror_member_of(mirror, change_key(change), address));
	if (change->kind == CHANGE_REMOVE)
		add_spellings(&command, mirror, change_key(change));
	redisAsyncCommandArgv(connection_for_key(mirror->connection),
			      by_script ? on_written_by_script : on_written_plainly, mirror,
			      command.count, command.words, command.lengths);
}

/* One at a time, so that a failed write is not overtaken; after a scan, to know the spellings. */
void writes_resume(struct mirror *mirror)
{
	if (mirror->writing || !mirror->loaded || STAILQ_EMPTY(&mirror->writes) ||
	    evtimer_pending(mirror->write_timer, NULL))
		return;
	mirror->writing = true;
	send_oldest(mirror, !mirror->connection->is_asking);
}
TIMER_CALLBACK(on_timer, writes_resume)

void writes_add(struct mirror *mirror, const struct change *change)
{
	struct queued_write *write = NEW(struct queued_write);

	write->change = *change;
	STAILQ_INSERT_TAIL(&mirror->writes, write, in_mirror);
	mirror->write_count++;
	list_pin(mirror->list, change_key(change), mirror->origin);
	writes_resume(mirror);
}

void writes_init(struct mirror *mirror, struct event_base *loop)
{
	mirror->write_timer = must_have(evtimer_new(loop, on_timer, mirror));
	STAILQ_INIT(&mirror->writes);
}
