/*
 * A session is one client connection and the request it is on. Requests are taken one at a time,
 * so pipelined ones wait in the connection and are answered in order.
 *
 *   PREAMBLE -> HEAD -> (HELD_BODY) -+-> CONNECT -> AWAIT_REPLY -+-> RELAY_REPLY -+-> FINISH_BODY
 *                ^                   |                 |         +-> TUNNEL       |     |     |
 *                |                   +-> OWN_REPLY <---+ on failure               |     |  CLOSING
 *                |                          +-------------------------------------+     |
 *                +----------------------------------------------------------------------+
 *
 * The request's body flows, or is thrown away, during every phase from AWAIT_REPLY on.
 * On a route with `cache`, AWAIT_PAGE comes before CONNECT: see caching.h.
 */
#pragma once

#include "proxy/answer.h"
#include "proxy/caching.h"
#include "proxy/dispatch.h"
#include "proxy/handshake.h"
#include "proxy/held_body.h"
#include "proxy/pace.h"
#include "proxy/queue.h"
#include "proxy/relay.h"
#include "proxy/upstream.h"

enum session_phase {
	PHASE_PREAMBLE, /* a PROXY protocol header */
	PHASE_HEAD,
	PHASE_HELD_BODY,
	PHASE_AWAIT_PAGE,
	PHASE_QUEUED, /* for a place in a pool; it goes back to PHASE_HEAD to be judged again */
	PHASE_CONNECT,
	PHASE_AWAIT_REPLY,
	PHASE_RELAY_REPLY,
	PHASE_OWN_REPLY,
	PHASE_SEND_PAGE,
	PHASE_FINISH_BODY,
	PHASE_TUNNEL,
	PHASE_CLOSING,
	PHASE_ENDED,
};

/* Whether a session may be evicted, and from which list. */
enum session_standing {
	STANDING_IDLE, /* holds no buffer */
	STANDING_UNFINISHED,
	STANDING_IN_FLIGHT,
	STANDING_UNPLACED, /* in no list and no tally */
};

enum session_wait {
	WAIT_NOTHING,
	WAIT_NEXT_REQUEST,
	WAIT_WHOLE_REQUEST,
	WAIT_MORE_BODY,
	WAIT_CLIENT_READS,
	WAIT_CONNECT,
	WAIT_BACKEND,
	WAIT_TUNNEL,
};

/* Zeroed between requests. */
struct exchange {
	struct section_reader head_reader; /* the request's, then the reply's */
	struct held_body held;
	struct relay upload;
	union { /* whichever reply is being given; each is set whole as it begins */
		struct relay download;
		struct own_reply own_reply;
	};

	/* The head stays in the connection, to be parsed again, for as long as it may be resent. */
	uint32_t kept_head_bytes;
	/* Once the request is admitted, a reload may turn these three into INDEX_GONE. */
	uint16_t route;
	uint16_t pool;
	uint16_t server;
	uint16_t connect_failures;

	bool is_head;
	bool is_http10;
	bool is_secure; /* to us, or to a trusted proxy */
	bool was_judged_with_body;
	bool keep_alive;
	bool wants_upgrade;
	bool owes_continue;
	bool may_retry;
	bool backend_keeps_alive;

	struct waiter waiter;
	struct dispatch dispatch;
	struct request_notes notes;
	struct caching caching;
};

struct session {
	struct tcp_endpoint tcp;
	const struct policy_service *service;
	struct upstream *upstream;
	struct address peer; /* the connection's, or the one that its PROXY header names */
	enum session_phase phase;
	enum session_standing standing; /* roster.c */
	uint8_t protocol; /* enum listener_protocol, as it was when the connection opened */
	bool peer_is_trusted;
	bool has_admitted; /* a request for a backend; one for the cache leaves no record */
	bool owes_reply;   /* an admitted request's reply has not all been acknowledged */
	bool closed_first;
	uint8_t generation;             /* succession.c, and so the next */
	struct succession *held_policy; /* its former one; NULL but across a reload */
	struct opening opening;
	struct exchange exchange;

	/* roster.c */
	TAILQ_ENTRY(session) link;
	uint32_t buffers_charged;
	uint32_t address_slot; /* of the client that was last judged, or else of the peer */
	uint64_t listed_at_ns;

	/* timeouts.c */
	struct timer timer;
	enum session_wait wait;
	uint32_t progress;
	uint64_t waiting_since_ns;
	struct pace pace;
};

/* With its slots in the tables, an idle connection must cost under 1 KB. */
_Static_assert(sizeof(struct session) <= 984, "a session has outgrown its budget");

static inline bool session_is_secure(const struct session *session)
{
	return session->protocol == PROTOCOL_TLS;
}

/* On both legs. */
static inline uint32_t session_buffers_held(const struct session *session)
{
	return tcp_buffers_held(&session->tcp) +
	       (session->upstream ? tcp_buffers_held(&session->upstream->tcp) : 0);
}
