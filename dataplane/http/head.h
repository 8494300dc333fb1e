/*
 * HTTP/1 heads (RFC 9112), parsed where they lie. A parsed head borrows the caller's bytes, which
 * are neither changed nor read past their end. Nothing here allocates.
 */
#pragma once

#include "common/span.h"

#define HTTP_MAX_FIELDS 128
#define HTTP_MAX_METHOD_BYTES 32
#define HTTP_MAX_TARGET_BYTES 8192
#define HTTP_MAX_LEADING_LINES 4       /* empty ones, before a head */
#define HTTP_MAX_CONNECTION_OPTIONS 16 /* besides close, keep-alive and upgrade */

enum http_parse {
	HTTP_COMPLETE,
	HTTP_INCOMPLETE, /* within the limits, and nothing wrong so far */
	HTTP_MALFORMED,  /* also when its framing is ambiguous */
	HTTP_TARGET_TOO_LONG,
	HTTP_HEAD_TOO_LARGE, /* in bytes or in fields */
};

enum http_framing {
	HTTP_NO_BODY, /* also for a Content-Length of 0 */
	HTTP_LENGTH,
	HTTP_CHUNKED,
	HTTP_UNTIL_CLOSE,
};

/* Offsets count from the head's first byte. The value has no white space around it. */
struct http_field {
	uint16_t name_offset;
	uint16_t name_length;
	uint16_t value_offset;
	uint16_t value_length;
};

struct http_head {
	struct span bytes;       /* from the first byte given through the blank line */
	uint64_t content_length; /* as stated, even by a reply that has no body; else 0 */
	enum http_framing framing;
	bool states_length;
	bool is_response;
	bool is_http10;
	bool keep_alive;
	bool upgrade; /* a bodiless HTTP/1.1 GET that asks for WebSocket, or a 101 that grants it */
	uint16_t field_count;
	/* A bit for each field that Connection names. Neither a rule nor the next hop sees it. */
	uint64_t withheld[HTTP_MAX_FIELDS / 64];
	struct http_field fields[HTTP_MAX_FIELDS];
};

struct http_request {
	struct span method;
	struct span target;
	struct span path;  /* as sent; of an absolute target, the part after the authority */
	struct span query; /* without its question mark */
	struct span host;  /* as sent, from an absolute target if there is one; may be empty */
	struct span content_type;
	bool is_head;          /* set as soon as the method is read, whatever the parse's result */
	bool is_retryable;     /* GET, HEAD or OPTIONS */
	bool expects_continue; /* never for HTTP/1.0 or without a body */
	bool has_rival_content_types;
	struct http_head head;
};

struct http_response {
	uint16_t status;
	struct span reason; /* may be empty */
	struct http_head head;
};

static inline struct span http_field_name(const struct http_head *head, unsigned index)
{
	const struct http_field *field = &head->fields[index];

	return (struct span){head->bytes.data + field->name_offset, field->name_length};
}

static inline struct span http_field_value(const struct http_head *head, unsigned index)
{
	const struct http_field *field = &head->fields[index];

	return (struct span){head->bytes.data + field->value_offset, field->value_length};
}

static inline bool http_field_is_withheld(const struct http_head *head, unsigned index)
{
	return head->withheld[index / 64] >> (index % 64) & 1;
}

static inline void http_withhold_field(struct http_head *head, unsigned index)
{
	head->withheld[index / 64] |= UINT64_C(1) << (index % 64);
}

/* Each reads at most `head_limit` bytes. With that many given, the result is never INCOMPLETE. */
enum http_parse http_parse_request(struct span input, size_t head_limit,
				   struct http_request *request);
enum http_parse http_parse_response(struct span input, size_t head_limit, bool request_was_head,
				    struct http_response *response);

/*
 * Watches a head or a trailer section that arrives in pieces, so that it need be parsed only when
 * it may be whole. Zero it to start. Each byte is fed once, which keeps the work linear.
 */
struct http_end_finder {
	uint8_t state;
	uint8_t leading_lines;
};

/*
 * True when a parse of everything fed so far is sure to give something other than INCOMPLETE:
 * a blank line has ended the section, or a line has ended in a way that the parser refuses.
 */
bool http_find_head_end(struct http_end_finder *finder, struct span piece);
bool http_find_trailers_end(struct http_end_finder *finder, struct span piece);
