/* What the stories of replies share. */
#pragma once

#include "unit/engine/reloading.h"

#define GET_WITH(path, lines) "GET " path " HTTP/1.1\r\nHost: shop\r\n" lines "\r\n"
#define OK_WITH(lines) "HTTP/1.1 200 OK\r\n" lines "Content-Length: 2\r\n\r\nok"
#define TRUSTED "trusted_proxies: [198.19.0.0/16, '2001:db8:1::/48'],"

#define assert_lacks(haystack, needle) assert_null(strstr(haystack, needle))
#define assert_line(message, line) assert_int_equal(count_of(message, "\r\n" line "\r\n"), 1)

/* To a new client. Like every text that a peer reads, it lasts until the next is read. */
static inline const char *reply_to(const char *request)
{
	struct peer client = client_asking(request);

	return peer_read(&client);
}

/* The first byte comes alone, so the door cannot answer. */
static inline const char *reply_on_connection(const char *request)
{
	struct peer client = connected_client();

	peer_write(&client, (struct span){request, 1});
	peer_send(&client, request + 1);
	return peer_read(&client);
}

/* What a new client gets of a server's reply. The server then closes. */
static inline const char *passed_reply(const char *request, const char *reply)
{
	struct exchange exchange = exchange_of(new_client(), request);

	peer_send(&exchange.server, reply);
	peer_signal(&exchange.server, FIN | ACK);
	return peer_read(&exchange.client);
}

/* Sends the request, loses its reply, lets `meanwhile` happen, and expects the same bytes again. */
static inline void assert_repeated_alike(const char *request, void (*meanwhile)(void))
{
	struct peer client = connected_client();
	struct packet segment = peer_segment(&client, ACK | PSH, span_of(request));
	char first[2048];

	scene_send(&segment);
	*span_put(first, expect(&client, ACK | FIN)->payload) = '\0';
	meanwhile();
	scene_send(&segment);
	assert_string_equal(peer_read(&client), first);
}
