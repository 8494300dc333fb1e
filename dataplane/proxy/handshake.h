/*
 * TLS handshakes wait their turn here, since one costs as much as thousands of refusals. A session
 * is admitted to a queue before OpenSSL sees a byte of it, and an lcore takes one step a turn.
 */
#pragma once

#include <sys/queue.h>

#include "common/basics.h"

/* In the order in which they are served. */
enum handshake_queue {
	QUEUE_UNDER_WAY, /* has been through the next queue, and is partly paid for */
	QUEUE_NEW,
	QUEUE_LAST, /* from an address that is blacklisted, or past its rate */
	QUEUE_COUNT
};

/* What comes before a session's first request. */
enum opening_stage {
	OPENING_DONE,
	OPENING_NEW,
	OPENING_ADMITTED,
	OPENING_REFUSED, /* and counted */
};

struct opening {
	TAILQ_ENTRY(session) link;
	uint8_t stage;
	uint8_t queue;
	bool is_queued;
	bool is_blocked;
};

TAILQ_HEAD(handshake_list, session);

struct handshakes {
	struct terminator *terminator; /* NULL in an engine that cannot speak TLS */
	struct handshake_list queues[QUEUE_COUNT];
	uint32_t waiting;
	uint32_t most_waiting;
	uint64_t blocked_paid_at_ns; /* when the blacklisted have their whole burst again */

	bool has_just_stepped;
	uint64_t since_ns;     /* when the last step began, and then when the next began to wait */
	uint64_t last_step_ns; /* how long it took */
};
