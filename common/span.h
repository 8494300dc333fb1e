/* A borrowed run of bytes. It is not NUL-terminated and owns nothing. */
#pragma once

#include <string.h>

#include "common/basics.h"

struct span {
	const char *data;
	size_t length;
};

#define SPAN(literal) ((struct span){"" literal, sizeof(literal) - 1})

static inline struct span span_of(const char *string)
{
	return (struct span){string, strlen(string)};
}

static inline struct span span_after(struct span span, size_t skipped)
{
	return (struct span){span.data + skipped, span.length - skipped};
}

static inline bool span_equal(struct span a, struct span b)
{
	return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

static inline char ascii_lower(char c)
{
	return (char)(c >= 'A' && c <= 'Z' ? c | 0x20 : c);
}

/* Not strncasecmp, which would stop at a NUL that a client sent. */
static inline bool span_equal_any_case(struct span a, struct span b)
{
	if (a.length != b.length)
		return false;
	for (size_t i = 0; i < a.length; i++)
		if (ascii_lower(a.data[i]) != ascii_lower(b.data[i]))
			return false;
	return true;
}

/* Copies the span to `out` and returns the position after it. */
static inline char *span_put(char *out, struct span span)
{
	return span.length ? mempcpy(out, span.data, span.length) : out;
}
