/* One-line messages on standard error. Never call these from a packet loop: they can block. */
#pragma once

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

PRINTF_LIKE(2) void log_line(const char *level, const char *format, ...);

#define log_info(...) log_line("", __VA_ARGS__)
#define log_warning(...) log_line("warning: ", __VA_ARGS__)
#define log_error(...) log_line("error: ", __VA_ARGS__)
