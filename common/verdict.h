/* What can become of a request, and the replies that Rushgate writes itself. */
#pragma once

#include <stdint.h>

#define VERDICTS(X)                     \
	X(ADMITTED, "admitted")         \
	X(BLACKLISTED, "blacklisted")   \
	X(SOLD_OUT, "sold_out")         \
	X(RATE_LIMITED, "rate_limited") \
	X(INVALID, "invalid")           \
	X(OVERLOADED, "overloaded")

enum verdict {
#define X(id, name) VERDICT_##id,
	VERDICTS(X)
#undef X
	VERDICT_COUNT
};

/* Each with its key under `responses`, its default status, and the verdict it counts as. */
#define REPLIES(X)                                         \
	X(BLACKLISTED, "blacklisted", 403, BLACKLISTED)    \
	X(SOLD_OUT, "sold_out", 410, SOLD_OUT)             \
	X(RATE_LIMITED, "rate_limited", 429, RATE_LIMITED) \
	X(INVALID, "invalid", 400, INVALID)                \
	X(BODY_TOO_LARGE, "invalid", 413, INVALID)         \
	X(TARGET_TOO_LONG, "invalid", 414, INVALID)        \
	X(HEAD_TOO_LARGE, "invalid", 431, INVALID)         \
	X(OVERLOADED, "overloaded", 503, OVERLOADED)       \
	X(BACKEND_FAILED, "backend_failed", 502, ADMITTED) \
	X(BACKEND_TIMEOUT, "backend_timeout", 504, ADMITTED)

enum reply_kind {
#define X(id, name, status, verdict) REPLY_##id,
	REPLIES(X)
#undef X
	REPLY_COUNT
};

struct reply_description {
	const char *name;
	uint16_t status;
	enum verdict verdict;
};

extern const char *const verdict_names[VERDICT_COUNT];
extern const struct reply_description reply_descriptions[REPLY_COUNT];
