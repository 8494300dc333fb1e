/*
 * The judge: decides a request from the policy, the lists and the token buckets. It knows nothing
 * of packets. One judge serves the whole box; each thread brings its own workspace.
 */
#pragma once

#include "admit/buckets.h"
#include "admit/lists.h"
#include "common/succession.h"
#include "http/head.h"
#include "pool/pools.h"

struct judge;
struct admit_workspace;

/* Borrows the policy and the lists. NULL when memory is short. */
struct judge *judge_create(const struct policy *policy, const struct lists *lists,
			   uint32_t bucket_capacity, const struct hash_key *key);
/*
 * A judge for the next policy, which takes over the buckets. The former one works beside it until
 * the first judge_convert_some_buckets. NULL, with nothing changed, when memory is short.
 */
struct judge *judge_succeed(struct judge *former, const struct succession *succession);
/* See buckets_convert_some. Both policies must last until every call has returned false. */
bool judge_convert_some_buckets(struct judge *judge, uint64_t now_ns);
void judge_destroy(struct judge *judge);
/* See buckets_estimate_live. */
uint64_t judge_live_buckets(const struct judge *judge, uint64_t now_ns);

/* Unix time less the `now_ns` that the judge is given; at first 0. A successor inherits it. */
void judge_set_unix_offset(struct judge *judge, int64_t offset_ns);
int64_t judge_unix_offset_ns(const struct judge *judge);
/* They last as long as the judge. */
struct pools *judge_pools(const struct judge *judge);

/* Events such as skipped limits go to `counters`. Requests are for the caller to count. */
struct admit_workspace *admit_workspace_create(struct counters *counters);
void admit_workspace_destroy(struct admit_workspace *workspace);

struct admit_request {
	const struct policy_service *service;
	struct address client;
	const struct http_request *http;
	struct span body;       /* whole and without chunk framing, when has_body */
	bool has_body;          /* false while any of it is still to come */
	bool body_is_too_large; /* to be inspected, so it never will be whole */
	bool client_is_cleared; /* the caller has just found that the lists do not block it */
	bool skips_pool;        /* its turn in the pool's queue has come */
};

enum ruling_kind {
	RULING_ADMIT,
	RULING_REFUSE,
	RULING_NEEDS_BODY, /* the head refuses nothing, and a key may be in the body: ask again */
};

struct ruling {
	enum ruling_kind kind : 8;
	enum reply_kind reply : 8; /* of a refusal */
	uint32_t retry_after_s;    /* 0: none */
	uint16_t route;            /* always set; an index into the policy's routes */
	uint8_t would_be;          /* the verdict of an admitted request, but for a dry run */
	bool must_wait;  /* admitted to the pool's queue, with nothing spent: ask again at its turn
			  */
	bool is_offence; /* whoever gives this refusal calls admit_note_offence */
};

enum admit_mode {
	ADMIT_CHECK,   /* write nothing */
	ADMIT_SPEND,   /* on admission, take a token from every bucket; otherwise from none */
	ADMIT_EXPLAIN, /* as a check, and the pool leaves nothing to chance */
};

struct dry_run_case {
	bool applies; /* the service is a dry run, or one of the request's limits */
	bool covers_service;
	bool body_is_too_large;
	/* Of the dry limits alone. Their claims follow the others'. */
	bool has_invalid_key;
	bool awaits_body;
	uint8_t bucket_count;
};

enum key_state {
	KEY_ABSENT, /* an empty item is invalid, and any other empty key absent */
	KEY_FOUND,
	KEY_INVALID,
};

struct key {
	enum key_state state;
	bool awaits_body;
	uint64_t fingerprint;
};

/* What names a request's purses: see fleet.h. */
struct fleet_case {
	bool applies;
	uint64_t item; /* hashed alike on every box */
	int64_t opening_s;
	struct purse_tally *tally;
};

/* What admit_decide needs for the rules of a sale. */
struct rules_case {
	struct key user;                /* for limits, where it is verified */
	uint64_t token, token_until_ns; /* one to spend; zeros for none */
	uint64_t stock_window;          /* 0: none */
	uint32_t stock_quota;           /* of a window that this request opens */
	uint32_t next_draw_s;           /* 0: none will come */
	bool has_lost_draw;
	bool may_offend;
	struct fleet_case fleet;
};

/* A request reduced to what the tables are asked. It borrows the request. */
struct admit_case {
	const struct admit_request *request;
	struct ruling ruling; /* so far */
	bool knows_route;     /* false while the choice waits for the body */
	bool has_item;
	bool item_awaits_body;
	bool has_rules;     /* besides sold-out items and limits */
	bool is_unroutable; /* invalid, unless one of those rules refuses it first */
	uint8_t bucket_count;
	struct dry_run_case dry;
	uint64_t item; /* from lists_item_key */
	struct bucket_claim buckets[POLICY_MAX_REQUEST_LIMITS];
	struct rules_case rules;
};

struct ruling admit(struct judge *judge, struct admit_workspace *workspace,
		    const struct admit_request *request, enum admit_mode mode, uint64_t now_ns);

/* Counts a refusal towards a ban. Apart from the ruling, since a request may be judged twice. */
void admit_note_offence(struct judge *judge, struct admit_workspace *workspace,
			const struct admit_request *request, uint64_t now_ns);

/*
 * admit in steps, each to be taken for a whole burst. A prefetch that misses the TLB holds up
 * what follows it, so only those in a loop of their own overlap.
 */
void admit_route(const struct judge *judge, struct admit_workspace *workspace,
		 const struct admit_request *request, struct admit_case *prepared);
void admit_prefetch_item(const struct judge *judge, const struct admit_case *prepared);
void admit_weigh(const struct judge *judge, struct admit_workspace *workspace,
		 const struct admit_request *request, struct admit_case *prepared, uint64_t now_ns);
void admit_prefetch_buckets(const struct judge *judge, const struct admit_case *prepared);
struct ruling admit_decide(struct judge *judge, struct admit_workspace *workspace,
			   const struct admit_case *prepared, enum admit_mode mode,
			   uint64_t now_ns);
