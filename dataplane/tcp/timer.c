#include "tcp/timer.h"

#define TICK_SHIFT 20

void timer_stop(struct timer *timer)
{
	if (timer->tick != 0)
		LIST_REMOVE(timer, link);
	timer->tick = 0;
}

void timer_set(struct timer_wheel *wheel, struct timer *timer, uint64_t deadline_ns)
{
	uint64_t tick = (deadline_ns >> TICK_SHIFT) + 1;

	timer->deadline_ns = deadline_ns;
	if (deadline_ns == NEVER_NS || (timer->tick != 0 && timer->tick <= tick))
		return;

	timer_stop(timer);
	timer->tick = MIN(MAX(tick, wheel->tick + 1), wheel->tick + TIMER_SLOTS - 1);

	size_t slot = timer->tick % TIMER_SLOTS;
	LIST_INSERT_HEAD(&wheel->slots[slot], timer, link);
	wheel->occupied[slot / 64] |= UINT64_C(1) << (slot % 64);
}

/* The first tick after the wheel's whose slot may hold a timer; past `last` if there is none. */
static uint64_t next_occupied_tick(const struct timer_wheel *wheel, uint64_t last)
{
	uint64_t tick = wheel->tick + 1;

	for (; tick <= last; tick += 64 - tick % 64) {
		uint64_t bits = wheel->occupied[tick % TIMER_SLOTS / 64] >> (tick % 64);

		if (bits != 0)
			return tick + (uint64_t)__builtin_ctzll(bits);
	}
	return tick;
}

static void turn(struct timer_wheel *wheel, uint64_t now_tick)
{
	/* After a long sleep, one lap visits every timer. */
	if (now_tick - wheel->tick > TIMER_SLOTS)
		wheel->tick = now_tick - TIMER_SLOTS;

	uint64_t next = next_occupied_tick(wheel, now_tick);
	wheel->tick = MIN(next, now_tick);

	size_t slot = wheel->tick % TIMER_SLOTS;
	wheel->occupied[slot / 64] &= ~(UINT64_C(1) << (slot % 64));
	wheel->due = wheel->slots[slot];
	if (!LIST_EMPTY(&wheel->due))
		LIST_FIRST(&wheel->due)->link.le_prev = &LIST_FIRST(&wheel->due);
	LIST_INIT(&wheel->slots[slot]);
}

struct timer *timer_wheel_expire(struct timer_wheel *wheel, uint64_t now_ns)
{
	for (;;) {
		struct timer *timer = LIST_FIRST(&wheel->due);

		if (timer) {
			timer_stop(timer);
			if (timer->deadline_ns <= now_ns)
				return timer;
			timer_set(wheel, timer, timer->deadline_ns);
		} else if (wheel->tick < now_ns >> TICK_SHIFT) {
			turn(wheel, now_ns >> TICK_SHIFT);
		} else {
			return NULL;
		}
	}
}

uint64_t timer_wheel_next_ns(const struct timer_wheel *wheel)
{
	uint64_t last = wheel->tick + TIMER_SLOTS;
	uint64_t tick = next_occupied_tick(wheel, last);

	return tick <= last ? tick << TICK_SHIFT : NEVER_NS;
}
