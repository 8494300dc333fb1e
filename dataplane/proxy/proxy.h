/*
 * The HTTP/1.1 proxy, for the clients that the door could not answer. It judges every request on
 * their connections and passes the admitted ones to a backend. Each lcore owns one.
 */
#pragma once

#include "admit/admit.h"
#include "net/spent.h"
#include "observe/sampler.h"
#include "tcp/tcp.h"

struct pages;
struct proxy;
struct terminators;

struct proxy_settings {
	struct tcp_stack *tcp;
	const struct policy *policy;
	const struct lists *lists;
	struct judge *judge;
	struct admit_workspace *workspace;
	struct spent_cookies *spent;
	struct sampler *sampler;
	struct terminators *terminators; /* or NULL */
	struct pages *pages;             /* or NULL */
	const struct hash_key *secret;
	const struct table_sizes *tables; /* this lcore's share; read only during creation */
};

/* NULL when memory is short. */
struct proxy *proxy_create(const struct proxy_settings *settings);
void proxy_destroy(struct proxy *proxy);

/*
 * Finds room for a client, evicting another if need be. The caller gives the endpoint to
 * tcp_accept and tcp_input. NULL, and counted, when the client must be refused.
 */
struct tcp_endpoint *proxy_open(struct proxy *proxy, const struct policy_service *service,
				const struct address *peer, bool is_from_proxy);

/* For an endpoint that proxy_open has just given. */
void proxy_set_protocol(struct tcp_endpoint *client, enum listener_protocol protocol);

/* Once a turn: takes one step of one TLS handshake if that is due, and says whether it did. */
bool proxy_shake_hands(struct proxy *proxy, bool has_had_frames);

/* Resets a client's connection, because the client has opened another on the same ports. */
void proxy_abandon(struct proxy *proxy, struct tcp_endpoint *client);

/* Handles every event that TCP has queued. */
void proxy_run(struct proxy *proxy);

/* Then call the second until it returns false, before any further switch. */
void proxy_switch_policy(struct proxy *proxy, struct succession *succession, struct judge *judge);
bool proxy_update_some_sessions(struct proxy *proxy);

/* See engine_wind_down. */
bool proxy_wind_down(struct proxy *proxy);

void proxy_expire_timers(struct proxy *proxy);
uint64_t proxy_next_deadline(const struct proxy *proxy);
