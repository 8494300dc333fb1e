#include "harness/check.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void (*check_failure_handler)(void) = abort;

void check_fail(const char *format, ...)
{
	va_list arguments;

	fflush(stdout);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
	check_failure_handler();
	abort();
}
