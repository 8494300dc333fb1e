/*
 * TLS on one connection: a layer between TCP and the endpoint's owner, who goes on reading and
 * writing plain text with TCP's calls. It knows no HTTP.
 *
 * OpenSSL is given whole records only, so the bytes of a slow sender wait in our own buffers, which
 * are counted. What OpenSSL allocates is bounded by the number of channels.
 */
#pragma once

#include "tcp/tcp.h"
#include "tls/terminator.h"

/* With its header and the most that a cipher may add (RFC 5246 section 6.2.3). */
#define TLS_MOST_RECORD_BYTES (5 + 16384 + 2048)

enum first_record {
	FIRST_RECORD_PARTIAL,
	FIRST_RECORD_WHOLE,
	FIRST_RECORD_HTTP,
	FIRST_RECORD_NONSENSE,
};

/* What a connection begins with. It needs no channel and no OpenSSL. */
enum first_record channel_inspect(struct stream *input);

bool channel_is_available(const struct terminator *terminator);
/* The endpoint that has been silent for longest, or NULL. The next call gives the next one. */
struct tcp_endpoint *channel_next_stalest(struct terminator *terminator);

/* One must be available. False if OpenSSL has no memory. */
bool channel_open(struct terminator *terminator, struct tcp_stack *tcp,
		  struct tcp_endpoint *endpoint, const struct policy_service *service);
/* After tcp_release. */
void channel_release(struct tcp_endpoint *endpoint);

enum handshake_result {
	HANDSHAKE_UNFINISHED,
	HANDSHAKE_FULL,
	HANDSHAKE_RESUMED,
	HANDSHAKE_FAILED, /* an alert may be queued */
};

bool channel_has_record(struct tcp_endpoint *endpoint);
/* The one costly call: it answers the records that have come. */
enum handshake_result channel_shake_hands(struct tcp_endpoint *endpoint,
					  const struct policy_service *service);

/* Decrypts what has come since the handshake. False, once, if the peer breaks the protocol. */
bool channel_receive(struct tcp_endpoint *endpoint);
/* Encrypts what the owner has written. Call it before TCP next runs. */
void channel_flush(struct tcp_endpoint *endpoint);
