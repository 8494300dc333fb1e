/*
 * Moves one body from one connection to another, no faster than the second takes it, so each
 * leg's window slows the other. Chunk framing is read and written afresh: the far side sees only
 * framing that we wrote.
 */
#pragma once

#include "http/body.h"
#include "proxy/scratch.h"
#include "proxy/section.h"
#include "tcp/tcp.h"

enum relay_status {
	RELAY_RUNNING,
	RELAY_DONE,
	RELAY_BROKEN, /* malformed, or cut short */
};

struct relay {
	struct http_body body;
	struct section_reader trailers;
	uint8_t status;
	bool writes_chunks;
	bool ends_at_close;
};

struct relay_context {
	struct tcp_stack *tcp;
	struct proxy_scratch *scratch;
	uint32_t trailer_limit;
};

void relay_start(struct relay *relay, const struct http_head *head, bool writes_chunks);
/* Passes every byte as it is, until the sender closes. */
void relay_start_tunnel(struct relay *relay);

/* For relay_run alone. */
enum relay_status relay_pass_body(struct relay *relay, const struct relay_context *context,
				  struct tcp_endpoint *from, struct tcp_endpoint *to);

/* With `to` NULL, the body is read and thrown away. */
static inline enum relay_status relay_run(struct relay *relay, const struct relay_context *context,
					  struct tcp_endpoint *from, struct tcp_endpoint *to)
{
	if (relay->status == RELAY_RUNNING)
		relay->status = (uint8_t)relay_pass_body(relay, context, from, to);
	return relay->status;
}
