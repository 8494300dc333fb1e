/* Writes the replies that Rushgate gives itself, from the policy's prepared text. */
#pragma once

#include "common/policy.h"
#include "http/head.h"

enum http_reply_style {
	HTTP_REPLY_CLOSE = 1,          /* say "Connection: close" */
	HTTP_REPLY_KEEP_ALIVE = 2,     /* say "Connection: keep-alive", which HTTP/1.0 needs */
	HTTP_REPLY_WITHOUT_BODY = 4,   /* for HEAD */
	HTTP_REPLY_AFTER_CONTINUE = 8, /* put HTTP_CONTINUE first: Java hangs without it */
};

#define HTTP_CONTINUE SPAN("HTTP/1.1 100 Continue\r\n\r\n")

/* The most that a style and Retry-After add to a reply's prepared head. */
#define HTTP_REPLY_GROWTH_BYTES 96

/* Everything up to the body. The same arguments give the same bytes. No Retry-After for 0. */
size_t http_write_reply_head(char *out, struct span prepared_head, unsigned style,
			     uint32_t retry_after_s);

struct http_writer {
	char *bytes;
	size_t length, capacity;
};

struct http_blanks {
	struct span origin;
	const struct http_request *request; /* NULL if it could not be read, or is gone */
};

/* Appends header lines of the policy, with their blanks filled in. False if they do not fit. */
bool http_fill_blanks(struct http_writer *writer, struct span lines,
		      const struct http_blanks *blanks);

/* Routes open on a whole second, and the wait for it has been rounded up. */
static inline int64_t http_opening_time(uint64_t now_ns, int64_t unix_offset_ns, uint32_t wait_s)
{
	return (int64_t)((now_ns + (uint64_t)unix_offset_ns) / NS_PER_S) + wait_s;
}

/* Writes the time into a copy of the `length` bytes that lie at `offset` in the reply's body. */
void http_stamp_body(char *copy, size_t offset, size_t length, const struct policy_reply *reply,
		     int64_t unix_s);

/* The reply for a parse that is neither COMPLETE nor INCOMPLETE. */
enum reply_kind http_reply_for_parse(enum http_parse result);
