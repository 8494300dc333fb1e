/* The `responses` section, and the built-in replies, rendered as HTTP. */
#include <ctype.h>

#include "controlplane/config/sections.h"

#define JSON_TYPE "application/json"
#define MAX_CONTENT_TYPE_BYTES 255
/* The rest of a head is for the lines that every reply has. */
#define MAX_HEADERS_BYTES (POLICY_MAX_REPLY_HEAD_BYTES - 512)

struct reply_draft {
	enum reply_kind kind;
	uint16_t status; /* 0: each kind keeps its own */
	const char *content_type;
	const char *guessed_type;
	bool has_body;
	struct policy_text body;
	char headers[MAX_HEADERS_BYTES];
};

static const char *reason_phrase(unsigned status)
{
	static const char *const phrases[600] = {
		[200] = "OK",
		[202] = "Accepted",
		[301] = "Moved Permanently",
		[302] = "Found",
		[303] = "See Other",
		[307] = "Temporary Redirect",
		[308] = "Permanent Redirect",
		[400] = "Bad Request",
		[401] = "Unauthorized",
		[403] = "Forbidden",
		[404] = "Not Found",
		[409] = "Conflict",
		[410] = "Gone",
		[413] = "Content Too Large",
		[414] = "URI Too Long",
		[422] = "Unprocessable Content",
		[429] = "Too Many Requests",
		[431] = "Request Header Fields Too Large",
		[500] = "Internal Server Error",
		[502] = "Bad Gateway",
		[503] = "Service Unavailable",
		[504] = "Gateway Timeout",
	};

	return phrases[status] ? phrases[status] : "Refused";
}

static struct policy_reply render(const struct value *value, enum reply_kind kind,
				  const struct reply_draft *draft)
{
	unsigned status = draft->status ? draft->status : reply_descriptions[kind].status;
	char head[POLICY_MAX_REPLY_HEAD_BYTES];

	snprintf(head, sizeof(head),
		 "HTTP/1.1 %u %s\r\nContent-Type: %s\r\nContent-Length: %u\r\n"
		 "Cache-Control: no-store\r\n%s",
		 status, reason_phrase(status),
		 draft->content_type ? draft->content_type : draft->guessed_type,
		 draft->body.length, draft->headers);
	return (struct policy_reply){policy_add_text(value, span_of(head)), draft->body};
}

void replies_set_defaults(const struct value *root)
{
	struct policy *policy = policy_of(root);
	struct reply_draft draft = {.content_type = JSON_TYPE};
	char body[64];

	for (enum reply_kind kind = 0; kind < REPLY_COUNT; kind++) {
		snprintf(body, sizeof(body), "{\"error\":\"%s\"}", reply_descriptions[kind].name);
		draft.body = policy_add_text(root, span_of(body));
		policy->replies[kind] = policy->short_replies[kind] = render(root, kind, &draft);
	}
}

static void read_status(const struct value *value, void *field)
{
	uint32_t status = value_number(value, 200, 599);

	if (status == 204 || status == 205 || status == 304)
		value_fail(value, "a %u reply cannot have a body; choose another status", status);
	*(uint16_t *)field = (uint16_t)status;
}

static void set_body(const struct value *value, struct reply_draft *draft, struct span body)
{
	struct span visible = span_trimmed(body);
	int first = visible.length ? visible.data[0] : ' ';

	if (draft->has_body)
		value_fail(value, "the reply has both a body and a file; keep one");
	if (body.length > POLICY_MAX_REPLY_BODY_BYTES)
		value_fail(value, "the body is over 1 MB; shorten it");
	draft->has_body = true;
	draft->body = policy_add_text(value, body);
	if (first != '{' && first != '[')
		draft->guessed_type =
			first == '<' ? "text/html; charset=utf-8" : "text/plain; charset=utf-8";
}

static void read_body(const struct value *value, void *draft)
{
	set_body(value, draft, span_of(value_text(value)));
}

static void read_body_file(const struct value *value, void *target)
{
	struct reply_draft *draft = target;
	struct span body = value_file(value, POLICY_MAX_REPLY_BODY_BYTES);

	/* Editors add a byte-order mark, and JSON parsers refuse it. */
	if (body.length >= 3 && memcmp(body.data, "\xef\xbb\xbf", 3) == 0)
		body = span_after(body, 3);
	set_body(value, draft, body);
}

static const char *header_value(const struct value *value)
{
	const char *text = value_text(value);

	for (const char *c = text; *c; c++)
		if (iscntrl((unsigned char)*c) && *c != '\t')
			value_fail(value, "a header holds a line break or control character; write "
					  "it on one line");
	return text;
}

static void read_content_type(const struct value *value, void *target)
{
	struct reply_draft *draft = target;

	if (draft->content_type)
		value_fail(value, "the content type is given twice; keep content_type alone");
	draft->content_type = header_value(value);
	if (!strchr(draft->content_type, '/') ||
	    strlen(draft->content_type) > MAX_CONTENT_TYPE_BYTES)
		value_fail(value, "not a content type; write it like \"text/html; charset=utf-8\"");
}

static bool is_own_header(const char *name, enum reply_kind kind)
{
	static const char *const own[] = {
		"Content-Length", "Transfer-Encoding", "Trailer",          "TE",
		"Connection",     "Keep-Alive",        "Proxy-Connection", "Upgrade",
		"Cache-Control",
	};

	for (size_t i = 0; i < ARRAY_LENGTH(own); i++)
		if (strcasecmp(name, own[i]) == 0)
			return true;
	return (kind == REPLY_RATE_LIMITED || kind == REPLY_NOT_OPEN || kind == REPLY_UNLUCKY ||
		kind == REPLY_BUSY) &&
	       strcasecmp(name, "Retry-After") == 0;
}

static void read_header(const struct value *key, const struct value *value, void *target)
{
	struct reply_draft *draft = target;
	const char *name = value_text(key);
	size_t used = strlen(draft->headers), room = sizeof(draft->headers) - used;

	if (!is_http_token(name))
		value_fail(key, "\"%.80s\" is not a header name; use letters, digits and hyphens",
			   name);
	if (is_own_header(name, draft->kind))
		value_fail(key, "Rushgate decides %s itself; remove the header", name);
	if (strcasecmp(name, "Content-Type") == 0)
		read_content_type(value, draft);
	else if ((size_t)snprintf(draft->headers + used, room, "%s: %s\r\n", name,
				  header_value(value)) >= room)
		value_fail(key, "the headers pass %d bytes; shorten them", MAX_HEADERS_BYTES);
}

static void read_headers(const struct value *value, void *draft)
{
	value_each_pair(value, read_header, draft);
}

static const struct key reply_keys[] = {
	{"status", read_status, .offset = offsetof(struct reply_draft, status)},
	{"body", .read = read_body},
	{"file", .read = read_body_file},
	{"content_type", .read = read_content_type},
	{"headers", .read = read_headers},
	{0},
};

/* One key can stand for several kinds of reply, as `invalid` does. */
static void read_response(const struct value *value, void *first_reply)
{
	struct policy *policy = policy_of(value);
	enum reply_kind first = (struct policy_reply *)first_reply - policy->replies;
	struct reply_draft draft = {
		.kind = first, .guessed_type = JSON_TYPE, .body = policy->replies[first].body};

	value_read_mapping(value, reply_keys, &draft);
	for (enum reply_kind kind = first; kind < REPLY_COUNT; kind++)
		if (strcmp(reply_descriptions[kind].name, value->key->name) == 0)
			policy->replies[kind] = render(value, kind, &draft);
}

void read_responses(const struct value *value, void *unused)
{
	struct key keys[REPLY_WORDED_COUNT + 1] = {0};
	size_t count = 0;

	(void)unused;
	for (enum reply_kind kind = 0; kind < REPLY_WORDED_COUNT; kind++)
		if (count == 0 || strcmp(keys[count - 1].name, reply_descriptions[kind].name) != 0)
			keys[count++] = (struct key){reply_descriptions[kind].name, read_response,
						     .offset = kind * sizeof(struct policy_reply)};
	value_read_mapping(value, keys, policy_of(value)->replies);
}
