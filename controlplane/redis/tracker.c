#include "controlplane/redis/tracker.h"

static struct tracker *tracker_of(struct connection *connection)
{
	return CONTAINER_OF(connection, struct tracker, connection);
}

static void turn(struct tracker *tracker, bool is_on)
{
	if (tracker->is_on == is_on)
		return;
	tracker->is_on = is_on;
	tracker->switched(tracker->context);
}

static void on_notice(redisAsyncContext *context, void *answer, void *owner)
{
	const redisReply *reply = answer;
	struct tracker *tracker = owner;

	if (!connection_heard(context, reply) || reply->elements != 3)
		return;
	if (reply->element[2]->type == REDIS_REPLY_INTEGER)
		turn(tracker, true); /* the subscription is confirmed */
	else
		tracker->noticed(tracker->context, reply->element[2]);
}

static void subscribe(struct tracker *tracker)
{
	redisAsyncCommand(tracker->connection.context, on_notice, tracker,
			  "SUBSCRIBE __redis__:invalidate");
}

/* hiredis never reports the answer to a PING on a subscribed connection. */
static void heartbeat(struct connection *connection)
{
	if (tracker_of(connection)->is_on)
		subscribe(tracker_of(connection));
}

static void on_tracking(redisAsyncContext *context, void *answer, void *tracker)
{
	struct connection *connection = connection_heard(context, answer);
	const redisReply *reply = answer;

	if (connection && reply->type == REDIS_REPLY_STATUS)
		subscribe(tracker);
	else if (connection)
		connection_drop(connection, "CLIENT TRACKING is refused");
}

/* Redis refuses prefixes that overlap. */
static bool is_covered(const struct tracker *tracker, unsigned index)
{
	const char *prefix = tracker->prefixes[index];

	for (unsigned i = 0; i < tracker->prefix_count; i++) {
		size_t length = strlen(tracker->prefixes[i]);

		if (strncmp(prefix, tracker->prefixes[i], length) == 0 &&
		    (prefix[length] || i < index))
			return true;
	}
	return false;
}

/* Redirected to itself, so that one socket's health covers the tracking and the subscription. */
static void on_client_id(redisAsyncContext *context, void *answer, void *owner)
{
	const redisReply *reply = answer;
	struct tracker *tracker = owner;

	if (!connection_heard(context, reply))
		return;
	if (reply->type != REDIS_REPLY_INTEGER) {
		connection_drop(&tracker->connection, "CLIENT ID is refused");
		return;
	}

	char id[24];
	const char *words[6 + 2 * TRACKER_MAX_PREFIXES] = {"CLIENT",   "TRACKING", "on",
							   "REDIRECT", id,         "BCAST"};
	int count = 6;

	snprintf(id, sizeof(id), "%lld", reply->integer);
	for (unsigned i = 0; i < tracker->prefix_count; i++) {
		if (!is_covered(tracker, i)) {
			words[count++] = "PREFIX";
			words[count++] = tracker->prefixes[i];
		}
	}
	redisAsyncCommandArgv(context, on_tracking, tracker, count, words, NULL);
}

static void opened(struct connection *connection)
{
	redisAsyncCommand(connection->context, on_client_id, tracker_of(connection), "CLIENT ID");
}

static void lost(struct connection *connection)
{
	turn(tracker_of(connection), false);
}

void tracker_start(struct tracker *tracker, const struct connection *leader)
{
	static const struct connection_role role = {opened, lost, heartbeat, .retry_ms = 5000};

	connection_init(&tracker->connection, leader->setup, &role, leader);
	connection_hurry(&tracker->connection);
}

/* The leader's next attempt may reach another server. */
void tracker_follow_leader(struct tracker *tracker)
{
	if (tracker->connection.leader)
		connection_leave(&tracker->connection);
}
