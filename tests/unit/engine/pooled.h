/* What the stories of pools share. Their routes lead to a pool "p", whose servers come first. */
#pragma once

#include "unit/engine/reloading.h"

#define A "'" SERVER_IPV4 ":9000'"
#define B "'" SERVER_IPV4 ":9001'"
#define C "'" SERVER_IPV4 ":9002'"
#define FIRST_PORT 9000

#define ROUTES                                                                     \
	"{name: p, path: '/p/{item}', pool: p},"                                   \
	"{name: token, path: /token, pool: p, limits: [{per: route, rate: 1/h}]}," \
	"{name: low, path: /low, pool: p, priority: low},"
#define POOL(keys) .first_pools = "{name: p, " keys "},", .first_routes = ROUTES

#define REPLY(status) "HTTP/1.1 " #status " X\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"

static inline unsigned number_of(const struct peer *server)
{
	return server->header.tcp.source_port - FIRST_PORT;
}

/* Ends the server's connection too, so that every request calls a server anew. */
static inline void answer(struct peer *server, const char *reply)
{
	peer_send(server, reply);
	peer_signal(server, FIN | ACK);
	peer_read(server);
}

/* Returns the number of the server that gave the reply. */
static inline unsigned serve(const char *request, const char *reply)
{
	struct exchange exchange = exchange_of(new_client(), request);

	answer(&exchange.server, reply);
	assert_status(&exchange.client, status_of(reply));
	peer_signal(&exchange.client, RST);
	return number_of(&exchange.server);
}

static inline const struct pool_report *report(void)
{
	static struct pool_report latest;

	pools_report(box_pools(scene.box), scene_now(), &latest);
	return &latest;
}

#define assert_state(server, name) \
	assert_string_equal(server_state_name(report()->server_bars[server]), name)
