#include "controlplane/lists/table.h"

#include "controlplane/system.h"

#define LEAST_BUCKETS 65536

void table_init(struct table *table, size_t usual_key_bytes, uint32_t expected_count)
{
	uint8_t secret[HASH_SECRET_BYTES];

	*table = (struct table){
		.entry_bytes =
			roundup(offsetof(struct entry, key) + MAX(usual_key_bytes, sizeof(char *)),
				sizeof(int64_t)),
		.bucket_count = MAX(expected_count, LEAST_BUCKETS),
	};
	table->buckets = must_have(calloc(table->bucket_count, sizeof(*table->buckets)));
	arc4random_buf(secret, sizeof(secret));
	hash_key_init(&table->hash_key, hash_fastest_kind(), secret);
}

static void free_key(const struct entry *entry)
{
	if (entry->is_key_elsewhere)
		free((void *)entry_key(entry).data);
}

void table_release(struct table *table)
{
	for (uint32_t slot = 0; slot < table->slot_count; slot++)
		free_key(table_at(table, slot));
	free(table->buckets);
	free(table->entries);
}

static uint32_t *bucket_of(const struct table *table, struct span key)
{
	uint64_t hash = hash_bytes(&table->hash_key, 0, key.data, key.length);

	return &table->buckets[hash_reduce(hash, table->bucket_count)];
}

/* The link that leads to the key's entry, or else the 0 that ends the chain. */
static uint32_t *follow(const struct table *table, uint32_t *link, struct span key)
{
	while (*link && !span_equal(entry_key(table_at(table, *link - 1)), key))
		link = &table_at(table, *link - 1)->next;
	return link;
}

struct entry *table_find(const struct table *table, struct span key)
{
	uint32_t found = *follow(table, bucket_of(table, key), key);

	return found ? table_at(table, found - 1) : NULL;
}

void table_prefetch(const struct table *table, const struct span *keys, size_t count)
{
	const uint32_t *buckets[TABLE_PREFETCH_KEYS];

	for (size_t i = 0; i < count; i++) {
		buckets[i] = bucket_of(table, keys[i]);
		__builtin_prefetch(buckets[i]);
	}
	for (size_t i = 0; i < count; i++) {
		if (*buckets[i]) {
			const struct entry *first = table_at(table, *buckets[i] - 1);

			__builtin_prefetch(first);
			__builtin_prefetch((const char *)first + table->entry_bytes - 1);
		}
	}
}

static uint32_t take_slot(struct table *table)
{
	if (table->first_free) {
		uint32_t slot = table->first_free - 1;

		table->first_free = table_at(table, slot)->next;
		return slot;
	}
	if (table->slot_count == table->slot_capacity) {
		table->slot_capacity = MAX(1024, table->slot_capacity * 2);
		table->entries = must_have(
			reallocarray(table->entries, table->slot_capacity, table->entry_bytes));
	}
	return table->slot_count++;
}

struct entry *table_obtain(struct table *table, struct span key)
{
	uint32_t *bucket = bucket_of(table, key);
	uint32_t found = *follow(table, bucket, key);

	if (found)
		return table_at(table, found - 1);

	uint32_t slot = take_slot(table);
	struct entry *entry = table_at(table, slot);
	char *text = entry->key;

	*entry = (struct entry){
		.next = *bucket,
		.key_length = (uint16_t)key.length,
		.is_key_elsewhere = offsetof(struct entry, key) + key.length > table->entry_bytes,
	};
	if (entry->is_key_elsewhere) {
		text = must_have(malloc(key.length));
		memcpy(entry->key, &text, sizeof(text));
	}
	span_put(text, key);
	*bucket = slot + 1;
	return entry;
}

void table_remove(struct table *table, struct entry *entry)
{
	uint32_t *link = follow(table, bucket_of(table, entry_key(entry)), entry_key(entry));
	uint32_t freed = *link;

	*link = entry->next;
	free_key(entry);
	*entry = (struct entry){.next = table->first_free};
	table->first_free = freed;
}
