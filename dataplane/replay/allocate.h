/* A replay allocates as it goes, unlike the engine, and ends when memory does. */
#pragma once

#include <stdlib.h>

__attribute__((returns_nonnull)) void *allocated(void *memory);

/* Zeroed, with room for `extra` bytes after it. */
#define ALLOCATE(type, extra) ((type *)allocated(calloc(1, sizeof(type) + (extra))))
