/* Follows a message body through its framing, a piece at a time. The reader holds no bytes. */
#pragma once

#include "http/head.h"

#define HTTP_MAX_CHUNK_LINE_BYTES 512 /* a size with its extensions */

/* A plain value: copy it to look ahead. */
struct http_body {
	uint64_t remaining; /* of the body, or of the current chunk */
	uint32_t line_bytes;
	uint8_t framing;
	uint8_t state;
	bool allows_padding; /* after a chunk size, as some servers write it */
};

enum http_body_step {
	HTTP_BODY_MORE, /* not at the end yet */
	HTTP_BODY_END,
	HTTP_BODY_TRAILERS, /* the last chunk's line is read; a trailer section follows */
	HTTP_BODY_MALFORMED,
};

void http_body_start(struct http_body *body, const struct http_head *head);

/*
 * Takes framing and at most one run of content from the front of `input`, and points `content` at
 * that run, which may be empty. Takes at least one byte of a non-empty input unless the body has
 * ended. The last run of a counted body comes together with END. Any result but MORE is
 * repeated by later calls, also with empty input. A body that lasts until close never ends.
 */
enum http_body_step http_body_read(struct http_body *body, struct span *input,
				   struct span *content);

/* Parses a trailer section through its blank line. Only `bytes` and the fields are filled. */
enum http_parse http_parse_trailers(struct span input, size_t limit, struct http_head *trailers);

#define HTTP_CHUNK_LINE_BYTES 18

/* Writes the size line that opens a chunk, and returns its length. */
size_t http_write_chunk_line(char out[HTTP_CHUNK_LINE_BYTES], size_t content_length);
