/*
 * The texts that the door has lately refused with. A retransmitted request must get the same bytes
 * as before, whatever a reload has done since, so its record names one of these and no policy.
 * The oldest gives way. Each lcore owns its own.
 */
#pragma once

#include "common/span.h"

/* Crosses any path. The door keeps nothing that "too big" could make it send again. */
#define DOOR_MOST_REFUSAL_BYTES 1220

#define WORDINGS_KEPT 256
#define WORDING_NUMBER_BITS 11

/* A head that may have blanks, and then as much of a body as is sent. */
struct wording {
	uint16_t number;
	uint16_t head_length, length; /* 0: none yet */
	char bytes[DOOR_MOST_REFUSAL_BYTES];
};

/* Zeroed, it is empty. */
struct wordings {
	uint16_t next_number;
	uint64_t sums[WORDINGS_KEPT];
	struct wording each[WORDINGS_KEPT];
};

/* The number of the same text. Sets `is_new` if it had to be added, in place of another. */
uint16_t wordings_keep(struct wordings *wordings, const struct wording *wording, bool *is_new);

/* NULL once it has given way. */
const struct wording *wordings_find(const struct wordings *wordings, uint16_t number);
