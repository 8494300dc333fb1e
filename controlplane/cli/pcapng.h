/* Writes the pcapng format (draft-ietf-opsawg-pcapng), in this machine's byte order. */
#pragma once

#include <stdio.h>

#include "common/observing.h"

/* Each returns the bytes that it wrote, or would write if `out` is NULL. Check ferror. */
size_t pcapng_write_section(FILE *out);
/* Interfaces are numbered from 0, in the order that they are written. */
size_t pcapng_write_interface(FILE *out, struct span name);
size_t pcapng_write_frame(FILE *out, const struct captured_frame *frame, uint64_t unix_ns,
			  const char *bytes);
