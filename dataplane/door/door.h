/*
 * The door serves clients that have no connection: it answers SYNs with cookies, reads a request
 * where it lies in its first segment, and writes a refusal over it. It allocates nothing and sets
 * no timer. Each lcore owns one.
 *
 * A burst goes through the calls below in their order, one step for all its segments at a time, so
 * that what the next step reads is fetched from memory together.
 */
#pragma once

#include "admit/admit.h"
#include "door/wordings.h"
#include "http/reply.h"
#include "net/network.h"
#include "net/segment.h"
#include "net/spent.h"
#include "observe/sampler.h"

#define DOOR_MOST_VISITS 64 /* in one call */

/* A refusal as it was last sent. Nearly every refusal repeats a recent one. */
struct refusal_text {
	uint64_t identity; /* 0: it is not to be used again */
	int64_t opens_at_s;
	uint64_t checksum_sum;
	struct spent_cookie record; /* all but the cookie */
	uint16_t length;
	uint8_t verdict;
	bool is_refusal;
	_Alignas(CACHE_LINE_BYTES) char bytes[DOOR_MOST_REFUSAL_BYTES + HTTP_REPLY_GROWTH_BYTES];
};

struct door {
	struct network *network;
	const struct policy *policy;
	struct judge *judge;
	struct admit_workspace *workspace;
	struct spent_cookies *spent;
	struct sampler *sampler;
	struct hash_key cookie_key;
	struct refusal_text recent_refusals[64];
	struct wordings wordings;
};

/* One client segment on its way through the engine. */
struct visit {
	struct packet packet;
	struct segment segment;
	const struct policy_service *service;
	uint64_t flow_hash;
	bool is_from_proxy;
	bool is_blocked;  /* by the lists */
	uint8_t protocol; /* enum listener_protocol */

	/* The door's own notes. */
	bool is_examined;
	bool awaits_weighing;
	bool needs_connection; /* whatever the judge would say */
	bool has_oversized_body;
	uint8_t reply_style;
	uint32_t stream_offset;
	struct admit_case request;
	struct admit_request question;
	struct http_request http;
};

enum door_outcome {
	DOOR_HANDLED,
	DOOR_WANTS_CONNECTION, /* open one, or call door_refuse_without_room */
	DOOR_STRANGER,         /* nothing here knows it: see door_dismiss */
};

static inline uint32_t visit_cookie(const struct visit *visit)
{
	return visit->segment.acknowledgement - 1;
}

void door_answer_syns(struct door *door, struct visit *const *visits, unsigned count);

/*
 * For every other segment. Examining and weighing change nothing, and door_decide does both if need
 * be. door_examine returns false for the handshake's own ACK, which needs no decision.
 */
void door_prefetch(const struct door *door, const struct visit *visit);
void door_read_cookies(const struct door *door, struct visit *const *visits, unsigned count);
bool door_examine(struct door *door, struct visit *visit);
void door_weigh(struct door *door, struct visit *const *visits, unsigned count);
enum door_outcome door_decide(struct door *door, struct visit *visit);

void door_refuse_without_room(struct door *door, struct visit *visit);
void door_dismiss(struct door *door, const struct visit *visit);
