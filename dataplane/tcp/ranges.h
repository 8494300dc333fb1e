/*
 * A sorted set of separate sequence ranges: what arrived early, or what the peer has SACKed.
 * It borrows one pooled buffer, and only while it is not empty.
 */
#pragma once

#include "net/segment.h"
#include "tcp/buffer.h"

struct range_set {
	struct sequence_range *ranges;
	uint32_t count;
};

static inline uint32_t range_length(struct sequence_range range)
{
	return range.end - range.start;
}

/* Joins the range with those it touches. False when there is no room for it. */
bool range_set_add(struct range_set *set, struct buffer_pool *pool, struct sequence_range range);

/* If the set is full, forgets its shortest range. */
void range_set_make_room(struct range_set *set);

/* Forgets everything before `sequence`. */
void range_set_trim(struct range_set *set, struct buffer_pool *pool, uint32_t sequence);
void range_set_clear(struct range_set *set, struct buffer_pool *pool);

/* How many numbers of the range are not in the set. */
uint32_t range_set_missing(const struct range_set *set, struct sequence_range range);

/* The first part of the range that is not in the set; empty if there is none. */
struct sequence_range range_set_first_gap(const struct range_set *set, struct sequence_range range);
