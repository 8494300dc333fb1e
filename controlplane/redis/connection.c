#include "controlplane/redis/connection.h"

#include <hiredis/adapters/libevent.h>
#include <stdarg.h>

#define HEARTBEAT_MS 500
#define MAX_SILENT_BEATS 6
#define LOOKUP_PATIENCE_MS 500 /* then the name's last known addresses serve */
#define IS_REPLICA "it is a replica, not the master"

void problem_note(char problem[REDIS_PROBLEM_BYTES], const char *format, ...)
{
	char text[REDIS_PROBLEM_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (strcmp(problem, text) != 0)
		log_warning("%s", text);
	memcpy(problem, text, sizeof(text));
}

/* Parts from the context, whose remaining callbacks then find no connection. */
static void abandon(struct connection *connection)
{
	if (connection->context)
		connection->context->data = NULL;
	connection->context = NULL;
	connection->open = false;
	timer_start(connection->timer, connection->role->retry_ms);
	connection->role->lost(connection);
}

void connection_drop(struct connection *connection, const char *format, ...)
{
	redisAsyncContext *context = connection->context;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(connection->problem, sizeof(connection->problem), format, arguments);
	va_end(arguments);
	abandon(connection);
	if (context)
		redisAsyncFree(context);
}

/* hiredis frees a context that has failed. */
static void on_status(const redisAsyncContext *context, int status)
{
	struct connection *connection = context->data;

	if (status == REDIS_OK || !connection)
		return;
	snprintf(connection->problem, sizeof(connection->problem), "%s", context->errstr);
	abandon(connection);
}

struct connection *connection_heard(const redisAsyncContext *context, const void *reply)
{
	struct connection *connection = reply ? context->data : NULL;

	if (!connection)
		return NULL;
	if (reply_is_error(reply, "READONLY") || reply_is_error(reply, "MASTERDOWN")) {
		connection_drop(connection, IS_REPLICA);
		return NULL;
	}
	connection->silent_beats = 0;
	connection->heard_ms = monotonic_ms();
	return connection;
}

static void on_hello(redisAsyncContext *context, void *reply, void *unused)
{
	struct connection *connection = connection_heard(context, reply);

	(void)unused;
	if (!connection)
		return;

	const redisReply *role = reply_field(reply, "role");
	connection->hides_role = reply_is_error(reply, "ERR") || reply_is_error(reply, "NOPERM");
	if (role && strcmp(role->str, "master") != 0)
		connection_drop(connection, IS_REPLICA);
}

/* ROLE and INFO would tell too, but ACLs count them as dangerous. */
void connection_require_master(struct connection *connection)
{
	if (!connection->hides_role)
		redisAsyncCommand(connection->context, on_hello, NULL, "HELLO 2");
}

static void on_auth(redisAsyncContext *context, void *answer, void *unused)
{
	struct connection *connection = connection_heard(context, answer);
	const redisReply *reply = answer;

	(void)unused;
	/* Not Redis's own words, which can repeat the command's arguments. */
	if (connection && reply->type == REDIS_REPLY_ERROR)
		connection_drop(connection,
				"it refuses the login with the user and password given");
}

static void on_select(redisAsyncContext *context, void *answer, void *unused)
{
	struct connection *connection = connection_heard(context, answer);
	const redisReply *reply = answer;

	(void)unused;
	if (connection && reply->type == REDIS_REPLY_ERROR)
		connection_drop(connection, "%s", reply->str);
}

static void on_pong(redisAsyncContext *context, void *answer, void *unused)
{
	struct connection *connection = connection_heard(context, answer);
	const redisReply *reply = answer;

	(void)unused;
	if (!connection || connection->open)
		return;
	if (reply_is_error(reply, "NOAUTH")) {
		connection_drop(connection, "it asks for a password");
		return;
	}
	connection->open = true;
	connection->role->opened(connection);
}

void connection_ping(struct connection *connection)
{
	redisAsyncCommand(connection->context, on_pong, NULL, "PING");
}

static void log_in(struct connection *connection)
{
	const struct redis_config *config = connection->config;
	redisAsyncContext *context = connection->context;

	if (config->user)
		redisAsyncCommand(context, on_auth, NULL, "AUTH %s %s", config->user,
				  config->password);
	else if (config->password)
		redisAsyncCommand(context, on_auth, NULL, "AUTH %s", config->password);
	if (config->database)
		redisAsyncCommand(context, on_select, NULL, "SELECT %u", config->database);
	connection->hides_role = false;
	connection_require_master(connection);
	connection_ping(connection);
}

static void dial(struct connection *connection)
{
	const struct redis_config *config = connection->config;
	redisAsyncContext *context =
		must_have(config->port ? redisAsyncConnect(connection->address, config->port)
				       : redisAsyncConnectUnix(config->host));

	connection->context = context;
	if (context->err) {
		connection_drop(connection, "%s", context->errstr);
		return;
	}
	context->data = connection;
	connection->silent_beats = 0;
	redisLibeventAttach(context, event_get_base(connection->timer));
	redisAsyncSetConnectCallback(context, on_status);
	redisAsyncSetDisconnectCallback(context, on_status);
	timer_start(connection->timer, HEARTBEAT_MS);
	log_in(connection);
}

static void dial_next_address(struct connection *connection)
{
	struct lookup *lookup = &connection->lookup;

	connection->awaits_lookup = false;
	if (lookup_next_address(lookup, connection->address))
		dial(connection);
	else
		connection_drop(connection, "cannot look its name up: %s",
				lookup->error ? gai_strerror(lookup->error) : "no answer yet");
}

static void on_looked_up(void *owner)
{
	struct connection *connection = owner;

	if (connection->awaits_lookup)
		dial_next_address(connection);
}

/* The name is looked up each time, since a failover may have moved it. */
static void attempt(struct connection *connection)
{
	if (connection->leader) {
		memcpy(connection->address, connection->leader->address, NI_MAXHOST);
		if (connection->leader->open)
			dial(connection);
	} else if (!connection->config->port) {
		dial(connection);
	} else if (connection->awaits_lookup) {
		dial_next_address(connection);
	} else {
		connection->awaits_lookup = true;
		lookup_start(&connection->lookup);
		timer_start(connection->timer, LOOKUP_PATIENCE_MS);
	}
}

/* Silence is counted in beats, so that a pause of this process is not taken for one of Redis. */
static void beat(struct connection *connection)
{
	if (!connection->context) {
		attempt(connection);
	} else if (++connection->silent_beats > MAX_SILENT_BEATS) {
		connection_drop(connection, "no answer for %d s",
				HEARTBEAT_MS * MAX_SILENT_BEATS / 1000);
	} else {
		timer_start(connection->timer, HEARTBEAT_MS);
		if (connection->open)
			connection->role->heartbeat(connection);
	}
}
TIMER_CALLBACK(on_timer, beat)

void connection_hurry(struct connection *connection)
{
	if (!connection->context)
		timer_start(connection->timer, 0);
}

void connection_init(struct connection *connection, struct event_base *loop,
		     const struct redis_config *config, const struct connection_role *role,
		     const struct connection *leader)
{
	*connection = (struct connection){
		.config = config,
		.role = role,
		.leader = leader,
		.lookup = {config->host, on_looked_up, .context = connection},
	};
	if (!leader)
		lookup_init(&connection->lookup, loop);
	connection->timer = must_have(evtimer_new(loop, on_timer, connection));
	connection_hurry(connection);
}
