#include "common/log.h"

#include <stdarg.h>
#include <stdio.h>

void log_line(const char *level, const char *format, ...)
{
	char line[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);

	/* Quoted input must not start a line of its own or steer the terminal. */
	for (char *c = line; *c; c++)
		if ((unsigned char)*c < ' ' || *c == 0x7f)
			*c = '?';
	fprintf(stderr, "rushgate: %s%s\n", level, line);
}
