/* A run of bytes that grows. Zeroed, it is empty. */
#pragma once

#include "common/log.h"
#include "common/span.h"

struct bytes {
	char *data;
	size_t length, capacity;
};

void bytes_reserve(struct bytes *bytes, size_t capacity);
void bytes_append(struct bytes *bytes, struct span more);
PRINTF_LIKE(2) void bytes_printf(struct bytes *bytes, const char *format, ...);
void bytes_free(struct bytes *bytes);

static inline struct span bytes_span(const struct bytes *bytes)
{
	return (struct span){bytes->data ?: "", bytes->length};
}
