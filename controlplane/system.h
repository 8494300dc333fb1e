/* What the control plane takes from the system: memory, clocks and timers. */
#pragma once

#include <event2/event.h>
#include <stdlib.h>

#include "common/basics.h"

/* Returns `memory`. Without it the process ends: the supervisor starts another. */
__attribute__((returns_nonnull)) void *must_have(void *memory);
#define NEW(type) ((type *)must_have(calloc(1, sizeof(type))))

int64_t unix_time_ms(void);
int64_t monotonic_ms(void);

void timer_start(struct event *timer, int64_t delay_ms);

/* Defines a libevent callback that passes its argument on to a function of one parameter. */
#define TIMER_CALLBACK(name, function)                                      \
	static void name(evutil_socket_t unused, short events, void *owner) \
	{                                                                   \
		(void)unused;                                               \
		(void)events;                                               \
		function(owner);                                            \
	}
