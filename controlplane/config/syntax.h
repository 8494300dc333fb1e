/* How people write numbers, durations and list entries: in files, in Redis and to the CLI. */
#pragma once

#include "common/address.h"

struct span span_trimmed(struct span text);

/* Decimal digits alone, below 10^18. */
bool number_parse(struct span text, uint64_t *number);

/* "250ms", "1.5s", "10m" or "10min", "2h", "1d"; from a millisecond to a hundred years. */
bool duration_parse(const char *text, uint64_t *duration_ms);

/* An address or CIDR, with any spaces around it. Host bits are cleared. */
bool list_entry_parse(struct span text, struct prefix *prefix);
