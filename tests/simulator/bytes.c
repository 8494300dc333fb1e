#include "simulator/bytes.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "harness/check.h"

void bytes_reserve(struct bytes *bytes, size_t capacity)
{
	if (bytes->data && capacity <= bytes->capacity)
		return;
	bytes->capacity = MAX(2 * capacity, 256);
	char *data = realloc(bytes->data, bytes->capacity);
	CHECK(data, "out of memory");
	bytes->data = data;
}

void bytes_append(struct bytes *bytes, struct span more)
{
	bytes_reserve(bytes, bytes->length + more.length);
	span_put(bytes->data + bytes->length, more);
	bytes->length += more.length;
}

void bytes_printf(struct bytes *bytes, const char *format, ...)
{
	char line[256];
	va_list arguments;

	va_start(arguments, format);
	size_t length = vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	CHECK(length < sizeof(line), "a line is too long");
	bytes_append(bytes, (struct span){line, length});
}

void bytes_free(struct bytes *bytes)
{
	free(bytes->data);
	*bytes = (struct bytes){0};
}
