#include "controlplane/redis/lineage.h"

#define RETRY_MS 50
/* Where INFO is refused, no two connections are known to reach the same server. */
#define UNNAMED_SERVER "unnamed"
#define ESTABLISHED "established"
#define ESTABLISHED_AFTER_MS 600000

_Static_assert(LIST_MEMO_BYTES >= SERVER_ID_BYTES, "a memo holds a server's ID");

static char *memo_of(const struct mirror *mirror)
{
	return mirror->origin == ORIGIN_BAN ? mirror->list->ban_memo : mirror->list->memo;
}

/* Empty when the lists have never followed a Redis. */
static const char *last_server(const struct lineage *lineage)
{
	for (size_t i = 0; i < lineage->mirror_count; i++)
		if (*memo_of(&lineage->mirrors[i]))
			return memo_of(&lineage->mirrors[i]);
	return "";
}

static void on_recorded(redisAsyncContext *context, void *reply, void *owner)
{
	struct lineage *lineage = owner;

	if (connection_heard(context, reply))
		lineage->forbidden = reply_is_error(reply, "NOPERM");
}

static void record(struct lineage *lineage, const char *server)
{
	redisAsyncCommand(connection_for_key(lineage->connection), on_recorded, lineage,
			  "SADD %s %s", lineage->key, server);
}

void lineage_advance(struct lineage *lineage)
{
	if (lineage->phase != LINEAGE_RESTORING)
		return;
	for (size_t i = 0; i < lineage->mirror_count; i++)
		if (lineage->mirrors[i].restore.due)
			return;

	/* Only now, so that a box which connects meanwhile keeps its entries too. */
	if (*last_server(lineage))
		record(lineage, last_server(lineage));
	record(lineage, lineage->server);
	for (size_t i = 0; i < lineage->mirror_count; i++) {
		struct mirror *mirror = &lineage->mirrors[i];

		mirror->list->revision += strcmp(memo_of(mirror), lineage->server) != 0;
		memcpy(memo_of(mirror), lineage->server, sizeof(lineage->server));
	}
	lineage->phase = LINEAGE_SETTLED;
	lineage->settled_ms = monotonic_ms();
}

static void open_mirrors(struct lineage *lineage, bool has_lost_data)
{
	size_t kept = 0;

	for (size_t i = 0; i < lineage->mirror_count; i++) {
		struct mirror *mirror = &lineage->mirrors[i];
		size_t held = has_lost_data ? mirror->list->scans[mirror->origin].held : 0;

		kept += held;
		if (held)
			restore_begin(mirror);
		mirror_open(mirror);
	}
	if (kept && *last_server(lineage))
		log_warning("Redis has come back without its data; keeping %zu flags and list "
			    "entries, and writing them back",
			    kept);
	lineage->problem[0] = '\0';
	lineage->phase = LINEAGE_RESTORING;
	lineage_advance(lineage);
}

/*
 * The set may be on either server of a move. Nothing is recorded meanwhile: a set on both would
 * stop the move.
 */
static void believe_moving_slot(struct lineage *lineage)
{
	for (size_t i = 0; i < lineage->mirror_count; i++)
		mirror_open(&lineage->mirrors[i]);
	lineage->problem[0] = '\0';
	lineage->phase = lineage->connection->is_asking ? LINEAGE_VISITING : LINEAGE_RESTORING;
}

static void retry(struct lineage *lineage, const redisReply *reply)
{
	problem_note(lineage->problem, "cannot read Redis: %.200s; the lists stay as they are",
		     reply->str);
	timer_start(lineage->retry_timer, RETRY_MS);
}

/* For a reply to SMISMEMBER. */
static bool has_member(const redisReply *reply, size_t index)
{
	return index < reply->elements && reply->element[index]->integer == 1;
}

static void on_descent(redisAsyncContext *context, void *answer, void *owner)
{
	const redisReply *reply = answer;
	struct lineage *lineage = owner;

	if (!connection_heard(context, reply))
		return;
	if (reply_is_error(reply, "ASK ")) {
		believe_moving_slot(lineage);
		return;
	}
	if (reply_is_passing_error(reply)) {
		retry(lineage, reply);
		return;
	}

	bool is_same = strcmp(lineage->server, UNNAMED_SERVER) != 0 &&
		       strcmp(lineage->server, last_server(lineage)) == 0;
	open_mirrors(lineage, !is_same && !has_member(reply, 0) && !has_member(reply, 1));
}

static void on_info(redisAsyncContext *context, void *answer, void *owner)
{
	const redisReply *reply = answer;
	struct lineage *lineage = owner;

	if (!connection_heard(context, reply))
		return;
	if (reply_is_passing_error(reply)) {
		retry(lineage, reply);
		return;
	}

	const char *line = reply->type == REDIS_REPLY_STRING ? strstr(reply->str, "run_id:") : NULL;
	if (!line || sscanf(line, "run_id:%40[0-9a-f]", lineage->server) != 1)
		memcpy(lineage->server, UNNAMED_SERVER, sizeof(UNNAMED_SERVER));
	redisAsyncCommand(connection_for_key(lineage->connection), on_descent, lineage,
			  "SMISMEMBER %s %s " ESTABLISHED, lineage->key, last_server(lineage));
}

void lineage_ask(struct lineage *lineage)
{
	if (lineage->connection->is_asking)
		believe_moving_slot(lineage);
	else
		redisAsyncCommand(lineage->connection->context, on_info, lineage, "INFO server");
}
TIMER_CALLBACK(on_retry_timer, lineage_ask)

static void on_presence(redisAsyncContext *context, void *answer, void *owner)
{
	const redisReply *reply = answer;
	struct lineage *lineage = owner;

	if (!connection_heard(context, reply))
		return;
	if (reply_is_error(reply, "WRONGTYPE")) {
		problem_note(lineage->problem, "%s in Redis is not a set; delete it", lineage->key);
		return;
	}
	lineage->problem[0] = '\0';
	if (reply->type != REDIS_REPLY_ARRAY)
		return;
	if (!has_member(reply, 0))
		record(lineage, lineage->server);
	if (!has_member(reply, 1) && monotonic_ms() - lineage->settled_ms >= ESTABLISHED_AFTER_MS)
		record(lineage, ESTABLISHED);
}

void lineage_renew(struct lineage *lineage)
{
	if (lineage->phase == LINEAGE_SETTLED && !lineage->forbidden)
		redisAsyncCommand(connection_for_key(lineage->connection), on_presence, lineage,
				  "SMISMEMBER %s %s " ESTABLISHED, lineage->key, lineage->server);
}

void lineage_connection_lost(struct lineage *lineage)
{
	lineage->phase = LINEAGE_ASKING;
	lineage->forbidden = false;
	lineage->problem[0] = '\0';
	evtimer_del(lineage->retry_timer);
}

void lineage_start(struct lineage *lineage, struct event_base *loop)
{
	lineage->retry_timer = must_have(evtimer_new(loop, on_retry_timer, lineage));
}
