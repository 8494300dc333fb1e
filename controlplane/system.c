#include "controlplane/system.h"

#include <time.h>

#include "common/log.h"

void *must_have(void *memory)
{
	if (!memory) {
		log_error("the control plane is out of memory; free some, or shorten the lists");
		exit(EXIT_FAILURE);
	}
	return memory;
}

static int64_t clock_ms(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000 + now.tv_nsec / (int64_t)NS_PER_MS;
}

int64_t unix_time_ms(void)
{
	return clock_ms(CLOCK_REALTIME);
}

int64_t monotonic_ms(void)
{
	return clock_ms(CLOCK_MONOTONIC);
}

void timer_start(struct event *timer, int64_t delay_ms)
{
	evtimer_add(timer, (&(struct timeval){delay_ms / 1000, delay_ms % 1000 * 1000}));
}
