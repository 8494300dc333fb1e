/*
 * What must hold for any bytes at all. Each function returns the property that its input breaks,
 * or NULL. `cut` says where the input is split, or limited; any number will do.
 */
#pragma once

#include "common/span.h"

const char *broken_by_request(struct span input, size_t cut);
const char *broken_by_response(struct span input, size_t cut);

#define REQUIRE(condition)                 \
	do {                               \
		if (!(condition))          \
			return #condition; \
	} while (0)

#define REQUIRE_UNBROKEN(call)               \
	do {                                 \
		const char *broken = (call); \
		if (broken)                  \
			return broken;       \
	} while (0)

static inline void free_block(void *pointer)
{
	__builtin_free(*(void **)pointer);
}

/* Blocks have just the size that a contract promises, so that ASan holds us to it. */
#define FREED_ON_RETURN __attribute__((cleanup(free_block)))
