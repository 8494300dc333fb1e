/* How the harness reports a broken rule, whichever program drives it. */
#pragma once

#include "common/log.h"

/* Called after the message. It must not return; the default aborts. */
extern void (*check_failure_handler)(void);

PRINTF_LIKE(1) _Noreturn void check_fail(const char *format, ...);

#define CHECK(condition, ...) ((condition) ? (void)0 : check_fail(__VA_ARGS__))
