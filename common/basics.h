/* Small macros that every module uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN and MAX */

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* Compiles a hot function with all that it calls inlined, but for what is OUT_OF_LINE. */
#define ONE_PIECE __attribute__((flatten))
/* For rare or long work that, inlined, would take registers from the common path. */
#define OUT_OF_LINE __attribute__((noinline))

#define CACHE_LINE_BYTES 64

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)
#define NEVER_NS UINT64_MAX
