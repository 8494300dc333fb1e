/* What the HTTP tests share. Each result lasts until the next call of the same function. */
#pragma once

#include "http/lookup.h"
#include "unit/unit.h"

#define HEAD_LIMIT 32768
#define JSON_DEPTH 32

#define GET_LINE "GET / HTTP/1.1\r\nHost: shop\r\n"
#define POST_LINE "POST / HTTP/1.1\r\nHost: shop\r\n"

#define ABSENT "(absent)"
#define AMBIGUOUS "(ambiguous)"

/* A table's span, which may hold a NUL. */
#define TEXT(literal)                        \
	{                                    \
		literal, sizeof(literal) - 1 \
	}

#define assert_span(span, expected) assert_string_equal(string_of(span), expected)

const char *string_of(struct span span);
/* In a heap block of just that size, so that ASan sees any read past either end. */
struct span exact_copy(struct span text);
/* `before`, then `count` times `piece`, then `after`. */
const char *repeated(const char *before, const char *piece, size_t count, const char *after);

enum http_parse parse_result(const char *text);
const struct http_request *parsed_request(const char *text);
const struct http_response *parsed_response(const char *text, bool request_was_head);

/* The value, ABSENT or AMBIGUOUS. */
const char *look_up(const char *head, const char *body, enum source_kind kind, const char *name);
const char *look_up_in_body(const char *type, const char *body, enum source_kind kind,
			    const char *name);

struct example {
	const char *given;
	const char *expected;
};

#define assert_examples(function, examples) \
	check_examples(function, examples, ARRAY_LENGTH(examples))
void check_examples(const char *(*function)(const char *), const struct example *examples,
		    size_t count);
