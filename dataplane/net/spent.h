/*
 * Cookies that have been used. A cookie stays valid for two minutes, so without these a late
 * duplicate of a first segment would be judged a second time.
 *
 * A log is a ring that is overwritten strictly oldest first, with hash chains running through it.
 * It needs no timer, and a miss usually costs one cache line. Each lcore owns its own.
 */
#pragma once

#include "common/counters.h"

#define COOKIE_EPOCH_NS (64 * NS_PER_S)
#define COOKIE_LIFETIME_S 128 /* two epochs */
#define REFUSAL_MEMORY_S 10

/* `reply` of an entry that stands for a connection, and so has no refusal to repeat. */
#define SPENT_ON_CONNECTION REPLY_COUNT

struct spent_cookie {
	uint32_t flow_tag;
	uint32_t cookie;
	uint32_t previous; /* the number of the next older entry in the chain */
	uint32_t tick;
	/* Enough to write the same refusal again. */
	uint32_t retry_after_s;
	uint32_t sequence_span : 12; /* what we sent after the cookie, with its FIN: at most 2048 */
	uint32_t reply : 5;
	uint32_t style : 4;
	uint32_t wording : 11;
};

_Static_assert(SPENT_ON_CONNECTION < 1 << 5, "an entry has room for every kind of reply");

struct spent_chain {
	uint32_t newest;
	uint32_t filter; /* one bit set for each entry since the chain was last empty */
};

#define SPENT_LINE_CHAINS (CACHE_LINE_BYTES / sizeof(struct spent_chain))

/* The two logs divide each line between them, so one fetch serves a cookie's search in both. */
struct spent_line {
	struct spent_chain chains[SPENT_LINE_CHAINS];
};

struct spent_log {
	struct spent_line *lines;
	uint32_t line_count;
	uint8_t first_chain; /* in each line */
	uint8_t chain_count;
	struct spent_cookie *entries;
	uint32_t capacity;
	uint32_t next_slot;
	uint32_t next_number;
	bool has_wrapped;
};

struct spent_cookies {
	struct spent_log refused;  /* and closed connections; the oldest always gives way */
	struct spent_log admitted; /* kept until the cookie has expired */
};

bool spent_cookies_init(struct spent_cookies *spent, uint32_t refusals_per_second,
			uint32_t admissions_per_second);
void spent_cookies_free(struct spent_cookies *spent);

void spent_prefetch(const struct spent_cookies *spent, uint64_t flow_hash, uint32_t cookie);

/* The entry of this very cookie, or NULL. */
const struct spent_cookie *spent_find(const struct spent_log *log, uint64_t flow_hash,
				      uint32_t cookie, uint64_t now_ns);

/* Whether the number acknowledges all that an entry says we sent, through our FIN. */
bool spent_is_acknowledged(const struct spent_log *log, uint64_t flow_hash,
			   uint32_t acknowledgement, uint64_t now_ns);

/* The caller gives `cookie` and what follows `tick`. */
void spent_record_refusal(struct spent_cookies *spent, uint64_t flow_hash,
			  const struct spent_cookie *entry, uint64_t now_ns,
			  struct counters *counters);

/* A reset can be lost. These know its connection by the client's next sequence number. */
void spent_record_reset(struct spent_cookies *spent, uint64_t flow_hash, uint32_t client_sequence,
			uint64_t now_ns, struct counters *counters);
bool spent_was_reset(const struct spent_cookies *spent, uint64_t flow_hash,
		     uint32_t client_sequence, uint64_t now_ns);

bool spent_admissions_are_half_full(const struct spent_cookies *spent, uint64_t now_ns);
bool spent_has_room_to_admit(const struct spent_cookies *spent, uint64_t now_ns);
void spent_record_admission(struct spent_cookies *spent, uint64_t flow_hash, uint32_t cookie,
			    uint64_t now_ns);
