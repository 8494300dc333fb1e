#include "messages.h"

#include <stdio.h>
#include <stdlib.h>

#define ROOM_BYTES (1 << 18)

const char *string_of(struct span span)
{
	static char string[ROOM_BYTES];

	assert_true(span.length < sizeof(string));
	*span_put(string, span) = '\0';
	return string;
}

static struct span copy_to(char **block, struct span text)
{
	free(*block);
	*block = malloc(MAX(text.length, 1));
	assert_non_null(*block);
	span_put(*block, text);
	return (struct span){*block, text.length};
}

struct span exact_copy(struct span text)
{
	static char *block;

	return copy_to(&block, text);
}

const char *repeated(const char *before, const char *piece, size_t count, const char *after)
{
	static char text[ROOM_BYTES];

	assert_true(strlen(before) + count * strlen(piece) + strlen(after) < sizeof(text));

	char *end = stpcpy(text, before);
	while (count-- > 0)
		end = stpcpy(end, piece);
	stpcpy(end, after);
	return text;
}

enum http_parse parse_result(const char *text)
{
	struct http_request request;

	return http_parse_request(exact_copy(span_of(text)), HEAD_LIMIT, &request);
}

const struct http_request *parsed_request(const char *text)
{
	static struct http_request request;
	static char *block;

	memset(&request, 0xff, sizeof(request));
	if (http_parse_request(copy_to(&block, span_of(text)), HEAD_LIMIT, &request) !=
	    HTTP_COMPLETE)
		fail_msg("refused: %s", text);
	return &request;
}

const struct http_response *parsed_response(const char *text, bool request_was_head)
{
	static struct http_response response;
	static char *block;

	memset(&response, 0xff, sizeof(response));
	if (http_parse_response(copy_to(&block, span_of(text)), HEAD_LIMIT, request_was_head,
				&response) != HTTP_COMPLETE)
		fail_msg("refused: %s", text);
	return &response;
}

const char *look_up(const char *head, const char *body, enum source_kind kind, const char *name)
{
	static char room[ROOM_BYTES];
	struct http_scratch scratch = {room, 0, sizeof(room)};
	struct http_lookup_input input = {parsed_request(head), exact_copy(span_of(body)),
					  JSON_DEPTH};
	struct span value;

	switch (http_lookup(&input, kind, span_of(name), &scratch, &value)) {
	case HTTP_FOUND:
		return string_of(value);
	case HTTP_ABSENT:
		return ABSENT;
	default:
		return AMBIGUOUS;
	}
}

const char *look_up_in_body(const char *type, const char *body, enum source_kind kind,
			    const char *name)
{
	char head[512];

	snprintf(head, sizeof(head), POST_LINE "Content-Type: %s\r\nContent-Length: %zu\r\n\r\n",
		 type, strlen(body));
	return look_up(head, body, kind, name);
}

void check_examples(const char *(*function)(const char *), const struct example *examples,
		    size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const char *result = function(examples[i].given);

		if (strcmp(result, examples[i].expected) != 0)
			fail_msg("%s\ngave\n%s\nand not\n%s", examples[i].given, result,
				 examples[i].expected);
	}
}
