/*
 * A whole gateway in memory: one to four engines behind imaginary ports, on virtual time. It does a
 * driver's work (bursts, hand-overs, offloads) and checks every frame that leaves. After
 * box_create, only a reload allocates.
 *
 * Its one service has these routes, and takes the user from the cookie "uid":
 *   /buy/{item}    refused when the item is sold out
 *   /once/{item}   the same, and one request for each user every 5 s
 *   /order         the item is "sku" in a form or JSON body; one request a user every 5 s
 *   /rush          BOX_RUSH_BURST at once and BOX_RUSH_PER_S a second, for everyone together
 */
#pragma once

#include "engine/engine.h"
#include "harness/network.h"

#define BOX_MAX_LCORES 4
#define BOX_RUSH_BURST 5
#define BOX_RUSH_PER_S 10

struct box;

/* Zero means a default throughout. The strings are YAML. */
struct box_options {
	uint8_t lcores;
	bool steers_flows;
	bool checksum_offload;
	uint64_t seed; /* of the box's secret and of its ports' choice of queue */
	const char *ports;
	const char *listen;
	const char *servers;
	const char *user;
	const char *service_keys; /* more of them, each followed by a comma */
	const char *pool_keys;    /* likewise */
	const char *top_keys;
	const char *first_routes; /* before the usual ones, each followed by a comma */
	const char *first_pools;  /* likewise */
	const char *rush_limits;  /* in place of the usual one */
	struct table_sizes tables;
	struct sample_ring *sample_rings; /* BOX_MAX_LCORES of each */
	struct tap *taps;

	/* Gets each frame that leaves. It must not call the box. */
	void (*on_packet)(void *context, const struct packet *packet);
	void *context;
};

struct box *box_create(const struct box_options *options);
/* New engines and a new judge under the same policy and lists: far cheaper than a new box. */
void box_restart(struct box *box, const struct box_options *options);
void box_destroy(struct box *box);

/* Takes the policy that the options' strings describe. It is in force on return. */
void box_reload(struct box *box, const struct box_options *options);
/* The same, but each lcore takes only one step of it with each burst or deadline. */
void box_begin_reload(struct box *box, const struct box_options *options);
void box_finish_reload(struct box *box);
/* Whether a session still holds a policy that is no longer in force. */
bool box_holds_former_policy(struct box *box);

/* Queues a frame as the port would; box_poll hands the queues to the engines in bursts. */
void box_offer_frame(struct box *box, uint8_t port, const uint8_t *bytes, size_t length);
void box_offer(struct box *box, const struct packet *packet);
void box_poll(struct box *box);
uint64_t box_frames_offered(const struct box *box);

uint64_t box_now(const struct box *box);
uint64_t box_next_deadline(const struct box *box);
/* Moves the time on, stopping at each deadline that the engines name. */
void box_run_until(struct box *box, uint64_t time_ns);
/* Moves the time on in one jump, as for lcores that lost their CPU. */
void box_oversleep(struct box *box, uint64_t duration_ns);
/* The same, but no lcore takes a turn until the next frame or wait: as if the last took so long. */
void box_lose_time(struct box *box, uint64_t duration_ns);

/* As a stopping driver does on each turn. True once every engine has finished. */
bool box_wind_down(struct box *box);

/* While starved, the ports have no buffers for frames to send. */
void box_starve(struct box *box, bool starved);
struct pools *box_pools(const struct box *box);
void box_set_sold_out(struct box *box, const char *item, bool sold_out);
void box_list_address(struct box *box, enum list_id list, const struct address *address);

uint64_t box_drops(const struct box *box, enum drop_reason reason);
uint64_t box_events(const struct box *box, enum counted_event event);
/* By its index in the policy. */
struct server_counters box_server(const struct box *box, unsigned server);
uint64_t box_gauge(const struct box *box, enum gauge gauge);
uint64_t box_requests(const struct box *box, enum verdict verdict);
uint64_t box_dry_runs(const struct box *box, enum verdict verdict);
uint64_t box_route_requests(const struct box *box, const char *route, enum verdict verdict);

/* Whether every connection and buffer is back in its pool. */
bool box_is_drained(const struct box *box);
void box_check_drained(const struct box *box);
