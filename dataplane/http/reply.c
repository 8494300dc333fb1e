#include "http/reply.h"

#include "http/cors.h"
#include "http/fields.h"
#include "http/lookup.h"

size_t http_write_reply_head(char *out, struct span prepared_head, unsigned style,
			     uint32_t retry_after_s)
{
	char *end = out;

	if (style & HTTP_REPLY_AFTER_CONTINUE)
		end = span_put(end, HTTP_CONTINUE);
	end = span_put(end, prepared_head);
	if (retry_after_s > 0) {
		end = span_put(end, SPAN("Retry-After: "));
		end = span_put(http_put_decimal(end, retry_after_s), CRLF);
	}
	if (style & HTTP_REPLY_CLOSE)
		end = span_put(end, SPAN("Connection: close\r\n"));
	else if (style & HTTP_REPLY_KEEP_ALIVE)
		end = span_put(end, SPAN("Connection: keep-alive\r\n"));
	return (size_t)(span_put(end, CRLF) - out);
}

static bool append(struct http_writer *writer, struct span text)
{
	if (text.length > writer->capacity - writer->length)
		return false;
	span_put(writer->bytes + writer->length, text);
	writer->length += text.length;
	return true;
}

/* RFC 3986, section 2.3. */
static bool is_unreserved(char c)
{
	return http_is(c, HTTP_HOST_NAME) || c == '~';
}

static bool is_ascii(char c)
{
	return (uint8_t)c < 0x80;
}

static bool append_escaped(struct http_writer *writer, struct span text, bool (*may_stay)(char))
{
	bool fits = true;
	char escape[3];

	for (size_t i = 0; fits && i < text.length; i++) {
		http_put_escaped(escape, (uint8_t)text.data[i]);
		fits = append(writer, may_stay(text.data[i])
					      ? http_slice(text, i, i + 1)
					      : (struct span){escape, sizeof(escape)});
	}
	return fits;
}

/* With one leading slash: a login page that sent its user on to "//x" would leave the shop. */
static bool append_target(struct http_writer *writer, const struct http_request *request,
			  bool (*may_stay)(char))
{
	struct span rest = SPAN("");

	if (request && !span_equal(request->target, SPAN("*")))
		rest = span_after(request->target,
				  (size_t)(request->path.data - request->target.data));
	while (rest.length > 0 && (rest.data[0] == '/' || rest.data[0] == '\\'))
		rest = span_after(rest, 1);
	return append_escaped(writer, SPAN("/"), may_stay) &&
	       append_escaped(writer, rest, may_stay);
}

static bool allow_headers(struct http_writer *writer, struct span names)
{
	return names.length == 0 || (append(writer, SPAN("Access-Control-Allow-Headers: ")) &&
				     append(writer, names) && append(writer, CRLF));
}

static bool fill_blank(struct http_writer *writer, char letter, const struct http_blanks *blanks)
{
	const struct http_request *request = blanks->request;

	if (letter == BLANK_ORIGIN[1])
		return append(writer, blanks->origin);
	if (letter == BLANK_TARGET[1])
		return append_target(writer, request, is_ascii);
	if (letter == BLANK_ESCAPED_TARGET[1])
		return append_target(writer, request, is_unreserved);
	if (!request)
		return true;
	if (letter == BLANK_HOST[1])
		return append(writer, http_host_name(request->host));
	if (letter == BLANK_ASKED_METHOD[1])
		return append(writer, http_first_value(&request->head, CORS_ASKED_METHOD));
	return allow_headers(writer, http_first_value(&request->head, CORS_ASKED_HEADERS));
}

bool http_fill_blanks(struct http_writer *writer, struct span lines,
		      const struct http_blanks *blanks)
{
	while (append(writer, http_take_until(&lines, BLANK_MARK))) {
		if (lines.length == 0)
			return true;
		if (!fill_blank(writer, lines.data[0], blanks))
			return false;
		lines = span_after(lines, 1);
	}
	return false;
}

static void put_digits(char *out, unsigned count, uint64_t number)
{
	for (; count > 0; number /= 10)
		out[--count] = (char)('0' + number % 10);
}

static unsigned days_in_year(unsigned year)
{
	return 365 + (year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
}

/* Not gmtime_r, which takes a lock and may read a file. */
static void put_time(char stamp[REPLY_STAMP_BYTES], uint64_t unix_s)
{
	unsigned month_days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
	uint64_t day = unix_s / 86400;
	unsigned year = 1970, month = 0;

	while (day >= days_in_year(year))
		day -= days_in_year(year++);
	month_days[1] += days_in_year(year) - 365;
	while (day >= month_days[month])
		day -= month_days[month++];
	put_digits(stamp, 4, year);
	put_digits(stamp + 5, 2, month + 1);
	put_digits(stamp + 8, 2, day + 1);
	put_digits(stamp + 11, 2, unix_s / 3600 % 24);
	put_digits(stamp + 14, 2, unix_s / 60 % 60);
	put_digits(stamp + 17, 2, unix_s % 60);
}

void http_stamp_body(char *copy, size_t offset, size_t length, const struct policy_reply *reply,
		     int64_t unix_s)
{
	char stamp[] = REPLY_STAMP;

	if (reply->stamp_count > 0)
		put_time(stamp, (uint64_t)unix_s);
	for (unsigned i = 0; i < reply->stamp_count; i++) {
		size_t start = MAX(reply->stamps[i], offset);
		size_t end = MIN(reply->stamps[i] + REPLY_STAMP_BYTES, offset + length);

		if (start < end)
			memcpy(copy + start - offset, stamp + start - reply->stamps[i],
			       end - start);
	}
}

enum reply_kind http_reply_for_parse(enum http_parse result)
{
	switch (result) {
	case HTTP_TARGET_TOO_LONG:
		return REPLY_TARGET_TOO_LONG;
	case HTTP_HEAD_TOO_LARGE:
		return REPLY_HEAD_TOO_LARGE;
	default:
		return REPLY_INVALID;
	}
}
