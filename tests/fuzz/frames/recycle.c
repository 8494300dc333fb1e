/*
 * Every input gets new engines. Under a sanitizer, fresh pages for their tables would be nearly
 * all of an input's cost, so the linker sends the tables here, to be handed out again by size.
 */
#include <sanitizer/asan_interface.h>
#include <string.h>

#include "common/basics.h"
#include "harness/check.h"

static struct table {
	void *memory;
	size_t bytes;
	bool is_free;
} tables[256];

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
void *__real_table_allocate(size_t count, size_t element_bytes);
void *__wrap_table_allocate(size_t count, size_t element_bytes);
void __wrap_table_free(void *memory);

void *__wrap_table_allocate(size_t count, size_t element_bytes)
{
	size_t bytes = count * element_bytes;
	struct table *table = tables;

	while (table->memory && !(table->is_free && table->bytes == bytes))
		CHECK(++table < tables + ARRAY_LENGTH(tables), "tables are not being freed");
	if (!table->memory)
		*table = (struct table){__real_table_allocate(count, element_bytes), bytes, true};
	table->is_free = false;
	ASAN_UNPOISON_MEMORY_REGION(table->memory, bytes);
	return memset(table->memory, 0, bytes);
}

void __wrap_table_free(void *memory)
{
	for (size_t i = 0; i < ARRAY_LENGTH(tables); i++)
		tables[i].is_free |= tables[i].memory == memory;
}
/* NOLINTEND(bugprone-reserved-identifier) */
