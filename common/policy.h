/*
 * The rules of a sale in compiled form. A policy is one block without pointers: the control plane
 * builds it, sends it whole, and the dataplane only reads it.
 */
#pragma once

#include "common/address.h"
#include "common/policy_fleet.h"
#include "common/verdict.h"

#define POLICY_MAX_SERVICES 32
#define POLICY_MAX_LISTENERS 64
#define POLICY_MAX_ROUTES 512
#define POLICY_MAX_LIMITS 1024
#define POLICY_MAX_SOURCES 2048
#define POLICY_MAX_WORDS 8192
#define POLICY_MAX_PROXIES 1024
#define POLICY_MAX_POOLS 64
#define POLICY_MAX_SERVERS 512
#define POLICY_MAX_TEXT_BYTES (64u << 20)

/* A route's limits and its service's, together. */
#define POLICY_MAX_REQUEST_LIMITS 16
#define POLICY_MAX_ITEM_BYTES 255

/* Bytes of `policy.text`. */
struct policy_text {
	uint32_t offset;
	uint32_t length;
};

/* Consecutive elements of one of the policy's arrays. */
struct policy_range {
	uint16_t first;
	uint16_t count;
};

#include "common/policy_pool.h"
#include "common/policy_replies.h"
#include "common/policy_rules.h"

#include "common/policy_tls.h"

enum source_kind {
	SOURCE_QUERY,
	SOURCE_COOKIE,
	SOURCE_HEADER,
	SOURCE_FORM,
	SOURCE_JSON, /* the name is a dotted path */
	/* These have no name, and appear only in a limit's key. */
	SOURCE_IP,
	SOURCE_USER,
	SOURCE_ITEM,
	SOURCE_ROUTE,
	SOURCE_KIND_COUNT
};

/* As the configuration spells them. */
extern const char *const source_names[SOURCE_KIND_COUNT];

struct policy_source {
	enum source_kind kind;
	struct policy_text name;
};

struct policy_limit {
	struct policy_range key; /* sources: one bucket for each combination of their values */
	uint32_t burst;
	uint64_t interval_ns; /* between two tokens; burst * interval is under 2^62 */
	bool dry_run;
	struct fleet_limit fleet;
};

enum item_format {
	ITEM_TEXT,
	ITEM_INTEGER,
};

struct policy_route {
	struct policy_text name;
	struct policy_text path; /* as configured: "/buy", "/item/{item}/buy" or with a last star */
	struct policy_range methods; /* words; none means any, and so for hosts and items */
	struct policy_range hosts;
	struct policy_range items;
	struct policy_range item_sources;
	struct policy_range limits;
	enum item_format item_format;
	uint16_t pool;
	enum priority priority;
	struct policy_hot hot;
	bool ignores_sold_out;
	struct route_rules rules;
	struct route_answers answers;
};

/* Where a trusted proxy names the client it speaks for. */
enum client_naming {
	CLIENT_IN_HEADER,
	CLIENT_IN_PROXY_PROTOCOL,
};

struct policy_service {
	struct policy_text name;
	/* Never empty: the last, named "unmatched", has no path and takes every other request. */
	struct policy_range routes;
	struct policy_range limits;
	struct policy_range user_sources;
	struct policy_range trusted_proxies;
	enum client_naming client_naming;
	struct policy_text client_header;
	struct policy_cors cors;
	struct policy_tls tls;
	bool omits_proxy_protocol; /* toward backends, where bytes pass through */
	struct service_rules rules;
	bool dry_run;
};

struct policy_listener {
	struct socket_address address;
	uint16_t service;
	enum listener_protocol protocol;
};

enum blacklist_action {
	BLACKLIST_DROP,
	BLACKLIST_REFUSE,
	BLACKLIST_DISGUISE,
};

/* Keys under `timeouts`, with their defaults in milliseconds. */
#define TIMEOUTS(X)                                                                                \
	X(request, 15000) /* for a whole head and inspected body; between parts of other bodies */ \
	X(send, 30000)    /* for a client to take more of a reply */                               \
	X(idle, 60000)    /* between a client's requests */                                        \
	X(connect, 3000)  /* for one backend's handshake */                                        \
	X(backend, 30000) /* for a backend to take or send more */                                 \
	X(backend_idle,                                                                            \
	  4000)           /* in the pool: shorter than common servers' own, so we close first */   \
	X(stop, 10000)    /* for requests in flight, after SIGTERM */                              \
	X(tunnel, 600000) /* for a byte either way on a WebSocket */

struct policy_timeouts {
#define X(name, preset_ms) uint32_t name##_ms;
	TIMEOUTS(X)
#undef X
};

#define POLICY_MAX_HEAD_BYTES 65000
#define POLICY_MAX_INSPECTED_BODY_BYTES 262144
#define POLICY_MAX_JSON_DEPTH 64

/* Keys under `sizes`, with default, least and most. */
#define SIZE_LIMITS(X)                                                     \
	X(head_bytes, 32768, 1024, POLICY_MAX_HEAD_BYTES)                  \
	X(inspected_body_bytes, 65536, 1, POLICY_MAX_INSPECTED_BODY_BYTES) \
	X(json_depth, 32, 1, POLICY_MAX_JSON_DEPTH)

struct policy_sizes {
#define X(name, preset, least, most) uint32_t name;
	SIZE_LIMITS(X)
#undef X
};

struct policy {
	enum blacklist_action blacklist_action;
	struct policy_timeouts timeouts;
	struct policy_sizes sizes;
	struct policy_rules rules;
	struct policy_reply replies[REPLY_COUNT];
	/* The built-in ones, which fit any segment: for when a long reply can get no connection. */
	struct policy_reply short_replies[REPLY_COUNT];
	struct policy_answers answers;

	uint16_t listener_count, service_count, route_count, limit_count, source_count, word_count,
		proxy_count, pool_count, server_count;
	struct policy_listener listeners[POLICY_MAX_LISTENERS];
	struct policy_service services[POLICY_MAX_SERVICES];
	struct policy_route routes[POLICY_MAX_ROUTES];
	struct policy_limit limits[POLICY_MAX_LIMITS];
	struct policy_source sources[POLICY_MAX_SOURCES];
	struct policy_text words[POLICY_MAX_WORDS];
	struct prefix proxies[POLICY_MAX_PROXIES];
	uint16_t certificate_count;
	struct policy_certificate certificates[POLICY_MAX_CERTIFICATES];
	struct policy_pool pools[POLICY_MAX_POOLS];
	struct socket_address servers[POLICY_MAX_SERVERS];
	uint16_t weights[POLICY_MAX_SERVERS];

	uint32_t text_length;
	char text[];
};

static inline size_t policy_bytes(const struct policy *policy)
{
	return sizeof(*policy) + policy->text_length;
}

static inline struct span policy_span(const struct policy *policy, struct policy_text text)
{
	return (struct span){policy->text + text.offset, text.length};
}

static inline uint16_t policy_unmatched_route(const struct policy_service *service)
{
	return (uint16_t)(service->routes.first + service->routes.count - 1);
}

static inline bool policy_trusts(const struct policy *policy, const struct policy_service *service,
				 const struct address *peer)
{
	for (unsigned i = 0; i < service->trusted_proxies.count; i++)
		if (prefix_contains(&policy->proxies[service->trusted_proxies.first + i], peer))
			return true;
	return false;
}
