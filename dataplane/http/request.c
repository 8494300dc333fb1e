/* The request head: RFC 9112, section 3. Each step refuses as soon as its bytes are wrong. */
#include "http/fields.h"
#include "http/scan.h"

static inline enum http_parse take_method(struct span method, size_t *offset,
					  struct http_request *request)
{
	request->method = method;
	request->is_head = span_equal(method, SPAN("HEAD"));
	request->is_retryable = span_equal(method, SPAN("GET")) || request->is_head ||
				span_equal(method, SPAN("OPTIONS"));
	*offset += method.length + 1;
	return HTTP_COMPLETE;
}

static enum http_parse read_method(struct span input, size_t *offset, struct http_request *request)
{
	struct span rest = span_after(input, *offset);

	if (http_starts_with(rest, SPAN("GET ")))
		return take_method(http_slice(rest, 0, strlen("GET")), offset, request);
	if (http_starts_with(rest, SPAN("POST ")))
		return take_method(http_slice(rest, 0, strlen("POST")), offset, request);

	struct span method = http_slice(rest, 0, http_skip(rest, 0, HTTP_METHOD));
	if (method.length > HTTP_MAX_METHOD_BYTES)
		return HTTP_MALFORMED;
	if (method.length == rest.length)
		return HTTP_INCOMPLETE;
	if (method.length == 0 || rest.data[method.length] != ' ' ||
	    span_equal(method, SPAN("CONNECT")))
		return HTTP_MALFORMED;
	return take_method(method, offset, request);
}

static bool agrees_so_far(struct span text, struct span start)
{
	size_t length = MIN(text.length, start.length);

	return span_equal_any_case(http_slice(text, 0, length), http_slice(start, 0, length));
}

/* Sections 3.2.2 and 3.2.4: moves the authority of an absolute target from `path` to `host`. */
OUT_OF_LINE static bool read_rare_form(struct http_request *request, bool is_whole)
{
	struct span rest = request->path;

	if (span_equal(request->target, SPAN("*")))
		return span_equal(request->method, SPAN("OPTIONS"));

	struct span scheme =
		agrees_so_far(rest, SPAN("https")) ? SPAN("https://") : SPAN("http://");
	if (!agrees_so_far(rest, scheme))
		return false;
	if (!is_whole)
		return true;
	if (rest.length <= scheme.length)
		return false;
	rest = span_after(rest, scheme.length);
	request->host = http_slice(rest, 0, http_authority_length(rest));
	request->path = span_after(rest, request->host.length);
	return request->host.length > 0 &&
	       (request->path.length == 0 || request->path.data[0] == '/');
}

static enum http_parse read_target(struct span input, size_t limit, size_t *offset,
				   struct http_request *request)
{
	size_t start = *offset;
	struct span window = {input.data, MIN(input.length, start + HTTP_MAX_TARGET_BYTES + 1)};
	size_t path_end = http_skip_target(window, start, '?');
	bool path_is_whole = path_end < window.length;
	bool has_query = path_is_whole && input.data[path_end] == '?';
	size_t end = has_query ? http_skip_target(window, path_end + 1, ' ') : path_end;

	if (UNLIKELY(start == input.length))
		return HTTP_INCOMPLETE;
	request->target = http_slice(input, start, end);
	request->path = http_slice(input, start, path_end);
	request->query = http_slice(input, path_end + has_query, end);
	request->host = SPAN("");
	if (UNLIKELY(input.data[start] != '/') && !read_rare_form(request, path_is_whole))
		return HTTP_MALFORMED;
	if (UNLIKELY(end == window.length))
		return end - start > HTTP_MAX_TARGET_BYTES || end >= limit ? HTTP_TARGET_TOO_LONG
									   : HTTP_INCOMPLETE;
	*offset = end + 1;
	return input.data[end] == ' ' ? HTTP_COMPLETE : HTTP_MALFORMED;
}

static enum http_parse read_request_line(struct span input, size_t limit, size_t *offset,
					 struct http_request *request)
{
	enum http_parse result = http_skip_leading_lines(input, offset);

	if (LIKELY(result == HTTP_COMPLETE))
		result = read_method(input, offset, request);
	if (LIKELY(result == HTTP_COMPLETE))
		result = read_target(input, limit, offset, request);
	if (LIKELY(result == HTTP_COMPLETE))
		result = http_read_version(input, offset, &request->head.is_http10);
	if (LIKELY(result == HTTP_COMPLETE))
		result = http_expect(input, offset, CRLF);
	return result;
}

static enum http_parse read_field_section(struct span input, size_t offset,
					  struct http_request *request)
{
	struct http_head *head = &request->head;
	enum http_parse result = http_scan_fields(input, offset, head);
	struct http_facts facts;

	head->is_response = false;
	if (UNLIKELY(!http_read_fields(head, &facts)))
		return HTTP_MALFORMED;
	if (UNLIKELY(result != HTTP_COMPLETE))
		return result;
	if (UNLIKELY(!(facts.statements & HTTP_STATES_HOST) && !head->is_http10))
		return HTTP_MALFORMED;

	bool has_body = head->framing != HTTP_NO_BODY;
	if (LIKELY(request->host.length == 0))
		request->host = facts.host;
	request->content_type = facts.content_type;
	request->has_rival_content_types = facts.statements & HTTP_STATES_RIVAL_TYPES;
	request->expects_continue =
		facts.statements & HTTP_STATES_CONTINUE && has_body && !head->is_http10;
	head->upgrade = head->upgrade && !has_body && span_equal(request->method, SPAN("GET"));
	return HTTP_COMPLETE;
}

enum http_parse http_parse_request(struct span input, size_t head_limit,
				   struct http_request *request)
{
	size_t limit = http_usable_limit(head_limit);
	size_t offset = 0;

	input.length = MIN(input.length, limit);
	request->is_head = false;

	enum http_parse result = read_request_line(input, limit, &offset, request);
	if (LIKELY(result == HTTP_COMPLETE))
		result = read_field_section(input, offset, request);
	return http_within_limit(result, input, limit);
}
