/* Memory for fixed tables. It is taken whole at start, so that a flood finds nothing to grow. */
#pragma once

#include <stddef.h>

/* Zeroed, aligned to a cache line, resident, and on large pages where possible. NULL if short. */
void *table_allocate(size_t count, size_t element_bytes);
void table_free(void *table);
