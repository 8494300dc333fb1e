/*
 * What the engine's stories share. Each is told three times: over IPv4 on one lcore; over IPv6 on
 * four lcores whose port does not steer; and on four that steer, with checksum offload and with
 * sequence numbers about to wrap. RUSHGATE_STORY=PATTERN picks stories by name, and
 * RUSHGATE_TRACE=1 prints their packets.
 */
#pragma once

#include "harness/peer.h"
#include "unit/unit.h"

#define MS NS_PER_MS
#define SECONDS NS_PER_S

#define GET(path) "GET " path " HTTP/1.1\r\nHost: shop\r\n\r\n"
#define POST_HEAD(path, length) \
	"POST " path " HTTP/1.1\r\nHost: shop\r\nContent-Length: " #length "\r\n"
#define POST(path) POST_HEAD(path, 2) "\r\nhi"
#define OK "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

/* The item "gone" is sold out when a story begins. */
#define ADMITTED GET("/buy/1")
#define SOLD_OUT GET("/buy/gone")

struct telling {
	const char *name;
	bool is_ipv6, steers_flows, checksum_offload;
	uint8_t lcores;
	uint32_t first_sequence;
};

extern const struct telling *telling;

/* An admitted request on its way: both legs are open and the server has read it. */
struct exchange {
	struct peer client, server;
};

#define STORY(name) cmocka_unit_test_teardown(name, story_end)
#define TELL(stories) story_tell(stories, ARRAY_LENGTH(stories), SIZE_MAX)
#define TELL_ONCE(stories) story_tell(stories, ARRAY_LENGTH(stories), 1)
int story_tell(const struct CMUnitTest *stories, size_t count, size_t most_tellings);
/* Every story ends with every connection and buffer back in its pool. */
int story_end(void **state);

/* Takes designated initializers of struct box_options. */
#define BEGIN(...) story_begin((struct box_options){.seed = 1, __VA_ARGS__})
void story_begin(struct box_options options);

/* From an address that this story has not used yet. */
struct peer new_client(void);
struct peer connected_client(void);
struct peer client_asking(const char *request);
struct peer accepted_server(void);

struct exchange exchange_of(struct peer client, const char *request);
/* The client has had OK, and the server's connection is in the pool. */
struct exchange finished_exchange(void);
/* The server has sent a reply with this long a body, none of which the client has taken. */
struct exchange download_to(struct peer client, size_t body_bytes);

/* Text without a period that a segment's length could hide. It lasts until the next call. */
const char *filler(size_t length);
/* Lasts until the next call. */
PRINTF_LIKE(1) const char *text(const char *format, ...);

unsigned full_mss(void);
const char *body_of(const char *message);
unsigned status_of(const char *reply);
unsigned count_of(const char *haystack, const char *needle);

#define drops(reason) box_drops(scene.box, DROP_##reason)
#define events(event) box_events(scene.box, EVENT_##event)
#define gauge(level) box_gauge(scene.box, GAUGE_##level)
#define requests(verdict) box_requests(scene.box, VERDICT_##verdict)

#define assert_contains(haystack, needle) assert_non_null(strstr(haystack, needle))
#define assert_status(peer, status) assert_int_equal(status_of(peer_read(peer)), status)
#define assert_box_is_silent() assert_null(scene_take())
#define assert_no_server_called() assert_false(peer_server_is_called())

/* The next segment for the peer, which must be there and have exactly these flags, PSH aside. */
const struct packet *expect(struct peer *peer, uint8_t flags);
