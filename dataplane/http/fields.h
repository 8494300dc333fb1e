/* What the fields of a head mean for its framing, its connection and its next hop. */
#pragma once

#include "http/syntax.h"

enum http_statement {
	HTTP_STATES_HOST = 1,
	HTTP_STATES_CHUNKED = 2,
	HTTP_STATES_CLOSE = 4,
	HTTP_STATES_KEEP_ALIVE = 8,
	HTTP_STATES_UPGRADE = 16, /* as an option of Connection */
	HTTP_STATES_WEBSOCKET = 32,
	HTTP_STATES_CONTINUE = 64,
	HTTP_STATES_TYPE = 128,
	HTTP_STATES_RIVAL_TYPES = 256,
};

struct http_facts {
	unsigned statements;
	unsigned option_count;
	struct span host;
	struct span content_type;
};

/*
 * Reads the scanned fields of a head whose `is_http10` and `is_response` are set. Sets the framing
 * that they state, `keep_alive`, `upgrade` and `withheld`. False if they are malformed.
 */
bool http_read_fields(struct http_head *head, struct http_facts *facts);

/* The length of the name or bracketed IPv6 address, with any port, at the front of `text`. */
size_t http_authority_length(struct span text);

#define HTTP_USER_FIELD SPAN("X-Rushgate-User")

enum http_role {
	HTTP_ROLE_ORDINARY,
	HTTP_ROLE_HOP,      /* ends here: about one connection, or stated afresh for the next */
	HTTP_ROLE_IMPOSTOR, /* it would pass for a field that we vouch for */
	HTTP_ROLE_HOST,
	HTTP_ROLE_EXPECT,
	HTTP_ROLE_CONTENT, /* says how to read the body */
	HTTP_ROLE_FORWARDED_FOR,
	HTTP_ROLE_FORWARDED_PROTO,
	HTTP_ROLE_FORWARDED_OTHER,
};

/* The name must not be empty. */
enum http_role http_field_role(struct span name);

/* The value of the first field of that name, or an empty one. The name is as for http_is_word. */
static inline struct span http_first_value(const struct http_head *head, struct span name)
{
	for (unsigned i = 0; i < head->field_count; i++)
		if (http_is_word(http_field_name(head, i), name))
			return http_field_value(head, i);
	return SPAN("");
}

/* Whether a list parted by commas has the member, in any case. */
bool http_list_has(struct span list, struct span member);

/* Whether a backend that turns names into variables, as CGI does, would take them for one. */
bool http_names_alike(struct span a, struct span b);
