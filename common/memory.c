#include "common/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "common/basics.h"

#define LARGE_PAGE_BYTES ((size_t)2 << 20)

void *table_allocate(size_t count, size_t element_bytes)
{
	size_t bytes;
	void *table;

	if (__builtin_mul_overflow(count, element_bytes, &bytes))
		return NULL;
	bool large = bytes >= LARGE_PAGE_BYTES;
	if (posix_memalign(&table, large ? LARGE_PAGE_BYTES : CACHE_LINE_BYTES, MAX(bytes, 1)) != 0)
		return NULL;
	if (large)
		madvise(table, bytes, MADV_HUGEPAGE);
	return memset(table, 0, bytes);
}

void table_free(void *table)
{
	free(table);
}
