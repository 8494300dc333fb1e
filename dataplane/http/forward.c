#include "http/forward.h"

#include "http/fields.h"

#define WEBSOCKET_FIELDS SPAN("Connection: Upgrade\r\nUpgrade: websocket\r\n")

/* Fields go on as they came, less any white space after a value. Neighbours share one copy. */
struct field_copier {
	char *out;
	const struct http_head *head;
	size_t start, end; /* of the lines that are still to be copied, without the last CRLF */
};

static char *finish_fields(const struct field_copier *copier)
{
	struct span lines = http_slice(copier->head->bytes, copier->start, copier->end);

	return lines.length > 0 ? span_put(span_put(copier->out, lines), CRLF) : copier->out;
}

static void copy_field(struct field_copier *copier, unsigned index)
{
	const struct http_field *field = &copier->head->fields[index];

	if (field->name_offset != copier->end + CRLF.length || copier->end == 0) {
		copier->out = finish_fields(copier);
		copier->start = field->name_offset;
	}
	copier->end = (size_t)field->value_offset + field->value_length;
}

static char *put_framing(char *out, const struct http_head *head, enum http_framing framing)
{
	if (framing == HTTP_CHUNKED)
		return span_put(out, SPAN("Transfer-Encoding: chunked\r\n"));
	if (framing == HTTP_UNTIL_CLOSE || !head->states_length)
		return out;
	out = span_put(out, SPAN("Content-Length: "));
	return span_put(http_put_decimal(out, head->content_length), CRLF);
}

static char *put_request_line(char *out, const struct http_request *request)
{
	const char *target_end = request->target.data + request->target.length;

	out = span_put(span_put(out, request->method), SPAN(" "));
	if (request->path.length == 0)
		out = span_put(out, SPAN("/"));
	out = span_put(out, (struct span){request->path.data, target_end - request->path.data});
	return span_put(out, SPAN(" HTTP/1.1\r\n"));
}

static char *put_host(char *out, struct span host, const struct socket_address *listener)
{
	char text[ADDRESS_TEXT_BYTES];

	if (host.length == 0)
		host = span_of(socket_address_format(listener, text));
	return span_put(span_put(span_put(out, SPAN("Host: ")), host), CRLF);
}

static char *put_octet(char *out, unsigned octet)
{
	*out = (char)('0' + octet / 100);
	out += octet >= 100;
	*out = (char)('0' + octet / 10 % 10);
	out += octet >= 10;
	*out = (char)('0' + octet % 10);
	return out + 1;
}

/* inet_ntop would cost more than the rest of the head together. */
static char *put_address(char *out, const struct address *address)
{
	char text[ADDRESS_TEXT_BYTES];

	if (!address_is_ipv4(address))
		return span_put(out, span_of(address_format(address, text)));
	out = put_octet(out, address->bytes[12]);
	for (unsigned i = 13; i < sizeof(address->bytes); i++)
		out = put_octet(span_put(out, SPAN(".")), address->bytes[i]);
	return out;
}

/* One line, since many backends read only the first or only the last. */
static char *put_forwarded_for(char *out, const struct http_head *head,
			       const struct http_origin *origin)
{
	out = span_put(out, SPAN("X-Forwarded-For: "));
	for (unsigned i = 0; origin->is_trusted && i < head->field_count; i++) {
		struct span value = http_field_value(head, i);

		if (value.length > 0 &&
		    http_is_word(http_field_name(head, i), SPAN("x-forwarded-for")))
			out = span_put(span_put(out, value), SPAN(", "));
	}
	return span_put(put_address(out, &origin->peer), CRLF);
}

/* A name is the shop's own text, and may hold what a field cannot. */
OUT_OF_LINE static char *put_user(char *out, struct span user)
{
	out = span_put(span_put(out, HTTP_USER_FIELD), SPAN(": "));
	for (size_t i = 0; i < user.length; i++) {
		uint8_t byte = (uint8_t)user.data[i];

		if (byte > ' ' && byte < 0x7f && byte != '%')
			*out++ = (char)byte;
		else
			out = http_put_escaped(out, byte);
	}
	return span_put(out, CRLF);
}

static bool passes_to_backend(const struct http_head *head, unsigned index, enum http_role role,
			      const struct http_origin *origin)
{
	struct span name = http_field_name(head, index);

	switch (role) {
	case HTTP_ROLE_ORDINARY:
		if (UNLIKELY(name.length == origin->client_header.length) &&
		    http_names_alike(name, origin->client_header))
			return origin->is_trusted &&
			       span_equal_any_case(name, origin->client_header);
		return !http_field_is_withheld(head, index);
	case HTTP_ROLE_CONTENT:
		return true;
	case HTTP_ROLE_FORWARDED_PROTO:
	case HTTP_ROLE_FORWARDED_OTHER:
		return origin->is_trusted;
	default:
		return false;
	}
}

bool http_body_may_go_unread(const struct http_request *request)
{
	return request->head.framing != HTTP_NO_BODY &&
	       (request->is_retryable || span_equal(request->method, SPAN("DELETE")) ||
		span_equal(request->method, SPAN("TRACE")));
}

size_t http_forward_request(char *out, const struct http_request *request,
			    const struct http_origin *origin)
{
	const struct http_head *head = &request->head;
	char *end = put_host(put_request_line(out, request), request->host, &origin->listener);
	struct field_copier copier = {.out = end, .head = head};
	bool has_proto = false;

	for (unsigned i = 0; i < head->field_count; i++) {
		enum http_role role = http_field_role(http_field_name(head, i));

		if (passes_to_backend(head, i, role, origin)) {
			copy_field(&copier, i);
			has_proto |= role == HTTP_ROLE_FORWARDED_PROTO;
		}
	}
	end = put_forwarded_for(finish_fields(&copier), head, origin);
	if (!has_proto)
		end = span_put(end, origin->is_secure ? SPAN("X-Forwarded-Proto: https\r\n")
						      : SPAN("X-Forwarded-Proto: http\r\n"));
	if (origin->user.length > 0)
		end = put_user(end, origin->user);
	if (head->upgrade)
		end = span_put(end, WEBSOCKET_FIELDS);
	if (UNLIKELY(http_body_may_go_unread(request)))
		end = span_put(end, SPAN("Connection: close\r\n"));
	end = put_framing(end, head, head->framing);
	return (size_t)(span_put(end, CRLF) - out);
}

static char *put_persistence(char *out, const struct http_recipient *recipient)
{
	if (!recipient->keep_alive || recipient->framing == HTTP_UNTIL_CLOSE)
		return span_put(out, SPAN("Connection: close\r\n"));
	return recipient->is_http10 ? span_put(out, SPAN("Connection: keep-alive\r\n")) : out;
}

size_t http_forward_response(char *out, const struct http_response *response,
			     const struct http_recipient *recipient)
{
	const struct http_head *head = &response->head;
	char *end = http_put_decimal(span_put(out, SPAN("HTTP/1.1 ")), response->status);

	end = span_put(span_put(span_put(end, SPAN(" ")), response->reason), CRLF);

	struct field_copier copier = {.out = end, .head = head};
	for (unsigned i = 0; i < head->field_count; i++)
		if (!http_field_is_withheld(head, i) &&
		    http_field_role(http_field_name(head, i)) != HTTP_ROLE_HOP)
			copy_field(&copier, i);
	end = finish_fields(&copier);
	if (head->upgrade)
		end = span_put(end, WEBSOCKET_FIELDS);
	if (response->status >= 200)
		end = put_persistence(put_framing(end, head, recipient->framing), recipient);
	return (size_t)(span_put(end, CRLF) - out);
}

/* RFC 9110, section 6.5.1: nothing that would have to be known before the content. */
static bool may_trail(struct span name)
{
	static const char *const too_late[] = {
		"authorization",    "cache-control", "content-range", "cookie",  "location",
		"max-forwards",     "range",         "set-cookie",    "trailer", "x-real-ip",
		"www-authenticate",
	};

	for (size_t i = 0; i < ARRAY_LENGTH(too_late); i++)
		if (http_names_alike(name, span_of(too_late[i])))
			return false;
	return http_field_role(name) == HTTP_ROLE_ORDINARY;
}

size_t http_forward_trailers(char *out, const struct http_head *trailers)
{
	struct field_copier copier = {.out = span_put(out, SPAN("0\r\n")), .head = trailers};

	for (unsigned i = 0; i < trailers->field_count; i++)
		if (may_trail(http_field_name(trailers, i)))
			copy_field(&copier, i);
	return (size_t)(span_put(finish_fields(&copier), CRLF) - out);
}
