/* One connection to Redis that logs in, notices silence, and comes back by itself. */
#pragma once

#include <hiredis/async.h>

#include "common/log.h"
#include "controlplane/config/config.h"
#include "controlplane/redis/lookup.h"
#include "controlplane/redis/reply.h"

#define REDIS_PROBLEM_BYTES 400

/* What all of a control plane's connections share. */
struct redis_setup {
	struct event_base *loop;
	const struct redis_config *config;
	enum redis_topology topology;
	void (*met_cluster)(struct redis_setup *setup); /* where a single server was expected */
	int64_t master_heard_ms;
};

struct connection;

struct connection_role {
	void (*opened)(struct connection *connection);
	void (*lost)(struct connection *connection); /* also when an attempt fails */
	/* Sends something that Redis must answer. */
	void (*heartbeat)(struct connection *connection);
	/* Optional. It takes every MOVED and some ASKs, and must drop the connection. */
	void (*moved)(struct connection *connection, const redisReply *reply);
	int64_t retry_ms;
	bool is_guide; /* it only asks where the masters are, so any node or sentinel will do */
};

struct connection {
	struct redis_setup *setup;
	const struct connection_role *role;
	/* If set, this one goes where the leader went, and only while the leader is open. */
	const struct connection *leader;
	struct redis_address target;
	struct lookup lookup;
	bool awaits_lookup;
	struct redis_address dialled; /* the target, with its name looked up */
	bool expects_cluster;
	bool is_asking; /* its keys are in a slot that the server is still importing */
	bool hides_role;
	redisAsyncContext *context; /* NULL between attempts */
	struct event *timer;
	bool open;
	unsigned silent_beats;
	int64_t heard_ms;
	/* Why it was lost. Empty if it is open or left by choice. Never holds a password. */
	char problem[REDIS_PROBLEM_BYTES];
};

/* Without a leader, it waits for connection_aim. */
void connection_init(struct connection *connection, struct redis_setup *setup,
		     const struct connection_role *role, const struct connection *leader);
/* Leaves the former target at once, unless it is the same. */
void connection_aim(struct connection *connection, const struct redis_address *target);
/* Cuts short the wait between two attempts. */
void connection_hurry(struct connection *connection);
PRINTF_LIKE(2) void connection_drop(struct connection *connection, const char *format, ...);
/* Drops it, if it is up, with nothing to report, and starts again at once. */
void connection_leave(struct connection *connection);
void connection_ping(struct connection *connection);
/* Drops the connection, before any later command's reply is seen, if Redis is a replica. */
void connection_require_master(struct connection *connection);
/* The context for one command about a key. */
redisAsyncContext *connection_for_key(struct connection *connection);

/* Every reply handler starts here. NULL when the reply's connection is gone: ignore the call. */
struct connection *connection_heard(const redisAsyncContext *context, const void *reply);

#define REDIS_ADDRESS_TEXT_BYTES (REDIS_HOST_BYTES + sizeof(" port 65535"))
const char *redis_address_format(const struct redis_address *address,
				 char text[REDIS_ADDRESS_TEXT_BYTES]);

#define REDIS_OUTAGE_BYTES 1024
/* False while there is nothing to report. */
bool connection_describe_outage(const struct connection *connection, char text[REDIS_OUTAGE_BYTES]);

/* Sets the text, and logs it unless it is the same as before. */
PRINTF_LIKE(2) void problem_note(char problem[REDIS_PROBLEM_BYTES], const char *format, ...);
