/*
 * An engine on a wire without loss or delay, and on a clock that only its caller moves. At the
 * wire's far end a second TCP stack speaks for every client and every server.
 */
#pragma once

#include "engine/engine.h"
#include "tcp/tcp.h"

/* An arbitrary time, at which no "long ago" is negative. */
#define WIRE_START_NS (1000000 * NS_PER_S)

struct wire;

/* One connection of the far end. Its owner embeds it, and releases the endpoint. */
struct peer {
	struct tcp_endpoint tcp;
	bool is_ignored; /* the engine drops its frames, so it must give up */
	void (*on_event)(struct peer *peer);
};

/* Rings up to a millisecond late. Set and stop it with timer_set and timer_stop. */
struct alarm {
	struct timer timer;
	void (*ring)(struct alarm *alarm);
};

STAILQ_HEAD(parcel_queue, parcel);

struct wire {
	struct engine *engine;
	struct counters *counters; /* the engine's */
	struct tcp_stack tcp;
	struct timer_wheel alarms;
	/* Makes the peer for a connection that the engine opens. */
	struct peer *(*accept)(void *context);
	void *accept_context;
	/* Optional. It is called whenever the engine may have judged a request. */
	void (*observe)(void *context);
	void *observe_context;

	struct settings settings, far_settings;
	struct network far;
	struct counters far_counters;
	struct neighbour gateway;
	struct parcel_queue to_engine, from_engine, unused;
	uint16_t last_port;
};

/*
 * Gives the policy listeners of the wire's own, for each service and family, so that a capture's
 * addresses and TLS do not matter, and no route redirects to HTTPS. Call it before a judge is made.
 */
void wire_adapt_policy(struct policy *policy);

/* The wire is zeroed but for its hooks. It supplies the ports and the output of `engine`. */
void wire_open(struct wire *wire, struct engine_settings engine);
/* Peers that are still open get a last event. */
void wire_close(struct wire *wire);

static inline uint64_t wire_now_ns(const struct wire *wire)
{
	return wire->far.now_ns;
}

/* False if the client has no port left. */
bool wire_connect(struct wire *wire, struct peer *peer, const struct address *client,
		  uint16_t service);

/* Passes frames and events on until all is quiet. */
void wire_settle(struct wire *wire);
void wire_run_until(struct wire *wire, uint64_t until_ns);
