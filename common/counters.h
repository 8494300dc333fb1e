/*
 * Everything the dataplane counts. Each lcore owns one `struct counters` and is its only writer;
 * any thread may read it with counters_accumulate.
 */
#pragma once

#include "common/policy.h"
#include "common/pool_messages.h"
#include "common/server_counters.h"
#include "common/settings.h"
#include "common/verdict.h"

/* Frames that were thrown away, by reason. */
#define DROPS(X)                                                                                \
	X(BLACKLISTED, "blacklisted", "from a blacklisted address")                             \
	X(NOT_OURS, "not_ours", "for another address, VLAN or protocol")                        \
	X(MALFORMED, "malformed", "with a truncated or contradictory header")                   \
	X(TOO_LONG, "too_long", "longer than a frame of the standard MTU")                      \
	X(BAD_CHECKSUM, "bad_checksum", "with a wrong checksum")                                \
	X(UNFINISHED_CHECKSUM, "unfinished_checksum",                                           \
	  "whose sender left the checksum to an offload")                                       \
	X(BAD_SOURCE, "bad_source", "from an address that cannot be answered")                  \
	X(FRAGMENT, "fragment", "that are IP fragments")                                        \
	X(CLOSED_PORT, "closed_port", "for a port that no service listens on")                  \
	X(TINY_MSS, "tiny_mss", "that open with an MSS below 536")                              \
	X(STRANGER, "stranger", "with neither a connection nor a valid cookie")                 \
	X(EARLY_SEGMENT, "early_segment", "that overtook a first segment or its refusal")       \
	X(SPENT_COOKIE, "spent_cookie", "that repeat the first segment of a closed connection") \
	X(OUT_OF_WINDOW, "out_of_window", "outside their connection's window")                  \
	X(NO_BUFFER, "no_buffer", "whose data found no free buffer")                            \
	X(HAND_OVER_FULL, "hand_over_full", "that found another lcore's ring full")             \
	X(TRANSMIT_FULL, "transmit_full", "that the port had no room to send")                  \
	X(TAP_LIMIT, "tap_limit", "for the host, beyond what its tap may take")                 \
	X(PORT_MISSED, "port_missed", "that the port lost before an lcore read them")

#define EVENTS(X)                                                                                  \
	X(FRAMES_RECEIVED, "frames_received", "frames read from ports")                            \
	X(FRAMES_SENT, "frames_sent", "frames given to ports")                                     \
	X(FRAMES_HANDED_OVER, "frames_handed_over", "frames passed to another lcore")              \
	X(BUSY_NS, "busy_ns", "nanoseconds that lcores spent on frames")                           \
	X(SYNS_ANSWERED, "syns_answered", "SYNs answered with a cookie")                           \
	X(KERNEL_SYNS, "kernel_syns", "SYNs that the XDP program answered")                        \
	X(KERNEL_DROPS, "kernel_drops", "blacklisted frames that the XDP program dropped")         \
	X(PASSED_TO_HOST, "passed_to_host", "frames left to the host, by XDP or through a tap")    \
	X(SENT_BY_HOST, "sent_by_host", "frames that the host sent through a tap")                 \
	X(DOOR_REFUSALS, "door_refusals", "requests refused without a connection")                 \
	X(REFUSALS_REPEATED, "refusals_repeated", "refusals sent again for a retransmission")      \
	X(REFUSALS_FORGOTTEN, "refusals_forgotten", "refusals overwritten within 10 s")            \
	X(ADMISSIONS_FULL, "admissions_full", "connections refused for lack of a cookie entry")    \
	X(CONNECTIONS_OPENED, "connections_opened", "client connections opened")                   \
	X(CONNECTIONS_FULL, "connections_full", "connections refused by a full table")             \
	X(CONNECTIONS_CAPPED, "connections_capped", "requests refused by a cap per address")       \
	X(CONNECTIONS_EVICTED, "connections_evicted", "idle or unfinished connections evicted")    \
	X(CLIENT_TIMEOUTS, "client_timeouts", "clients that stopped sending or reading")           \
	X(REQUESTS_CUT_OFF, "requests_cut_off", "admitted requests that outlasted timeouts.stop")  \
	X(TLS_HANDSHAKES_FULL, "tls_handshakes_full", "TLS handshakes done with a certificate")    \
	X(TLS_HANDSHAKES_RESUMED, "tls_handshakes_resumed", "TLS handshakes done with a ticket")   \
	X(TLS_HANDSHAKES_FAILED, "tls_handshakes_failed", "TLS handshakes that ended in an error") \
	X(TLS_HANDSHAKES_TRUNCATED, "tls_handshakes_truncated", "TLS handshakes left unfinished")  \
	X(TLS_HANDSHAKES_LIMITED, "tls_handshakes_limited", "TLS handshakes refused by a rate")    \
	X(TLS_HANDSHAKES_SHED, "tls_handshakes_shed", "TLS handshakes refused for lack of room")   \
	X(TLS_PLAIN_REQUESTS, "tls_plain_requests", "plain HTTP requests to a TLS port")           \
	X(TLS_BAD_RECORDS, "tls_bad_records", "TLS connections ended by a bad record or an alert") \
	X(REQUESTS_QUEUED, "requests_queued", "requests that waited for a place in a pool")        \
	X(QUEUE_REFUSALS, "queue_refusals", "requests that found no place in a pool in time")      \
	X(HOT_ITEMS_MISSED, "hot_items_missed", "requests whose item was hot with no room")        \
	X(BACKEND_CONNECTS, "backend_connects", "backend connections started")                     \
	X(BACKENDS_FULL, "backends_full", "requests refused for lack of a backend connection")     \
	X(BACKEND_RETRIES, "backend_retries", "requests moved to another backend connection")      \
	X(BACKEND_FAILURES, "backend_failures", "admitted requests whose backend failed")          \
	X(BACKEND_TIMEOUTS, "backend_timeouts", "admitted requests whose backend stayed silent")   \
	X(CACHE_HITS, "cache_hits", "requests answered from the cache")                            \
	X(CACHE_MISSES, "cache_misses", "requests that the cache left to a backend")               \
	X(CACHE_FULL, "cache_full", "pages that the cache had no room for")                        \
	X(RETRANSMISSIONS, "retransmissions", "TCP segments sent again")                           \
	X(RETRANSMISSION_TIMEOUTS, "retransmission_timeouts", "TCP retransmission timeouts")       \
	X(TAIL_LOSS_PROBES, "tail_loss_probes", "TCP tail-loss probes")                            \
	X(PATH_MTU_REDUCTIONS, "path_mtu_reductions", "connections told to send smaller segments") \
	X(SAMPLES_LOST, "samples_lost", "samples that the control plane was too slow for")         \
	X(SPENT_TOKENS_FULL, "spent_tokens_full", "requests refused for lack of a token's entry")  \
	X(BANS_DECIDED, "bans_decided", "users and addresses that a ban rule banned")              \
	X(STRIKES_SKIPPED, "strikes_skipped", "refusals that a ban rule had no room to count")     \
	X(LIMITS_SKIPPED, "limits_skipped", "limits skipped for lack of a free bucket")

/* Levels that rise and fall. */
#define GAUGES(X)                                                                                \
	X(CONNECTIONS, "connections", "open client connections")                                 \
	X(UNFINISHED_CONNECTIONS, "unfinished_connections", "connections with no whole request") \
	X(TLS_SESSIONS, "tls_sessions", "connections for which OpenSSL holds memory")            \
	X(WAITING_HANDSHAKES, "waiting_handshakes", "TLS handshakes that await their turn")      \
	X(BACKEND_CONNECTIONS, "backend_connections", "open backend connections")                \
	X(HOT_ITEMS, "hot_items", "items that are hot by their rate")                            \
	X(BUFFERS, "buffers", "2 KB buffers holding bytes in flight")

enum drop_reason {
#define X(id, name, help) DROP_##id,
	DROPS(X)
#undef X
	DROP_COUNT
};

enum counted_event {
#define X(id, name, help) EVENT_##id,
	EVENTS(X)
#undef X
	EVENT_COUNT
};

enum gauge {
#define X(id, name, help) GAUGE_##id,
	GAUGES(X)
#undef X
	GAUGE_COUNT
};

struct lcore_load {
	uint64_t busy_ns;
	uint64_t frames; /* read from ports */
};

/* Requests to what reloads have removed. See counters_renumber. */
struct removed_counts {
	uint64_t routes_of[POLICY_MAX_SERVICES][VERDICT_COUNT];
	uint64_t services[VERDICT_COUNT];
};

struct counters {
	uint64_t drops[DROP_COUNT];
	uint64_t events[EVENT_COUNT];
	uint64_t gauges[GAUGE_COUNT];
	uint64_t requests[POLICY_MAX_ROUTES][VERDICT_COUNT];
	/* Admitted requests, by the verdict that they would have had but for a dry run. */
	uint64_t dry_run[POLICY_MAX_ROUTES][VERDICT_COUNT];
	struct removed_counts removed_requests, removed_dry_run;
	struct server_counters servers[POLICY_MAX_SERVERS];
	struct lcore_load lcores[SETTINGS_MAX_LCORES]; /* only in a sum over lcores */
	struct pool_report pools;                      /* likewise */
};

struct counter_description {
	const char *name;
	const char *help;
};

extern const struct counter_description drop_descriptions[DROP_COUNT];
extern const struct counter_description event_descriptions[EVENT_COUNT];
extern const struct counter_description gauge_descriptions[GAUGE_COUNT];
extern const struct counter_description server_event_descriptions[SERVER_EVENT_COUNT];

/* With one writer, a plain add and a whole-word store are enough: no locked instruction. */
#define COUNTER_SET(counter, value) __atomic_store_n(&(counter), (value), __ATOMIC_RELAXED)
#define COUNTER_ADD(counter, amount) COUNTER_SET(counter, (counter) + (amount))

static inline void count_drop(struct counters *counters, enum drop_reason reason)
{
	COUNTER_ADD(counters->drops[reason], 1);
}

static inline void count_event(struct counters *counters, enum counted_event event)
{
	COUNTER_ADD(counters->events[event], 1);
}

static inline void count_request(struct counters *counters, uint16_t route, enum verdict verdict)
{
	COUNTER_ADD(counters->requests[route][verdict], 1);
}

void counters_accumulate(struct counters *total, const struct counters *live);
struct lcore_load counters_load(const struct counters *live);
