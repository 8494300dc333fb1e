#include "http/lookup.h"

#include "http/fields.h"
#include "http/media.h"
#include "http/search.h"

/* Sees the fields that the backend will: none that ends at this hop, and the target's own host. */
static void search_header(struct http_search *search, const struct http_request *request)
{
	const struct http_head *head = &request->head;

	if (span_equal_any_case(search->name, SPAN("host"))) {
		if (request->host.length > 0)
			http_search_offer(search, request->host);
		return;
	}
	for (unsigned i = 0; i < head->field_count; i++) {
		struct span name = http_field_name(head, i);

		if (!http_names_alike(name, search->name) || http_field_is_withheld(head, i))
			continue;

		enum http_role role = http_field_role(name);
		if (role != HTTP_ROLE_HOP && role != HTTP_ROLE_IMPOSTOR && role != HTTP_ROLE_EXPECT)
			http_search_offer(search, http_field_value(head, i));
	}
}

static bool decodes_to(struct span encoded, struct span name)
{
	size_t offset = 0;

	for (size_t i = 0; i < name.length; i++) {
		if (offset == encoded.length)
			return false;

		int escaped = http_escaped_byte(encoded, offset);
		if ((escaped < 0 ? encoded.data[offset] : (char)escaped) != name.data[i])
			return false;
		offset += escaped < 0 ? 1 : 3;
	}
	return offset == encoded.length;
}

/*
 * True if the cookie has the very name, which ends the search. Only some backends decode names,
 * so a cookie with an encoded one must agree with it.
 */
static bool search_cookie(struct http_search *search, struct span pair)
{
	if (pair.length == 0 || (pair.data[0] != search->name.data[0] && pair.data[0] != '%'))
		return false;

	struct span value = pair, name = http_take_until(&value, '=');
	if (name.length == pair.length)
		return false;
	name = http_trim(name);
	value = http_unquote(http_trim(value));

	bool is_exact = span_equal(name, search->name);
	if (!is_exact && !decodes_to(name, search->name))
		return false;
	if (http_has(value, '%'))
		http_search_offer_encoded(search, value, http_decode_percents);
	else
		http_search_offer(search, value);
	return is_exact;
}

/* A browser parts cookies at every semicolon, whatever quotes a neighbour leaves open. */
static void search_cookies(struct http_search *search, const struct http_head *head)
{
	for (unsigned i = 0; i < head->field_count; i++) {
		if (!http_is_word(http_field_name(head, i), SPAN("cookie")) ||
		    http_field_is_withheld(head, i))
			continue;
		for (struct span line = http_field_value(head, i); line.length > 0;)
			if (search_cookie(search, http_trim(http_take_until(&line, ';'))))
				return;
	}
}

/* OTHER unless the request has a body that this kind of source may have to read. */
static enum http_format body_format(const struct http_request *request, enum source_kind kind)
{
	if (request->head.framing == HTTP_NO_BODY || (kind != SOURCE_FORM && kind != SOURCE_JSON))
		return HTTP_FORMAT_OTHER;

	enum http_format format = http_media_format(request->content_type);
	if (request->has_rival_content_types || format == HTTP_FORMAT_DISPUTED)
		return HTTP_FORMAT_DISPUTED;
	return (format == HTTP_FORMAT_JSON) == (kind == SOURCE_JSON) ? format : HTTP_FORMAT_OTHER;
}

bool http_body_has_source(const struct http_request *request, enum source_kind kind)
{
	return body_format(request, kind) != HTTP_FORMAT_OTHER;
}

static bool has_content_coding(const struct http_head *head)
{
	for (unsigned i = 0; i < head->field_count; i++) {
		struct span value = http_field_value(head, i);

		if (http_is_word(http_field_name(head, i), SPAN("content-encoding")) &&
		    value.length > 0 && !http_is_word(value, SPAN("identity")))
			return true;
	}
	return false;
}

OUT_OF_LINE static void search_body(struct http_search *search,
				    const struct http_lookup_input *input, enum source_kind kind)
{
	const struct http_request *request = input->request;
	enum http_format format = body_format(request, kind);
	struct http_media media;

	if (format == HTTP_FORMAT_OTHER || input->body.length == 0)
		return;
	if (format == HTTP_FORMAT_DISPUTED || has_content_coding(&request->head) ||
	    !http_read_media(request->content_type, &media)) {
		http_search_give_up(search);
		return;
	}
	if (format == HTTP_FORMAT_JSON)
		http_search_json(search, input->body, input->json_depth_limit);
	else if (format == HTTP_FORMAT_MULTIPART)
		http_search_multipart(search, input->body, media.boundary);
	else
		http_search_urlencoded(search, input->body);

	/* The files in a multipart body are in no charset. */
	struct span text = format == HTTP_FORMAT_MULTIPART ? search->value : input->body;
	if (!http_charset_is_readable(media.charset, text, search->value))
		http_search_give_up(search);
}

enum http_lookup http_lookup(const struct http_lookup_input *input, enum source_kind kind,
			     struct span name, struct http_scratch *scratch, struct span *value)
{
	struct http_search search = {name, scratch, HTTP_ABSENT, SPAN("")};

	switch (kind) {
	case SOURCE_QUERY:
		http_search_urlencoded(&search, input->request->query);
		break;
	case SOURCE_COOKIE:
		search_cookies(&search, &input->request->head);
		break;
	case SOURCE_HEADER:
		search_header(&search, input->request);
		break;
	default:
		search_body(&search, input, kind);
		break;
	}
	if (search.result == HTTP_FOUND)
		*value = search.value;
	return search.result;
}

bool http_body_is_untyped(const struct http_request *request, size_t most_bytes)
{
	return request->head.framing == HTTP_LENGTH && request->head.content_length <= most_bytes &&
	       http_media_is_untyped(request->content_type);
}

/* Prose and logs may quote a query, but a form has white space only at its end. */
static bool looks_like_form(struct span body)
{
	while (body.length > 0 && (uint8_t)body.data[body.length - 1] <= ' ')
		body.length--;
	for (size_t i = 0; i < body.length; i++)
		if ((uint8_t)body.data[i] <= ' ')
			return false;
	return true;
}

enum http_lookup http_lookup_by_look(const struct http_lookup_input *input, enum source_kind kind,
				     struct span name, struct http_scratch *scratch,
				     struct span *value)
{
	struct http_search search = {name, scratch, HTTP_ABSENT, SPAN("")};
	bool is_object = http_starts_like_json_object(input->body);

	if (kind == SOURCE_JSON && is_object && http_json_may_hold(input->body, name))
		http_search_json(&search, input->body, input->json_depth_limit);
	else if (kind == SOURCE_FORM && !is_object && looks_like_form(input->body))
		http_search_urlencoded(&search, input->body);
	if (search.result == HTTP_FOUND)
		*value = search.value;
	return search.result;
}
