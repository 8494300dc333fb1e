/* One connection to a Redis master that logs in, notices silence, and comes back by itself. */
#pragma once

#include <hiredis/async.h>

#include "common/log.h"
#include "controlplane/config/config.h"
#include "controlplane/redis/lookup.h"
#include "controlplane/redis/reply.h"

#define REDIS_PROBLEM_BYTES 400

struct connection;

struct connection_role {
	void (*opened)(struct connection *connection);
	void (*lost)(struct connection *connection); /* also when an attempt fails */
	/* Sends something that Redis must answer. */
	void (*heartbeat)(struct connection *connection);
	int64_t retry_ms;
};

struct connection {
	const struct redis_config *config;
	const struct connection_role *role;
	/* If set, this one goes where the leader went, and only while the leader is open. */
	const struct connection *leader;
	struct lookup lookup;
	bool awaits_lookup;
	char address[NI_MAXHOST]; /* of the latest attempt over TCP */
	bool hides_role;
	redisAsyncContext *context; /* NULL between attempts */
	struct event *timer;
	bool open;
	unsigned silent_beats;
	int64_t heard_ms;
	char problem[REDIS_PROBLEM_BYTES]; /* why it was last lost; never holds a password */
};

void connection_init(struct connection *connection, struct event_base *loop,
		     const struct redis_config *config, const struct connection_role *role,
		     const struct connection *leader);
/* Cuts short the wait between two attempts. */
void connection_hurry(struct connection *connection);
PRINTF_LIKE(2) void connection_drop(struct connection *connection, const char *format, ...);
void connection_ping(struct connection *connection);
/* Drops the connection, before any later command's reply is seen, if Redis is a replica. */
void connection_require_master(struct connection *connection);

/* Every reply handler starts here. NULL when the reply's connection is gone: ignore the call. */
struct connection *connection_heard(const redisAsyncContext *context, const void *reply);

/* Sets the text, and logs it unless it is the same as before. */
PRINTF_LIKE(2) void problem_note(char problem[REDIS_PROBLEM_BYTES], const char *format, ...);
