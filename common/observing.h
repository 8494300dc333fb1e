/*
 * The bodies of the messages behind `explain`, `top`, the verdict log and `capture`. They carry
 * names and not indexes, so they keep their meaning when the policy is replaced.
 */
#pragma once

#include "common/policy.h"

#define OBSERVED_NAME_BYTES 128

/* Bytes of any kind, cut to fit. */
#define SHORT_TEXT(capacity)          \
	struct {                      \
		uint8_t length;       \
		char bytes[capacity]; \
	}
#define SHORT_TEXT_SPAN(text) \
	((struct span){(text).bytes, MIN((text).length, sizeof((text).bytes))})
#define SHORT_TEXT_SET(text, value) \
	((text).length = short_text_fill((text).bytes, sizeof((text).bytes), value))

static inline uint8_t short_text_fill(char *bytes, size_t capacity, struct span value)
{
	value.length = MIN(value.length, capacity);
	span_put(bytes, value);
	return (uint8_t)value.length;
}

/* Whose request it was, and what became of it. */
struct decision {
	struct address client;
	uint8_t verdict;
	uint8_t would_be; /* but for a dry run; VERDICT_ADMITTED if none made a difference */
	SHORT_TEXT(OBSERVED_NAME_BYTES) service, route;
	SHORT_TEXT(POLICY_MAX_ITEM_BYTES) item;
};

/* One request that stands for `weight` of its verdict. A head that was unreadable has no method. */
struct sample {
	uint64_t time_ns; /* by CLOCK_MONOTONIC */
	uint32_t weight;
	struct decision decision;
	SHORT_TEXT(32) method;
	SHORT_TEXT(160) path;
};

#define SAMPLES_PER_MESSAGE 4096

/* The request follows, as a client would send it. */
struct explain_question {
	struct address client;
	uint8_t has_client;
	uint8_t is_secure;
	int64_t at_s; /* the Unix time to judge by, if it lies ahead */
	SHORT_TEXT(OBSERVED_NAME_BYTES) service;
};

enum finding_outcome {
	FINDING_PASSES,
	FINDING_REFUSES,
	FINDING_WOULD_REFUSE, /* but for a dry run */
	FINDING_ANSWERS,      /* with a reply that is no refusal */
	FINDING_OUTCOME_COUNT
};

/* What one rule says of a request. */
struct finding {
	uint8_t outcome;
	uint8_t verdict; /* of its refusal */
	char rule[24];
	char reason[512];
};

#define EXPLANATION_MAX_FINDINGS 64

struct explanation {
	bool knows_service;
	bool has_client;
	bool is_dropped; /* the client would get no packet */
	bool service_is_dry_run;
	uint8_t reply;   /* of a refusal */
	uint16_t status; /* of that reply */
	uint32_t retry_after_s;
	struct decision decision;
	SHORT_TEXT(OBSERVED_NAME_BYTES) pool;
	uint8_t finding_count;
	struct finding findings[EXPLANATION_MAX_FINDINGS]; /* in the judge's order */
};

enum capture_step {
	CAPTURE_BEGIN,
	CAPTURE_READ,
	CAPTURE_END, /* stops recording; repeat it until it brings no frame */
};

/* A capture that is not read for this long ends by itself. */
#define CAPTURE_LEASE_MS 5000

struct capture_question {
	uint64_t identity; /* chosen by the reader; not 0 */
	struct prefix filter;
	uint8_t has_filter;
	uint8_t step;
};

enum capture_standing {
	CAPTURE_GRANTED,
	CAPTURE_TAKEN, /* by another reader */
	CAPTURE_LAPSED,
};

/* Frames follow, each a struct captured_frame and then its bytes, with no padding. */
struct capture_answer {
	uint64_t lost; /* since the capture began */
	uint32_t standing;
	uint32_t has_more;
};

struct captured_frame {
	uint64_t time_ns; /* by CLOCK_MONOTONIC */
	uint32_t length;
	uint16_t port;
	uint16_t is_outbound;
};

#define CAPTURE_ANSWER_BYTES (128u << 10)
