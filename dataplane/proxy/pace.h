/*
 * Whether a client moves enough bytes for what it holds. The clock runs only while we wait for the
 * client, and only a whole stride sets it back, so neither a slow backend nor a trickle bends it.
 */
#pragma once

#include "tcp/tcp.h"

#define PACE_PERIOD_NS (2 * NS_PER_S)
#define PACE_LEAST_STRIDE_BYTES 16384

struct pace {
	uint64_t waited_ns; /* since the last stride */
	uint64_t noted_at_ns;
	uint32_t mark; /* the client's position at the last stride */
	uint32_t periods_missed : 31;
	bool is_waiting : 1;
};

/* Grows by each byte that the client sends or acknowledges. */
static inline uint32_t pace_position(const struct tcp_endpoint *client)
{
	return client->send.unacknowledged + client->receive.next;
}

static inline void pace_restart(struct pace *pace, const struct tcp_endpoint *client)
{
	*pace = (struct pace){.mark = pace_position(client)};
}

/* A stride is half of what is held, so that keeping buffers costs bandwidth in proportion. */
static inline void pace_note(struct pace *pace, const struct tcp_endpoint *client,
			     uint32_t buffers_held, bool is_waiting, uint64_t now_ns)
{
	uint32_t stride = MAX(PACE_LEAST_STRIDE_BYTES, buffers_held * (BUFFER_BYTES / 2));

	if (pace_position(client) - pace->mark >= stride)
		pace_restart(pace, client);
	else if (pace->is_waiting)
		pace->waited_ns += now_ns - pace->noted_at_ns;
	pace->noted_at_ns = now_ns;
	pace->is_waiting = is_waiting;
}

/* When the next period is missed, if the wait goes on. */
static inline uint64_t pace_deadline_ns(const struct pace *pace)
{
	uint64_t allowed_ns = (pace->periods_missed + UINT64_C(1)) * PACE_PERIOD_NS;

	return pace->noted_at_ns + allowed_ns - MIN(allowed_ns, pace->waited_ns);
}

static inline void pace_count_missed_periods(struct pace *pace)
{
	pace->periods_missed = (uint32_t)(pace->waited_ns / PACE_PERIOD_NS);
}
