/* `responses`, a route's `redirect`, and the built-in replies, rendered as HTTP. */
#include <ctype.h>

#include "common/replies.h"
#include "controlplane/config/answers.h"
#include "controlplane/config/sections.h"

#define JSON_TYPE "application/json"
#define MAX_CONTENT_TYPE_BYTES 255
/* The rest of a head is for the lines that every reply has. */
#define MAX_HEADERS_BYTES (POLICY_MAX_REPLY_HEAD_BYTES - 512)
#define OPENS_AT "{opens_at}"
#define DEFAULT_REDIRECT_STATUS 302

struct reply_draft {
	enum reply_kind kind;
	uint16_t status; /* 0: each kind keeps its own */
	const char *content_type;
	const char *guessed_type;
	bool has_body;
	bool redirects;
	struct span body; /* it lasts until the next file is read */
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

/* A page that many routes name is kept once. */
static struct policy_text add_body(const struct value *value, struct span body)
{
	const struct policy *policy = policy_of(value);

	for (unsigned i = 0; i < REPLY_COUNT + (unsigned)policy->answers.reply_count; i++) {
		const struct policy_reply *earlier =
			i < REPLY_COUNT ? &policy->replies[i]
					: &policy->answers.replies[i - REPLY_COUNT].reply;

		if (span_equal(policy_span(policy, earlier->body), body))
			return earlier->body;
	}
	return policy_add_text(value, body);
}

/* Adds a body that may say when its route opens. `stamp` takes the place of each such word. */
static void add_stamped_body(const struct value *value, struct span body, struct span stamp,
			     struct policy_reply *reply)
{
	struct policy *policy = policy_of(value);
	uint32_t start = policy->text_length;
	const char *word;

	while ((word = memmem(body.data, body.length, OPENS_AT, strlen(OPENS_AT)))) {
		size_t before = (size_t)(word - body.data);

		if (reply->stamp_count == POLICY_MAX_REPLY_STAMPS)
			value_fail(value, "a body holds " OPENS_AT " at most %d times; use fewer",
				   POLICY_MAX_REPLY_STAMPS);
		policy_add_text(value, (struct span){body.data, before});
		if (stamp.length > 0)
			reply->stamps[reply->stamp_count++] =
				policy_add_text(value, stamp).offset - start;
		body = span_after(body, before + strlen(OPENS_AT));
	}
	if (policy->text_length == start) {
		reply->body = add_body(value, body);
		return;
	}
	policy_add_text(value, body);
	reply->body = (struct policy_text){start, policy->text_length - start};
	if (reply->body.length > POLICY_MAX_REPLY_BODY_BYTES)
		value_fail(value, "with its times the body is over %u MB; shorten it",
			   POLICY_MAX_REPLY_BODY_BYTES >> 20);
}

static struct policy_reply render(const struct value *value, enum reply_kind kind,
				  const struct reply_draft *draft)
{
	unsigned status = draft->status ? draft->status : reply_descriptions[kind].status;
	struct policy_reply reply = {.quotes_request = strchr(draft->headers, BLANK_MARK) != NULL};
	char head[POLICY_MAX_REPLY_HEAD_BYTES], built_in[64];

	snprintf(built_in, sizeof(built_in), "{\"error\":\"%s\"%s}", reply_descriptions[kind].name,
		 kind == REPLY_NOT_OPEN ? ",\"opens_at\":\"" OPENS_AT "\"" : "");

	struct span body = draft->has_body ? draft->body : span_of(built_in);
	if (reply_descriptions[kind].verdict == VERDICT_NOT_OPEN)
		add_stamped_body(value, body, kind == REPLY_NOT_OPEN ? SPAN(REPLY_STAMP) : SPAN(""),
				 &reply);
	else
		reply.body = add_body(value, body);
	snprintf(head, sizeof(head),
		 "HTTP/1.1 %u %s\r\nContent-Type: %s\r\nContent-Length: %u\r\n"
		 "Cache-Control: no-store\r\n%s",
		 status, reason_phrase(status),
		 draft->content_type ? draft->content_type : draft->guessed_type, reply.body.length,
		 draft->headers);
	reply.head = policy_add_text(value, span_of(head));
	return reply;
}

static struct policy_reply render_redirect(const struct value *value, const char *authority)
{
	char head[POLICY_MAX_REPLY_HEAD_BYTES];

	snprintf(head, sizeof(head),
		 "HTTP/1.1 308 Permanent Redirect\r\nLocation: https://%s" BLANK_TARGET
		 "\r\nContent-Length: 0\r\n",
		 authority);
	return (struct policy_reply){.head = policy_add_text(value, span_of(head)),
				     .quotes_request = true};
}

void replies_set_defaults(const struct value *root)
{
	struct policy *policy = policy_of(root);
	struct reply_draft draft = {.content_type = JSON_TYPE};

	for (enum reply_kind kind = 0; kind < REPLY_WORDED_COUNT; kind++)
		policy->replies[kind] = policy->short_replies[kind] = render(root, kind, &draft);
	policy->short_replies[REPLY_NOT_OPEN] = policy->short_replies[REPLY_NEVER_OPEN];
	policy->replies[REPLY_TO_HTTPS] = render_redirect(root, BLANK_HOST);
	policy->replies[REPLY_PREFLIGHT] = (struct policy_reply){
		.head = policy_add_text(root, SPAN("HTTP/1.1 204 No Content\r\nVary: Origin, "
						   "Access-Control-Request-Method, "
						   "Access-Control-Request-Headers\r\n")),
		.quotes_request = true,
	};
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
		value_fail(value, "the body is over %u MB; shorten it",
			   POLICY_MAX_REPLY_BODY_BYTES >> 20);
	draft->has_body = true;
	draft->body = body;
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
	if (!draft->content_type && body.length >= 2 &&
	    (memcmp(body.data, "\xff\xfe", 2) == 0 || memcmp(body.data, "\xfe\xff", 2) == 0))
		value_fail(value, "the file is UTF-16; save it as UTF-8");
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

static void add_to_headers(const struct value *value, struct reply_draft *draft, struct span text)
{
	size_t used = strlen(draft->headers);

	if (text.length >= sizeof(draft->headers) - used)
		value_fail(value, "the headers pass %d bytes; shorten them", MAX_HEADERS_BYTES);
	*span_put(draft->headers + used, text) = '\0';
}

static void read_header(const struct value *key, const struct value *value, void *target)
{
	struct reply_draft *draft = target;
	const char *name = value_text(key);

	if (!is_http_token(name))
		value_fail(key, "\"%.80s\" is not a header name; use letters, digits and hyphens",
			   name);
	if (is_own_header(name, draft->kind))
		value_fail(key, "Rushgate decides %s itself; remove the header", name);
	if (draft->redirects && strcasecmp(name, "Location") == 0)
		value_fail(key, "the reply has both a redirect and a Location; keep one");
	if (strcasecmp(name, "Content-Type") == 0) {
		read_content_type(value, draft);
		return;
	}
	add_to_headers(key, draft, span_of(name));
	add_to_headers(key, draft, SPAN(": "));
	add_to_headers(key, draft, span_of(header_value(value)));
	add_to_headers(key, draft, SPAN("\r\n"));
}

static void read_redirect(const struct value *value, void *target)
{
	struct reply_draft *draft = target;
	const char *url = header_value(value), *word = strstr(url, "{target}");
	const char *rest = word ? word + strlen("{target}") : "";
	struct span start = {url, word ? (size_t)(word - url) : strlen(url)};

	if ((*url != '/' && strncmp(url, "https://", 8) != 0 && strncmp(url, "http://", 7) != 0) ||
	    strpbrk(url, " \t") || strchr(rest, '{') || memchr(start.data, '{', start.length) ||
	    (word && !memchr(start.data, '?', start.length)))
		value_fail(
			value,
			"\"%.80s\" will not do; write a path or URL like \"/login?next={target}\", "
			"with {target} at most once and in its query",
			url);
	if (word && reply_descriptions[draft->kind].verdict == VERDICT_ADMITTED)
		value_fail(value,
			   "the request is gone by the time its backend fails; remove {target}");
	if (draft->status && draft->status / 100 != 3)
		value_fail(value,
			   "browsers follow no %u; remove the status, or choose 302, 303 or 307",
			   draft->status);
	draft->redirects = true;
	draft->status = draft->status ? draft->status : DEFAULT_REDIRECT_STATUS;
	add_to_headers(value, draft, SPAN("Location: "));
	add_to_headers(value, draft, start);
	add_to_headers(value, draft, word ? SPAN(BLANK_ESCAPED_TARGET) : SPAN(""));
	add_to_headers(value, draft, span_of(rest));
	add_to_headers(value, draft, SPAN("\r\n"));
}

static void read_headers(const struct value *value, void *draft)
{
	value_each_pair(value, read_header, draft);
}

static const struct key reply_keys[] = {
	{"status", read_status, .offset = offsetof(struct reply_draft, status)},
	{"redirect", .read = read_redirect},
	{"content_type", .read = read_content_type},
	{"headers", .read = read_headers},
	{"body", .read = read_body},
	{"file", .read = read_body_file},
	{0},
};

static void add_route_reply(const struct value *value, struct route_answers *route,
			    enum reply_kind kind, struct policy_reply reply)
{
	struct policy_answers *answers = &policy_of(value)->answers;

	answers->replies[policy_claim(value, &answers->reply_count, POLICY_MAX_ROUTE_REPLIES,
				      "replies of routes", &route->replies)] =
		(struct route_reply){kind, reply};
}

/* Whose replies are being read. */
struct reply_owner {
	struct route_answers *route; /* NULL for the general ones */
};

/* One key can stand for several kinds of reply, as `invalid` does. */
static void read_response(const struct value *value, void *target)
{
	struct reply_owner *owner = target;
	struct policy *policy = policy_of(value);
	struct reply_draft draft = {.guessed_type = JSON_TYPE};

	while (strcmp(reply_descriptions[draft.kind].name, value->key->name) != 0)
		draft.kind++;
	value_read_mapping(value, reply_keys, &draft);
	for (enum reply_kind kind = draft.kind;
	     strcmp(reply_descriptions[kind].name, value->key->name) == 0; kind++) {
		struct policy_reply reply = render(value, kind, &draft);

		if (owner->route) {
			add_route_reply(value, owner->route, kind, reply);
		} else {
			cors_check_general_reply(value, &reply);
			policy->replies[kind] = reply;
		}
	}
}

static void read_responses_of(const struct value *value, struct reply_owner owner)
{
	struct key keys[REPLY_WORDED_COUNT + 1] = {0};
	size_t count = 0;

	for (enum reply_kind kind = 0; kind < REPLY_WORDED_COUNT; kind++)
		if (count == 0 || strcmp(keys[count - 1].name, reply_descriptions[kind].name) != 0)
			keys[count++] =
				(struct key){reply_descriptions[kind].name, .read = read_response};
	value_read_mapping(value, keys, &owner);
}

void read_responses(const struct value *value, void *unused)
{
	(void)unused;
	read_responses_of(value, (struct reply_owner){NULL});
}

void read_route_responses(const struct value *value, void *answers)
{
	read_responses_of(value, (struct reply_owner){answers});
}

static bool is_port_or_nothing(const char *text)
{
	uint64_t port;

	return !*text || (*text == ':' && number_parse(span_of(text + 1), &port) && port > 0 &&
			  port <= UINT16_MAX);
}

/* "{host}" or a name, and then perhaps a port. False for anything else. */
static bool read_authority(const char *text, char *authority, size_t capacity)
{
	bool keeps_host = strncmp(text, "{host}", strlen("{host}")) == 0;
	size_t length = 0;

	if (keeps_host)
		length = strlen("{host}");
	else if (*text == '[' && text[1 + strspn(text + 1, "0123456789abcdefABCDEF:.")] == ']')
		length = strcspn(text, "]") + 1;
	else
		while (isalnum((unsigned char)text[length]) ||
		       (text[length] && strchr("-._", text[length])))
			length++;
	return length > 0 && is_port_or_nothing(text + length) &&
	       (size_t)snprintf(authority, capacity, "%s%s", keeps_host ? BLANK_HOST : "",
				keeps_host ? text + length : text) < capacity;
}

void read_route_redirect(const struct value *value, void *target)
{
	struct policy_answers *answers = &policy_of(value)->answers;
	struct route_answers *route = target;
	const char *text = value_text(value);
	char authority[POLICY_MAX_ORIGIN_BYTES];

	route->redirects = answers->has_redirects = answers->has_any = true;
	if (strcmp(text, "https") == 0)
		return;
	if (strncmp(text, "https://", 8) != 0 ||
	    !read_authority(text + 8, authority, sizeof(authority)))
		value_fail(value,
			   "\"%.80s\" will not do; write https, or a host without a path, like "
			   "\"https://shop.example\" or \"https://{host}:8443\"",
			   text);
	add_route_reply(value, route, REPLY_TO_HTTPS, render_redirect(value, authority));
}

/* A port that is passed through may lead to the shop's own terminator. */
static bool may_serve_https(const struct policy *policy)
{
	for (unsigned i = 0; i < policy->listener_count; i++)
		if (policy->listeners[i].protocol != PROTOCOL_HTTP)
			return true;
	return false;
}

static bool redirects_to_same_host(const struct policy *policy, uint16_t route)
{
	struct span head =
		policy_span(policy, policy_reply_for(policy, route, REPLY_TO_HTTPS)->head);

	return policy->routes[route].answers.redirects &&
	       memmem(head.data, head.length, BLANK_HOST, strlen(BLANK_HOST));
}

void warn_of_dead_end_redirects(const struct value *services)
{
	const struct policy *policy = policy_of(services);

	if (may_serve_https(policy))
		return;
	for (unsigned s = 0; s < policy->service_count; s++) {
		const struct policy_service *service = &policy->services[s];

		if (service->trusted_proxies.count > 0)
			continue;
		for (uint16_t i = service->routes.first;
		     i < service->routes.first + service->routes.count; i++) {
			struct policy_text route = policy->routes[i].name;

			if (redirects_to_same_host(policy, i))
				value_warn(services,
					   "route \"%.*s\" of \"%.*s\" redirects to HTTPS, which "
					   "nothing here serves; add tls, or trusted_proxies if a "
					   "proxy in front ends TLS",
					   (int)route.length, policy_span(policy, route).data,
					   (int)service->name.length,
					   policy_span(policy, service->name).data);
		}
	}
}
