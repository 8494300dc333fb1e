#include "replay/allocate.h"

#include <malloc.h>

#include "common/log.h"

static size_t held_bytes;

void *allocated(void *memory)
{
	if (!memory) {
		log_error("the replay is out of memory; lower --memory or `dataplane.tables`");
		exit(EXIT_FAILURE);
	}
	return memory;
}

static void *counted(void *memory)
{
	held_bytes += malloc_usable_size(allocated(memory));
	return memory;
}

void *allocate_zeroed(size_t bytes)
{
	return counted(calloc(1, bytes));
}

void *reallocate(void *memory, size_t bytes)
{
	held_bytes -= malloc_usable_size(memory);
	return counted(realloc(memory, bytes));
}

void deallocate(void *memory)
{
	held_bytes -= malloc_usable_size(memory);
	free(memory);
}

size_t allocated_bytes(void)
{
	return held_bytes;
}
