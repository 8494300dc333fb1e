/* Writes samples as lines of JSON, on average no more than configured. It reads no clock. */
#pragma once

#include <jansson.h>

#include "common/observing.h"

/* Set the first two members, and zero the rest. */
struct verdict_log {
	int descriptor;
	uint32_t lines_per_second;
	double allowance; /* lines that may be written now */
	int64_t allowance_at_ms;
	int error; /* of the last write, or 0 */
	bool is_mid_line;
};

/* `now_ms` is by the samples' clock, and `unix_ms` is the same moment. */
void verdict_log_write(struct verdict_log *log, const struct sample *samples, size_t count,
		       int64_t now_ms, int64_t unix_ms);

/* The fields that a line shares with `explain`. */
json_t *describe_decision(const struct decision *decision);
