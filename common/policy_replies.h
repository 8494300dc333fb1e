/* The part of a policy that words Rushgate's own replies. Only policy.h includes it. */
#pragma once

#define POLICY_MAX_REPLY_HEAD_BYTES 8192
#define POLICY_MAX_REPLY_BODY_BYTES (32u << 20)
#define POLICY_MAX_REPLY_STAMPS 4
#define POLICY_MAX_ROUTE_REPLIES 4096
#define POLICY_MAX_ORIGINS 1024
#define POLICY_MAX_ORIGIN_BYTES 300
#define POLICY_MAX_ALLOWANCE_BYTES 128
#define POLICY_MAX_EXPOSED_BYTES 2048
#define POLICY_MAX_TOKEN_NAME_BYTES 255

/* In header lines, a control character and a letter stand for a part of the request. */
#define BLANK_MARK '\1'
#define BLANK_ORIGIN "\1o"
#define BLANK_ASKED_METHOD "\1m"
#define BLANK_ASKED_HEADERS "\1h" /* a whole line that allows them, or nothing */
#define BLANK_HOST "\1n"
#define BLANK_TARGET "\1t"
#define BLANK_ESCAPED_TARGET "\1e"

/* A time in a body. It has one length, so that the body's is known beforehand. */
#define REPLY_STAMP "0000-00-00T00:00:00Z"
#define REPLY_STAMP_BYTES (sizeof(REPLY_STAMP) - 1)

/* `head` is the status line and header lines, each with its CRLF, but not the blank line. */
struct policy_reply {
	struct policy_text head;
	struct policy_text body;
	uint32_t stamps[POLICY_MAX_REPLY_STAMPS]; /* where the body says when the route opens */
	uint8_t stamp_count;
	bool quotes_request; /* by a blank other than the origin */
};

struct route_reply {
	enum reply_kind kind;
	struct policy_reply reply;
};

struct policy_origin {
	struct policy_text text; /* as a browser writes it, or "*" */
	uint64_t mark;           /* never 0, and the same in every policy */
};

/* It applies if there are origins. */
struct policy_cors {
	struct policy_range origins;
	bool allows_credentials;
	struct policy_text allowance; /* the lines that let an origin read a reply */
	struct policy_text exposed;   /* names of headers */
	struct policy_text refusal_lines;
	struct policy_text preflight_lines;
};

struct route_answers {
	struct policy_range replies;
	bool redirects; /* a request that came without TLS */
	uint32_t cache_ms;
};

struct policy_answers {
	bool has_any; /* preflights or redirects */
	bool has_redirects;
	uint16_t reply_count, origin_count;
	struct route_reply replies[POLICY_MAX_ROUTE_REPLIES];
	struct policy_origin origins[POLICY_MAX_ORIGINS];
};
