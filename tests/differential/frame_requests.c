/*
 * Frames request streams as the proxy does. Reads one stream a line, in hexadecimal, and answers
 * with a line that holds a word for each whole request and then how the stream stopped. A word is
 * the request's end offset, then its method, target, content and forwarded bytes in hexadecimal.
 */
#include <stdio.h>
#include <stdlib.h>

#include "http/body.h"
#include "http/forward.h"
#include "http/syntax.h"

#define HEAD_LIMIT 32768
#define MAX_STREAM_BYTES 65536

struct output {
	char content[MAX_STREAM_BYTES];
	char forwarded[2 * MAX_STREAM_BYTES];
	char *content_end;
	char *forwarded_end;
};

static void add_content(struct output *output, struct span content, bool is_chunked)
{
	char *out = output->forwarded_end;

	output->content_end = span_put(output->content_end, content);
	if (is_chunked && content.length > 0) {
		out += http_write_chunk_line(out, content.length);
		output->forwarded_end = span_put(span_put(out, content), CRLF);
	} else {
		output->forwarded_end = span_put(out, content);
	}
}

static enum http_parse frame_body(struct span *stream, const struct http_head *head,
				  struct output *output)
{
	enum http_body_step step;
	struct http_head trailers;
	struct http_body body;
	struct span content;

	http_body_start(&body, head);
	do {
		step = http_body_read(&body, stream, &content);
		add_content(output, content, head->framing == HTTP_CHUNKED);
	} while (step == HTTP_BODY_MORE && stream->length > 0);
	if (step == HTTP_BODY_END)
		return HTTP_COMPLETE;
	if (step != HTTP_BODY_TRAILERS)
		return step == HTTP_BODY_MORE ? HTTP_INCOMPLETE : HTTP_MALFORMED;

	enum http_parse result = http_parse_trailers(*stream, HEAD_LIMIT, &trailers);
	if (result == HTTP_COMPLETE) {
		*stream = span_after(*stream, trailers.bytes.length);
		output->forwarded_end += http_forward_trailers(output->forwarded_end, &trailers);
	}
	return result;
}

static void print_hexadecimal(const char *data, size_t length)
{
	putchar(',');
	for (size_t i = 0; i < length; i++)
		printf("%02x", (uint8_t)data[i]);
}

static enum http_parse frame_request(struct span *stream, const char *stream_start)
{
	static struct output output;
	struct http_origin origin = {.listener.port = 80};
	struct http_request request;
	enum http_parse result = http_parse_request(*stream, HEAD_LIMIT, &request);

	if (result != HTTP_COMPLETE)
		return result;
	*stream = span_after(*stream, request.head.bytes.length);
	output.content_end = output.content;
	output.forwarded_end =
		output.forwarded + http_forward_request(output.forwarded, &request, &origin);
	result = frame_body(stream, &request.head, &output);
	if (result != HTTP_COMPLETE)
		return result;
	printf("%td", stream->data - stream_start);
	print_hexadecimal(request.method.data, request.method.length);
	print_hexadecimal(request.target.data, request.target.length);
	print_hexadecimal(output.content, output.content_end - output.content);
	print_hexadecimal(output.forwarded, output.forwarded_end - output.forwarded);
	putchar(' ');
	return HTTP_COMPLETE;
}

int main(void)
{
	static char line[2 * MAX_STREAM_BYTES];

	while (fgets(line, sizeof(line), stdin)) {
		struct span stream = {line, strlen(line) / 2};
		enum http_parse result = HTTP_COMPLETE;

		for (size_t i = 0; i < stream.length; i++)
			line[i] = (char)(http_hex_value(line[2 * i]) * 16 +
					 http_hex_value(line[2 * i + 1]));
		while (stream.length > 0 && result == HTTP_COMPLETE)
			result = frame_request(&stream, line);
		puts(result == HTTP_COMPLETE     ? "complete"
		     : result == HTTP_INCOMPLETE ? "incomplete"
						 : "refused");
	}
	return EXIT_SUCCESS;
}
