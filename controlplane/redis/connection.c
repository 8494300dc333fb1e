#include "controlplane/redis/connection.h"

#include <arpa/inet.h>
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

void connection_leave(struct connection *connection)
{
	connection->problem[0] = '\0';
	connection->awaits_lookup = false;
	if (connection->context)
		connection_drop(connection, "%s", "");
	connection_hurry(connection);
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
	if (connection->role->moved && reply_is_error(reply, "MOVED ")) {
		connection->role->moved(connection, reply);
		return NULL;
	}
	connection->silent_beats = 0;
	connection->heard_ms = monotonic_ms();
	if (connection->open && !connection->role->is_guide)
		connection->setup->master_heard_ms = connection->heard_ms;
	return connection;
}

static bool says(const redisReply *hello, const char *field, const char *value)
{
	return span_equal(reply_field(hello, field) ? reply_span(reply_field(hello, field))
						    : SPAN(""),
			  span_of(value));
}

static void on_hello(redisAsyncContext *context, void *reply, void *unused)
{
	struct connection *connection = connection_heard(context, reply);

	(void)unused;
	if (!connection)
		return;

	struct redis_setup *setup = connection->setup;
	connection->hides_role = reply_is_error(reply, "ERR") || reply_is_error(reply, "NOPERM");
	if (says(reply, "mode", "cluster") && !connection->expects_cluster &&
	    setup->topology != REDIS_SENTINEL) {
		connection_leave(connection);
		setup->met_cluster(setup);
	} else if (says(reply, "mode", "sentinel")) {
		connection_drop(connection, "it is a sentinel, which takes a URL like "
					    "redis+sentinel://HOST:PORT/MASTER");
	} else if (says(reply, "role", "replica")) {
		connection_drop(connection, IS_REPLICA);
	}
}

/* ROLE and INFO would tell too, but ACLs count them as dangerous. */
void connection_require_master(struct connection *connection)
{
	if (!connection->hides_role)
		redisAsyncCommand(connection->context, on_hello, NULL, "HELLO 2");
}

redisAsyncContext *connection_for_key(struct connection *connection)
{
	if (connection->is_asking)
		redisAsyncCommand(connection->context, NULL, NULL, "ASKING");
	return connection->context;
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
	connection->problem[0] = '\0';
	connection->role->opened(connection);
}

void connection_ping(struct connection *connection)
{
	redisAsyncCommand(connection->context, on_pong, NULL, "PING");
}

static void authenticate(struct connection *connection)
{
	const struct redis_config *config = connection->setup->config;
	redisAsyncContext *context = connection->context;
	bool is_sentinel = connection->role->is_guide && config->topology == REDIS_SENTINEL;
	/* Sentinels have the master's login or none, unless they are given their own. */
	redisCallbackFn *check = is_sentinel ? NULL : on_auth;

	if (is_sentinel && config->sentinel_password)
		redisAsyncCommand(context, on_auth, NULL, "AUTH %s", config->sentinel_password);
	else if (config->user)
		redisAsyncCommand(context, check, NULL, "AUTH %s %s", config->user,
				  config->password);
	else if (config->password)
		redisAsyncCommand(context, check, NULL, "AUTH %s", config->password);
}

static void log_in(struct connection *connection)
{
	uint32_t database = connection->setup->config->database;

	authenticate(connection);
	connection->hides_role = false;
	connection->expects_cluster = connection->setup->topology == REDIS_CLUSTER;
	if (!connection->role->is_guide) {
		if (database)
			redisAsyncCommand(connection->context, on_select, NULL, "SELECT %u",
					  database);
		connection_require_master(connection);
	}
	connection_ping(connection);
}

static void dial(struct connection *connection, const struct redis_address *address)
{
	redisAsyncContext *context =
		must_have(address->port ? redisAsyncConnect(address->host, address->port)
					: redisAsyncConnectUnix(address->host));

	connection->dialled = *address;
	connection->context = context;
	if (context->err) {
		connection_drop(connection, "%s", context->errstr);
		return;
	}
	context->data = connection;
	connection->silent_beats = 0;
	redisLibeventAttach(context, connection->setup->loop);
	redisAsyncSetConnectCallback(context, on_status);
	redisAsyncSetDisconnectCallback(context, on_status);
	timer_start(connection->timer, HEARTBEAT_MS);
	log_in(connection);
}

static void dial_next_address(struct connection *connection)
{
	struct lookup *lookup = &connection->lookup;
	struct redis_address address = {.port = connection->target.port};

	connection->awaits_lookup = false;
	if (lookup_next_address(lookup, connection->target.host, address.host))
		dial(connection, &address);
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

static bool has_name(const struct redis_address *address)
{
	struct in6_addr bytes;

	return address->port && !inet_pton(AF_INET, address->host, &bytes) &&
	       !inet_pton(AF_INET6, address->host, &bytes);
}

/* A name is looked up each time, since a failover may have moved it. */
static void attempt(struct connection *connection)
{
	if (connection->leader) {
		if (connection->leader->open)
			dial(connection, &connection->leader->dialled);
	} else if (connection->awaits_lookup) {
		dial_next_address(connection);
	} else if (has_name(&connection->target)) {
		connection->awaits_lookup = true;
		lookup_start(&connection->lookup, connection->target.host);
		timer_start(connection->timer, LOOKUP_PATIENCE_MS);
	} else if (connection->target.host[0]) {
		dial(connection, &connection->target);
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

void connection_aim(struct connection *connection, const struct redis_address *target)
{
	if (redis_address_equal(&connection->target, target))
		return;
	connection->target = *target;
	connection_leave(connection);
}

void connection_init(struct connection *connection, struct redis_setup *setup,
		     const struct connection_role *role, const struct connection *leader)
{
	*connection = (struct connection){
		.setup = setup,
		.role = role,
		.leader = leader,
		.lookup = {on_looked_up, .context = connection},
	};
	if (!leader)
		lookup_init(&connection->lookup, setup->loop);
	connection->timer = must_have(evtimer_new(setup->loop, on_timer, connection));
}

const char *redis_address_format(const struct redis_address *address,
				 char text[REDIS_ADDRESS_TEXT_BYTES])
{
	if (!address->port)
		return address->host;
	snprintf(text, REDIS_ADDRESS_TEXT_BYTES, "%s port %u", address->host, address->port);
	return text;
}

bool connection_describe_outage(const struct connection *connection, char text[REDIS_OUTAGE_BYTES])
{
	char name[REDIS_ADDRESS_TEXT_BYTES];

	snprintf(text, REDIS_OUTAGE_BYTES,
		 "no connection to Redis at %s: %s; the lists stay as they are; check Redis and "
		 "redis.url",
		 redis_address_format(&connection->target, name), connection->problem);
	return connection->problem[0];
}
