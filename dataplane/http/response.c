/* The head of a backend's reply: RFC 9112, section 4. */
#include "http/fields.h"
#include "http/scan.h"

#define STATUS_DIGITS 3

static enum http_parse read_status(struct span input, size_t *offset, uint16_t *status)
{
	struct span digits = http_slice(input, *offset, http_skip(input, *offset, HTTP_DIGIT));
	uint64_t number;

	*offset += digits.length;
	if (digits.length > STATUS_DIGITS || (digits.length > 0 && digits.data[0] == '0'))
		return HTTP_MALFORMED;
	if (*offset == input.length)
		return HTTP_INCOMPLETE;
	if (digits.length < STATUS_DIGITS || !http_parse_decimal(digits, &number))
		return HTTP_MALFORMED;
	*status = (uint16_t)number;
	return HTTP_COMPLETE;
}

/* Servers that give no reason often leave out the space before it too. */
static enum http_parse read_reason(struct span input, size_t *offset, struct span *reason)
{
	*reason = SPAN("");
	if (input.data[*offset] == ' ') {
		*reason = http_slice(input, *offset + 1, http_skip_text(input, *offset));
		*offset += 1 + reason->length;
	}
	return http_expect(input, offset, CRLF);
}

static enum http_parse read_status_line(struct span input, size_t *offset,
					struct http_response *response)
{
	enum http_parse result = http_skip_leading_lines(input, offset);

	if (result == HTTP_COMPLETE)
		result = http_read_version(input, offset, &response->head.is_http10);
	if (result == HTTP_COMPLETE)
		result = http_expect(input, offset, SPAN(" "));
	if (result == HTTP_COMPLETE)
		result = read_status(input, offset, &response->status);
	if (result == HTTP_COMPLETE)
		result = read_reason(input, offset, &response->reason);
	return result;
}

static enum http_parse read_field_section(struct span input, size_t offset, bool request_was_head,
					  struct http_response *response)
{
	struct http_head *head = &response->head;
	enum http_parse result = http_scan_fields(input, offset, head);
	uint16_t status = response->status;
	struct http_facts facts;

	head->is_response = true;
	if (!http_read_fields(head, &facts))
		return HTTP_MALFORMED;
	if (result != HTTP_COMPLETE)
		return result;

	/* Section 6.3. */
	if (request_was_head || status < 200 || status == 204 || status == 304) {
		head->framing = HTTP_NO_BODY;
	} else if (head->framing == HTTP_NO_BODY && !head->states_length) {
		head->framing = HTTP_UNTIL_CLOSE;
		head->keep_alive = false;
	}
	/* No other protocol is ever offered to a backend. */
	head->upgrade = status == 101 && facts.statements & HTTP_STATES_WEBSOCKET;
	return status == 101 && !head->upgrade ? HTTP_MALFORMED : HTTP_COMPLETE;
}

enum http_parse http_parse_response(struct span input, size_t head_limit, bool request_was_head,
				    struct http_response *response)
{
	size_t limit = http_usable_limit(head_limit);
	size_t offset = 0;

	input.length = MIN(input.length, limit);

	enum http_parse result = read_status_line(input, &offset, response);
	if (result == HTTP_COMPLETE)
		result = read_field_section(input, offset, request_was_head, response);
	return http_within_limit(result, input, limit);
}
