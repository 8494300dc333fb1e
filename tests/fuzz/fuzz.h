/* What the HTTP fuzz targets share. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "unit/http/properties.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void abort_if(const char *broken)
{
	if (!broken)
		return;
	fprintf(stderr, "broken property: %s\n", broken);
	abort();
}

/* A number that changes with every byte, so that seeds can be plain messages. */
static inline size_t cut_for(struct span input)
{
	size_t cut = 0;

	for (size_t i = 0; i < input.length; i++)
		cut = cut * 31 + (uint8_t)input.data[i];
	return cut;
}

/* The caller frees it. It has no spare byte, so that ASan sees a read past its end. */
static inline char *join(struct span before, struct span middle, struct span after, size_t *length)
{
	*length = before.length + middle.length + after.length;

	char *joined = malloc(MAX(*length, 1));
	span_put(span_put(span_put(joined, before), middle), after);
	return joined;
}
