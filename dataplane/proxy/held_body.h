/* Looks through a request's body where it waits in the connection, before it is judged. */
#pragma once

#include "http/body.h"
#include "tcp/stream.h"

struct held_body {
	struct http_body reader;
	uint32_t scanned; /* from the start of the stream, so the head is part of it */
	uint32_t content_bytes;
};

enum held_state {
	HELD_PARTIAL,
	HELD_WHOLE,
	HELD_MALFORMED,
};

void held_body_start(struct held_body *held, const struct http_head *head);

/* Reads on from where it stopped. */
enum held_state held_body_scan(struct held_body *held, struct stream *stream);

/* The content of a whole body in one piece. `scratch` has room for `content_bytes`. */
struct span held_body_content(const struct held_body *held, const struct http_head *head,
			      struct stream *stream, char *scratch);
