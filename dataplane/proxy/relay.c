#include "proxy/relay.h"

void relay_start(struct relay *relay, const struct http_head *head, bool writes_chunks)
{
	*relay = (struct relay){
		.status = head->framing == HTTP_NO_BODY ? RELAY_DONE : RELAY_RUNNING,
		.writes_chunks = writes_chunks,
		.ends_at_close = head->framing == HTTP_UNTIL_CLOSE,
	};
	http_body_start(&relay->body, head);
}

void relay_start_tunnel(struct relay *relay)
{
	static const struct http_head endless = {.framing = HTTP_UNTIL_CLOSE};

	relay_start(relay, &endless, false);
}

static bool write_content(const struct relay *relay, struct tcp_stack *tcp, struct tcp_endpoint *to,
			  struct span content)
{
	char line[HTTP_CHUNK_LINE_BYTES];

	if (!to || content.length == 0)
		return true;
	if (!relay->writes_chunks)
		return tcp_write(tcp, to, &content, 1);

	struct span chunk[] = {
		{line, http_write_chunk_line(line, content.length)}, content, SPAN("\r\n")};
	return tcp_write(tcp, to, chunk, ARRAY_LENGTH(chunk));
}

static enum relay_status pass_trailers(struct relay *relay, const struct relay_context *context,
				       struct tcp_endpoint *from, struct tcp_endpoint *to)
{
	struct section_source source = {&from->receive.bytes, context->trailer_limit,
					context->scratch->gathered};
	struct http_head trailers;
	enum http_parse parse = section_read_trailers(&relay->trailers, source, &trailers);

	if (parse == HTTP_INCOMPLETE && !tcp_input_has_ended(from))
		return RELAY_RUNNING;
	if (parse != HTTP_COMPLETE)
		return RELAY_BROKEN;

	if (to && relay->writes_chunks) {
		char *text = context->scratch->rewritten;
		struct span ending = {text, http_forward_trailers(text, &trailers)};

		if (!tcp_write(context->tcp, to, &ending, 1))
			return RELAY_RUNNING;
	}
	tcp_consume(context->tcp, from, (uint32_t)trailers.bytes.length);
	return RELAY_DONE;
}

static enum relay_status await_input(const struct relay *relay, struct tcp_stack *tcp,
				     const struct tcp_endpoint *from, struct tcp_endpoint *to)
{
	if (!tcp_input_has_ended(from))
		return RELAY_RUNNING;
	if (!relay->ends_at_close || !tcp_input_is_whole(from))
		return RELAY_BROKEN;
	if (to && relay->writes_chunks && !tcp_write(tcp, to, &SPAN("0\r\n\r\n"), 1))
		return RELAY_RUNNING;
	return RELAY_DONE;
}

enum relay_status relay_pass_body(struct relay *relay, const struct relay_context *context,
				  struct tcp_endpoint *from, struct tcp_endpoint *to)
{
	for (;;) {
		struct span piece = stream_peek(&from->receive.bytes, 0);

		/* A whole piece may pass the limit, which spares the receiver tiny chunks. */
		if (to && piece.length > 0 && tcp_send_room(context->tcp, to) == 0)
			return RELAY_RUNNING;

		struct http_body ahead = relay->body;
		struct span rest = piece;
		struct span content = {0};
		enum http_body_step step = http_body_read(&ahead, &rest, &content);

		if (step == HTTP_BODY_MALFORMED)
			return RELAY_BROKEN;
		if (!write_content(relay, context->tcp, to, content))
			return RELAY_RUNNING;
		relay->body = ahead;
		tcp_consume(context->tcp, from, (uint32_t)(piece.length - rest.length));

		if (step == HTTP_BODY_END)
			return RELAY_DONE;
		if (step == HTTP_BODY_TRAILERS)
			return pass_trailers(relay, context, from, to);
		if (piece.length == 0)
			return await_input(relay, context->tcp, from, to);
	}
}
