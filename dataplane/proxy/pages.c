#include "proxy/pages.h"

#include "admit/spin_lock.h"
#include "common/memory.h"

#define BLOCK_BYTES 4096
/* So that a page can be fetched anew while slow clients still read its last versions. */
#define LARGEST_PAGES_AT_ONCE 4
/* Notes free no block, and the lock is not to be held for a long run of them. */
#define MOST_EVICTIONS_AT_ONCE 32

TAILQ_HEAD(page_list, page);

struct pages {
	struct page *all;
	struct page **chains;
	char (*blocks)[BLOCK_BYTES];
	uint32_t *next_block;
	uint32_t count; /* of each of those */

	_Alignas(CACHE_LINE_BYTES) atomic_bool locked;
	uint32_t first_free_block, free_block_count;
	struct page_list free;
	struct page_list unheld; /* the longest unused first */

	_Alignas(CACHE_LINE_BYTES) atomic_uint news[PAGE_LANES];
};

struct pages *pages_create(uint32_t megabytes)
{
	struct pages *pages = table_allocate(1, sizeof(*pages));
	size_t bytes_each =
		BLOCK_BYTES + sizeof(struct page) + sizeof(struct page *) + sizeof(uint32_t);

	if (!pages)
		return NULL;
	pages->count = (uint32_t)(((size_t)megabytes << 20) / bytes_each);
	pages->all = table_allocate(pages->count, sizeof(struct page));
	pages->chains = table_allocate(pages->count, sizeof(struct page *));
	pages->blocks = table_allocate(pages->count, BLOCK_BYTES);
	pages->next_block = table_allocate(pages->count, sizeof(uint32_t));
	if (!pages->all || !pages->chains || !pages->blocks || !pages->next_block) {
		pages_destroy(pages);
		return NULL;
	}
	TAILQ_INIT(&pages->free);
	TAILQ_INIT(&pages->unheld);
	for (uint32_t i = 0; i < pages->count; i++) {
		TAILQ_INSERT_TAIL(&pages->free, &pages->all[i], link);
		pages->next_block[i] = i + 1;
	}
	pages->free_block_count = pages->count;
	return pages;
}

void pages_destroy(struct pages *pages)
{
	if (!pages)
		return;
	table_free(pages->all);
	table_free(pages->chains);
	table_free(pages->blocks);
	table_free(pages->next_block);
	table_free(pages);
}

size_t pages_most_bytes(const struct pages *pages)
{
	return MIN((size_t)pages->count / LARGEST_PAGES_AT_ONCE * BLOCK_BYTES, INT32_MAX);
}

/* Where the page of that key is linked, or would be. */
static struct page **place_of(struct pages *pages, uint64_t key)
{
	struct page **place = &pages->chains[hash_reduce(key, pages->count)];

	while (*place && (*place)->key != key)
		place = &(*place)->next_in_chain;
	return place;
}

static void free_blocks(struct pages *pages, struct page *page)
{
	if (page->bytes == 0)
		return;
	pages->next_block[page->last_block] = pages->first_free_block;
	pages->first_free_block = page->first_block;
	pages->free_block_count += howmany(page->bytes, BLOCK_BYTES);
	page->bytes = 0;
}

static void free_page(struct pages *pages, struct page *page)
{
	free_blocks(pages, page);
	TAILQ_INSERT_HEAD(&pages->free, page, link);
}

static void unlist(struct pages *pages, struct page *page)
{
	*place_of(pages, page->key) = page->next_in_chain;
	page->is_listed = false;
	if (page->holders > 0)
		return;
	TAILQ_REMOVE(&pages->unheld, page, link);
	free_page(pages, page);
}

static void list(struct pages *pages, struct page *page)
{
	struct page *former = *place_of(pages, page->key);

	if (former)
		unlist(pages, former);
	page->next_in_chain = NULL;
	page->is_listed = true;
	*place_of(pages, page->key) = page;
}

static void hold(struct pages *pages, struct page *page)
{
	if (page->holders++ == 0)
		TAILQ_REMOVE(&pages->unheld, page, link);
}

static void release(struct pages *pages, struct page *page)
{
	if (--page->holders > 0)
		return;
	if (!page->is_listed) {
		free_page(pages, page);
		return;
	}
	if (page->state != PAGE_STORED)
		free_blocks(pages, page);
	TAILQ_INSERT_TAIL(&pages->unheld, page, link);
}

static struct page *take(struct pages *pages)
{
	if (TAILQ_EMPTY(&pages->free) && !TAILQ_EMPTY(&pages->unheld))
		unlist(pages, TAILQ_FIRST(&pages->unheld));

	struct page *page = TAILQ_FIRST(&pages->free);
	if (page) {
		TAILQ_REMOVE(&pages->free, page, link);
		*page = (struct page){.state = PAGE_FETCHING, .holders = 1};
	}
	return page;
}

static enum page_find meaning_of(const struct page *page, const struct page_wish *wish)
{
	enum page_state state = page->state;

	if (state == PAGE_FETCHING)
		return PAGE_IS_FOUND;
	if (state == PAGE_VARIES)
		return PAGE_HAS_VARIANTS;
	if (wish->now_ns >= page->settled_at_ns + wish->life_ns)
		return PAGE_IS_ABSENT;

	switch (state) {
	case PAGE_STORED:
		return wish->is_for_user && !page->is_public ? PAGE_IS_NOT_SHARED : PAGE_IS_FOUND;
	case PAGE_PRIVATE_FOR_USERS:
		return wish->is_for_user ? PAGE_IS_NOT_SHARED : PAGE_IS_ABSENT;
	case PAGE_TOO_LARGE:
		return PAGE_HAS_NO_ROOM;
	default:
		return PAGE_IS_NOT_SHARED;
	}
}

static enum page_find claim(struct pages *pages, uint64_t key, struct page **page)
{
	*page = take(pages);
	if (!*page)
		return PAGE_HAS_NO_ROOM;
	(*page)->key = key;
	list(pages, *page);
	return PAGE_IS_CLAIMED;
}

enum page_find pages_seek(struct pages *pages, const struct page_wish *wish, struct page **page,
			  struct http_vary *vary)
{
	spin_lock(&pages->locked);

	struct page *listed = *place_of(pages, wish->key);
	enum page_find find = listed ? meaning_of(listed, wish) : PAGE_IS_ABSENT;

	if (find == PAGE_IS_FOUND) {
		hold(pages, listed);
		*page = listed;
	} else if (find == PAGE_HAS_VARIANTS) {
		*vary = listed->vary;
		hold(pages, listed); /* for a moment, so that it counts as used */
		release(pages, listed);
	} else if (find == PAGE_IS_ABSENT && wish->may_claim) {
		find = claim(pages, wish->key, page);
	}
	spin_unlock(&pages->locked);
	return find;
}

struct page *pages_take(struct pages *pages)
{
	spin_lock(&pages->locked);

	struct page *page = take(pages);
	spin_unlock(&pages->locked);
	return page;
}

/* Returns with the lock held, and false if there cannot be so many free blocks. */
static bool lock_with_free_blocks(struct pages *pages, uint32_t count)
{
	spin_lock(&pages->locked);
	for (unsigned evicted = 1; pages->free_block_count < count; evicted++) {
		if (TAILQ_EMPTY(&pages->unheld))
			return false;
		unlist(pages, TAILQ_FIRST(&pages->unheld));
		if (evicted % MOST_EVICTIONS_AT_ONCE == 0) {
			spin_unlock(&pages->locked);
			spin_lock(&pages->locked);
		}
	}
	return true;
}

static bool extend(struct pages *pages, struct page *page, uint32_t count)
{
	bool has_room = lock_with_free_blocks(pages, count);

	for (uint32_t i = 0; has_room && i < count; i++) {
		uint32_t block = pages->first_free_block;

		pages->first_free_block = pages->next_block[block];
		pages->free_block_count--;
		if (page->bytes == 0 && i == 0)
			page->first_block = block;
		else
			pages->next_block[page->last_block] = block;
		page->last_block = block;
	}
	spin_unlock(&pages->locked);
	return has_room;
}

bool pages_append(struct pages *pages, struct page *page, struct span bytes)
{
	uint32_t block = page->last_block;

	if (bytes.length > pages_most_bytes(pages) - page->bytes)
		return false;

	size_t lacking = howmany(page->bytes + bytes.length, BLOCK_BYTES) -
			 howmany(page->bytes, BLOCK_BYTES);
	if (lacking > 0 && !extend(pages, page, (uint32_t)lacking))
		return false;
	while (bytes.length > 0) {
		uint32_t used = page->bytes % BLOCK_BYTES;
		size_t length = MIN(bytes.length, BLOCK_BYTES - used);

		if (used == 0)
			block = page->bytes == 0 ? page->first_block : pages->next_block[block];
		memcpy(pages->blocks[block] + used, bytes.data, length);
		page->bytes += length;
		bytes = span_after(bytes, length);
	}
	return true;
}

void pages_settle(struct pages *pages, struct page *page, enum page_state state, uint64_t key,
		  uint64_t now_ns)
{
	spin_lock(&pages->locked);
	if (page->is_listed)
		unlist(pages, page);
	page->key = key;
	page->settled_at_ns = now_ns;
	if (state != PAGE_SHARED && state != PAGE_FAILED && state != PAGE_ABANDONED)
		list(pages, page);
	page->state = state;
	spin_unlock(&pages->locked);
	pages->news[pages_lane(pages, page)]++;
}

void pages_note_variants(struct pages *pages, uint64_t key, const struct http_vary *vary)
{
	spin_lock(&pages->locked);

	struct page *note = take(pages);
	if (note) {
		note->state = PAGE_VARIES;
		note->key = key;
		note->vary = *vary;
		list(pages, note);
		release(pages, note);
	}
	spin_unlock(&pages->locked);
}

void pages_release(struct pages *pages, struct page *page)
{
	spin_lock(&pages->locked);
	release(pages, page);
	spin_unlock(&pages->locked);
}

struct span pages_read(const struct pages *pages, const struct page *page,
		       struct page_cursor *cursor)
{
	if (cursor->offset == page->bytes)
		return SPAN("");
	if (cursor->block_offset == 0)
		cursor->block = page->first_block;
	for (; cursor->offset - cursor->block_offset >= BLOCK_BYTES;
	     cursor->block_offset += BLOCK_BYTES)
		cursor->block = pages->next_block[cursor->block];

	uint32_t used = cursor->offset - cursor->block_offset;
	return (struct span){pages->blocks[cursor->block] + used,
			     MIN(BLOCK_BYTES - used, page->bytes - cursor->offset)};
}

unsigned pages_lane(const struct pages *pages, const struct page *page)
{
	return (unsigned)(page - pages->all) % PAGE_LANES;
}

uint32_t pages_news(const struct pages *pages, unsigned lane)
{
	return pages->news[lane];
}
