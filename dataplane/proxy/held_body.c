#include "proxy/held_body.h"

void held_body_start(struct held_body *held, const struct http_head *head)
{
	*held = (struct held_body){.scanned = (uint32_t)head->bytes.length};
	http_body_start(&held->reader, head);
}

/* Also copies the content, when `out` is given. */
static enum held_state scan(struct held_body *held, struct stream *stream, char *out)
{
	for (;;) {
		struct span piece = stream_peek(stream, held->scanned);
		struct span rest = piece;
		struct span content = {0};
		enum http_body_step step = http_body_read(&held->reader, &rest, &content);

		if (step == HTTP_BODY_MALFORMED)
			return HELD_MALFORMED;
		if (out)
			span_put(out + held->content_bytes, content);
		held->scanned += piece.length - rest.length;
		held->content_bytes += content.length;
		if (step != HTTP_BODY_MORE)
			return HELD_WHOLE;
		if (piece.length == 0)
			return HELD_PARTIAL;
	}
}

enum held_state held_body_scan(struct held_body *held, struct stream *stream)
{
	return scan(held, stream, NULL);
}

struct span held_body_content(const struct held_body *held, const struct http_head *head,
			      struct stream *stream, char *scratch)
{
	struct span piece = stream_peek(stream, (uint32_t)head->bytes.length);
	struct held_body again;

	if (head->framing != HTTP_CHUNKED && piece.length >= held->content_bytes)
		return (struct span){piece.data, held->content_bytes};
	held_body_start(&again, head);
	scan(&again, stream, scratch);
	return (struct span){scratch, again.content_bytes};
}
