#include "controlplane/redis/stream.h"

#include <inttypes.h>

#include "controlplane/redis/mirror.h"

/* Trimming leaves at least as many, so a reader that is given fewer has missed none. */
#define RECORDS_KEPT 1000
#define TEXT_OF(number) #number
#define VALUE_AS_TEXT(macro) TEXT_OF(macro)

const char stream_write_script[] =
	"local key, command, member, ends = KEYS[1], ARGV[2], ARGV[3], 'inf' "
	"local size = command:sub(1, 1) .. 'CARD' "
	"local before = redis.call(size, key) "
	"redis.call(command, key, unpack(ARGV, 3)) "
	"if command == 'ZADD' then "
	"member = ARGV[#ARGV] "
	"ends = redis.call('ZSCORE', key, member) "
	"redis.call('ZREMRANGEBYSCORE', key, '-inf', ARGV[1]) "
	"end "
	"redis.call('XADD', KEYS[2], 'MAXLEN', '~', " VALUE_AS_TEXT(
		RECORDS_KEPT) ", '*', "
			      "'command', command, 'member', member, 'until', ends, "
			      "'before', before, 'after', redis.call(size, key)) "
			      "return 1";

static bool read_position(const redisReply *record, struct stream_position *position)
{
	char *dash;

	if (record->type != REDIS_REPLY_ARRAY || record->elements != 2 ||
	    record->element[0]->type != REDIS_REPLY_STRING)
		return false;
	position->ms = strtoull(record->element[0]->str, &dash, 10);
	position->sequence = strtoull(dash + (*dash != '\0'), NULL, 10);
	return true;
}

static bool is_after(struct stream_position a, struct stream_position b)
{
	return a.ms != b.ms ? a.ms > b.ms : a.sequence > b.sequence;
}

/* Returns whether the record carries on where the last one ended. */
static bool apply_record(struct mirror *mirror, const redisReply *fields)
{
	const redisReply *command = reply_field(fields, "command"),
			 *member = reply_field(fields, "member"),
			 *until = reply_field(fields, "until"),
			 *before = reply_field(fields, "before"),
			 *after = reply_field(fields, "after");
	struct stream *stream = &mirror->stream;

	if (!command || !member || !until || !before || !after)
		return false;

	struct span text = {member->str, member->len};
	bool carries_on = strtoll(before->str, NULL, 10) == stream->size;
	stream->size = strtoll(after->str, NULL, 10);
	if (strstr(command->str, "REM"))
		return mirror_take_member(mirror, text) && carries_on;
	return mirror_give_member(mirror, text, until->str) && carries_on;
}

/* They come newest first. Returns whether they are all that happened. */
static bool apply_records(struct mirror *mirror, const redisReply *records)
{
	struct stream *stream = &mirror->stream;

	if (records->type != REDIS_REPLY_ARRAY) {
		stream->has_position = false;
		stream->forbidden = reply_is_error(records, "NOPERM");
		if (reply_is_error(records, "WRONGTYPE"))
			problem_note(stream->problem, "%s in Redis is not a stream; delete it",
				     stream->key);
		return false;
	}

	bool applies = stream->has_position && records->elements < RECORDS_KEPT, whole = applies;
	if (!stream->has_position)
		stream->position = (struct stream_position){0};
	for (size_t i = records->elements; i-- > 0;) {
		struct stream_position position;

		/* Reads overlap, so a record can come twice. */
		if (!read_position(records->element[i], &position) ||
		    !is_after(position, stream->position))
			continue;
		stream->position = position;
		if (applies && !apply_record(mirror, records->element[i]->element[1]))
			whole = false;
	}
	stream->has_position = true;
	stream->problem[0] = '\0';
	return whole;
}

static void on_records(redisAsyncContext *context, void *records, void *mirror)
{
	if (connection_heard(context, records) && !apply_records(mirror, records))
		mirror_refresh(mirror);
}

static void on_records_before_scan(redisAsyncContext *context, void *records, void *mirror)
{
	if (connection_heard(context, records))
		apply_records(mirror, records);
}

static void on_size(redisAsyncContext *context, void *answer, void *owner)
{
	const redisReply *reply = answer;
	struct mirror *mirror = owner;

	if (connection_heard(context, reply) &&
	    (reply->type != REDIS_REPLY_INTEGER || reply->integer != mirror->stream.size))
		mirror_refresh(mirror);
}

static void on_size_before_scan(redisAsyncContext *context, void *answer, void *owner)
{
	const redisReply *reply = answer;
	struct mirror *mirror = owner;

	if (connection_heard(context, reply))
		mirror->stream.size = reply->integer;
}

static void request(struct mirror *mirror, redisCallbackFn *take_records,
		    redisCallbackFn *take_size)
{
	const struct stream *stream = &mirror->stream;
	char oldest[48] = "-";

	if (stream->has_position)
		snprintf(oldest, sizeof(oldest), "%" PRIu64 "-%" PRIu64, stream->position.ms,
			 stream->position.sequence);
	redisAsyncCommand(connection_for_key(mirror->connection), take_records, mirror,
			  "XREVRANGE %s + %s COUNT %d", stream->key, oldest,
			  stream->has_position ? RECORDS_KEPT : 1);
	redisAsyncCommand(connection_for_key(mirror->connection), take_size, mirror, "%s %s",
			  mirror_size_command(mirror), mirror->key);
}

void stream_follow(struct mirror *mirror)
{
	if (mirror->stream.has_position)
		request(mirror, on_records, on_size);
	else
		mirror_refresh(mirror);
}

void stream_catch_up(struct mirror *mirror)
{
	/* Its records may be on the server that the key has left. */
	if (!mirror->stream.forbidden && !mirror->connection->is_asking)
		request(mirror, on_records_before_scan, on_size_before_scan);
}
