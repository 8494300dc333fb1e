#include "http/reply.h"

#include "http/syntax.h"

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
