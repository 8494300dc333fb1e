/* What the operator should mend, each with its remedy. Free of pointers; starts zeroed. */
#pragma once

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/basics.h"

#define WARNINGS_MOST 8
#define WARNING_BYTES 256

struct warnings {
	char texts[WARNINGS_MOST][WARNING_BYTES]; /* empty after the last */
};

static inline bool warnings_have(const struct warnings *warnings, const char *text)
{
	for (unsigned i = 0; i < WARNINGS_MOST; i++)
		if (strcmp(warnings->texts[i], text) == 0)
			return true;
	return false;
}

/* Leaves out a repeat, and one that finds no room. */
__attribute__((format(printf, 2, 3))) static inline void warnings_add(struct warnings *warnings,
								      const char *format, ...)
{
	char text[WARNING_BYTES] = "";
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	for (unsigned i = 0; i < WARNINGS_MOST && !warnings_have(warnings, text); i++)
		if (!warnings->texts[i][0])
			memcpy(warnings->texts[i], text, sizeof(text));
}
