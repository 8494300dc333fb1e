/* Writes Prometheus's text format, version 0.0.4. Every name gets the prefix rushgate_. */
#pragma once

#include <event2/buffer.h>

#include "common/span.h"

#define EXPOSITION_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct exposition {
	struct evbuffer *out;
	char family[128]; /* that samples now belong to */
};

struct label {
	const char *name;
	struct span value; /* any bytes */
};

#define LABELS(...) ((const struct label[]){__VA_ARGS__, {0}})

/* Each begins a family. A counter's name gets its _total here. */
void expose_counter(struct exposition *exposition, const char *name, const char *help);
void expose_gauge(struct exposition *exposition, const char *name, const char *help);
void expose_histogram(struct exposition *exposition, const char *name, const char *help);

/* `labels` may be NULL. */
void expose_count(struct exposition *exposition, const struct label *labels, uint64_t count);
void expose_real(struct exposition *exposition, const struct label *labels, double value);
/* One series of a histogram. Each bucket excludes those below it, and the last has no bound. */
void expose_durations(struct exposition *exposition, const struct label *labels,
		      const uint64_t *bounds_ns, const uint64_t *buckets, unsigned bucket_count,
		      uint64_t sum_ns);

static inline double seconds_of(uint64_t nanoseconds)
{
	return (double)nanoseconds / (double)NS_PER_S;
}
