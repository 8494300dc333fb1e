/*
 * Reads a head or a trailer section from a connection without consuming it. The first piece is
 * parsed at once, since it is nearly always whole. After that each new byte is only scanned, and
 * the section is parsed once more at its end, so even a byte a segment costs linear work.
 */
#pragma once

#include "http/head.h"
#include "tcp/stream.h"

/* Zeroed to start. It zeroes itself on any result but HTTP_INCOMPLETE. */
struct section_reader {
	uint32_t scanned;
	struct http_end_finder finder;
	bool has_tried;
};

/* What is parsed points into the stream or into `scratch`, which has room for `limit` bytes. */
struct section_source {
	struct stream *stream;
	uint32_t limit;
	char *scratch;
};

enum http_parse section_read_request(struct section_reader *reader, struct section_source source,
				     struct http_request *request);
enum http_parse section_read_response(struct section_reader *reader, struct section_source source,
				      bool request_was_head, struct http_response *response);
enum http_parse section_read_trailers(struct section_reader *reader, struct section_source source,
				      struct http_head *trailers);
