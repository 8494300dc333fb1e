/* A replay allocates as it goes, unlike the engine, so it keeps count of what it holds. */
#pragma once

#include <stdlib.h>

/* Ends the program if given NULL. */
__attribute__((returns_nonnull)) void *allocated(void *memory);

/* As realloc and free. They count, so neither takes memory from anywhere else. */
__attribute__((returns_nonnull)) void *reallocate(void *memory, size_t bytes);
void deallocate(void *memory);
__attribute__((returns_nonnull)) void *allocate_zeroed(size_t bytes);
size_t allocated_bytes(void);

/* Zeroed, with room for `extra` bytes after it. */
#define ALLOCATE(type, extra) ((type *)allocate_zeroed(sizeof(type) + (extra)))
