/*
 * A timing wheel of about a millisecond a slot. Moving a deadline later, which is what nearly
 * every segment does, is one store: the timer finds its new slot when the old one comes up.
 */
#pragma once

#include <sys/queue.h>

#include "common/basics.h"

#define TIMER_SLOTS 16384

/* Zeroed, it is stopped. */
struct timer {
	LIST_ENTRY(timer) link;
	uint64_t deadline_ns;
	uint64_t tick; /* of the slot it is in; 0 if in none */
};

LIST_HEAD(timer_list, timer);

/* Zeroed, it is empty. */
struct timer_wheel {
	uint64_t tick; /* every slot up to this one has been emptied into `due` */
	struct timer_list due;
	uint64_t occupied[TIMER_SLOTS / 64];
	struct timer_list slots[TIMER_SLOTS];
};

/* NEVER_NS silences the timer but may leave it linked: only timer_stop frees its memory for reuse.
 */
void timer_set(struct timer_wheel *wheel, struct timer *timer, uint64_t deadline_ns);
void timer_stop(struct timer *timer);

/* Stops and returns one timer whose deadline has passed, or NULL. */
struct timer *timer_wheel_expire(struct timer_wheel *wheel, uint64_t now_ns);

/* No timer expires before this. */
uint64_t timer_wheel_next_ns(const struct timer_wheel *wheel);
