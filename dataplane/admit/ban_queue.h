/* Bans on their way from any lcore to the control thread. Nobody ever waits for another. */
#pragma once

#include <stdatomic.h>

#include "common/message.h"

/* Starts zeroed. */
struct ban_queue {
	_Atomic uint64_t claimed; /* places, since the start */
	_Atomic uint64_t taken;
	_Atomic uint64_t dropped;
	struct {
		atomic_bool is_filled;
		struct ban ban;
	} places[MESSAGE_MAX_BANS];
};

/* False, and counted, when the queue is full. */
static inline bool ban_queue_put(struct ban_queue *queue, const struct ban *ban)
{
	uint64_t place = queue->claimed;

	do {
		if (place >= queue->taken + MESSAGE_MAX_BANS) {
			queue->dropped++;
			return false;
		}
	} while (!atomic_compare_exchange_weak(&queue->claimed, &place, place + 1));
	queue->places[place % MESSAGE_MAX_BANS].ban = *ban;
	queue->places[place % MESSAGE_MAX_BANS].is_filled = true;
	return true;
}

/* For one thread. False when none is ready. */
static inline bool ban_queue_take(struct ban_queue *queue, struct ban *ban)
{
	size_t place = queue->taken % MESSAGE_MAX_BANS;

	if (!queue->places[place].is_filled)
		return false;
	*ban = queue->places[place].ban;
	queue->places[place].is_filled = false;
	queue->taken++;
	return true;
}
