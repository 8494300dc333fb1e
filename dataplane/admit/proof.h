/* What can be wrong with a signed user or a token, and the syntax that they share. */
#pragma once

#include "common/span.h"

/* Each with the words that `explain` puts after its subject. */
#define PROOF_STATES(X)                                                      \
	X(GOOD, "is good")                                                   \
	X(ABSENT, "is missing")                                              \
	X(AMBIGUOUS, "is unreadable, or given with two values")              \
	X(MALFORMED, "is malformed")                                         \
	X(FORGED, "has a wrong signature")                                   \
	X(WRONG_ALGORITHM, "has a header that does not ask for plain HS256") \
	X(EXPIRED, "has expired")                                            \
	X(SPENT, "has been used")                                            \
	X(EARLY, "is not valid yet")                                         \
	X(WRONG_ISSUER, "is not from the `issuer`")                          \
	X(WRONG_AUDIENCE, "is not for the `audience`")                       \
	X(NAMELESS, "names no user of 1 to 255 bytes without control characters")

enum proof_state {
#define X(id, words) PROOF_##id,
	PROOF_STATES(X)
#undef X
};

#define UNIX_TIME_MOST_DIGITS 18

/* Takes what follows the last dot off `text`, with the dot. False if there is none. */
static inline bool proof_take_last_part(struct span *text, struct span *part)
{
	const char *dot = memrchr(text->data, '.', text->length);

	if (!dot)
		return false;
	*part = span_after(*text, (size_t)(dot - text->data) + 1);
	text->length -= part->length + 1;
	return true;
}

static inline bool proof_read_time(struct span digits, int64_t *time_s)
{
	*time_s = 0;
	if (digits.length == 0 || digits.length > UNIX_TIME_MOST_DIGITS)
		return false;
	for (size_t i = 0; i < digits.length; i++) {
		if (digits.data[i] < '0' || digits.data[i] > '9')
			return false;
		*time_s = *time_s * 10 + (digits.data[i] - '0');
	}
	return true;
}

/* For our own formats. A time in milliseconds is refused, lest it make a proof last for ever. */
static inline bool proof_read_expiry(struct span digits, int64_t *expiry_s)
{
	return proof_read_time(digits, expiry_s) && *expiry_s < INT64_C(1000000000000);
}
