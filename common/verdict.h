/* What can become of a request, and the replies that Rushgate writes itself. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define VERDICTS(X)                         \
	X(ADMITTED, "admitted")             \
	X(BLACKLISTED, "blacklisted")       \
	X(SOLD_OUT, "sold_out")             \
	X(RATE_LIMITED, "rate_limited")     \
	X(INVALID, "invalid")               \
	X(OVERLOADED, "overloaded")         \
	X(LOGIN_REQUIRED, "login_required") \
	X(NOT_OPEN, "not_open")             \
	X(NOT_RESERVED, "not_reserved")     \
	X(LIMIT_REACHED, "limit_reached")   \
	X(BAD_TOKEN, "bad_token")           \
	X(UNLUCKY, "unlucky")               \
	X(BUSY, "busy")                     \
	X(PREFLIGHT, "preflight")           \
	X(REDIRECTED, "redirected")

enum verdict {
#define X(id, name) VERDICT_##id,
	VERDICTS(X)
#undef X
	VERDICT_COUNT
};

/* The last two verdicts are Rushgate's own answers to requests that did nothing wrong. */
static inline bool verdict_is_refusal(enum verdict verdict)
{
	return verdict != VERDICT_ADMITTED && verdict < VERDICT_PREFLIGHT;
}

/*
 * Each with its key under `responses`, its default status, and the verdict it counts as. Kinds that
 * share a key stand together and share its text, which is all that DISGUISED needs.
 */
#define REPLIES(X)                                               \
	X(BLACKLISTED, "blacklisted", 403, BLACKLISTED)          \
	X(SOLD_OUT, "sold_out", 410, SOLD_OUT)                   \
	X(DISGUISED, "sold_out", 410, BLACKLISTED)               \
	X(RATE_LIMITED, "rate_limited", 429, RATE_LIMITED)       \
	X(INVALID, "invalid", 400, INVALID)                      \
	X(BODY_TOO_LARGE, "invalid", 413, INVALID)               \
	X(TARGET_TOO_LONG, "invalid", 414, INVALID)              \
	X(HEAD_TOO_LARGE, "invalid", 431, INVALID)               \
	X(OVERLOADED, "overloaded", 503, OVERLOADED)             \
	X(LOGIN_REQUIRED, "login_required", 401, LOGIN_REQUIRED) \
	X(NOT_OPEN, "not_open", 403, NOT_OPEN)                   \
	X(NEVER_OPEN, "not_open", 403, NOT_OPEN)                 \
	X(NOT_RESERVED, "not_reserved", 403, NOT_RESERVED)       \
	X(LIMIT_REACHED, "limit_reached", 403, LIMIT_REACHED)    \
	X(BAD_TOKEN, "bad_token", 403, BAD_TOKEN)                \
	X(UNLUCKY, "unlucky", 403, UNLUCKY)                      \
	X(UNLUCKY_FOR_NOW, "unlucky", 429, UNLUCKY)              \
	X(BUSY, "busy", 429, BUSY)                               \
	X(BACKEND_FAILED, "backend_failed", 502, ADMITTED)       \
	X(BACKEND_TIMEOUT, "backend_timeout", 504, ADMITTED)     \
	X(PREFLIGHT, "preflight", 204, PREFLIGHT)                \
	X(TO_HTTPS, "redirected", 308, REDIRECTED)

enum reply_kind {
#define X(id, name, status, verdict) REPLY_##id,
	REPLIES(X)
#undef X
	REPLY_COUNT
};

/* The kinds before this one can be reworded under `responses`. */
#define REPLY_WORDED_COUNT REPLY_PREFLIGHT

/* A route that will not open again has no time to name. */
static inline enum reply_kind reply_wording(enum reply_kind kind, uint32_t retry_after_s)
{
	return kind == REPLY_NOT_OPEN && retry_after_s == 0 ? REPLY_NEVER_OPEN : kind;
}

struct reply_description {
	const char *name;
	uint16_t status;
	enum verdict verdict;
};

extern const char *const verdict_names[VERDICT_COUNT];
extern const struct reply_description reply_descriptions[REPLY_COUNT];
