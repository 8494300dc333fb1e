/*
 * The memory behind `cache`, shared by all lcores. It knows keys and bytes, and no requests.
 *
 * A page is written by its fetcher alone, and is read-only once settled. It lasts while anyone
 * holds it; of the others, the longest unused gives way. One lock guards the lists, for a few
 * steps at a time and never while bytes are copied.
 */
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>

#include "common/verdict.h"
#include "http/caching.h"

/* Pages are spread over these, so that news of one wakes few who wait for another. */
#define PAGE_LANES 64

enum page_state {
	PAGE_FETCHING,
	PAGE_STORED,
	/* These three are only for those who already hold the page. */
	PAGE_SHARED,
	PAGE_FAILED,
	PAGE_ABANDONED, /* its fetcher was cut off, which says nothing of the backend */
	/* The rest are notes, without bytes. */
	PAGE_VARIES,
	PAGE_PRIVATE,
	PAGE_PRIVATE_FOR_USERS, /* what others would get is not known */
	PAGE_TOO_LARGE,
};

struct page {
	_Atomic enum page_state state;
	atomic_bool has_begun; /* the backend is answering */

	/* For others to read once it is settled. */
	uint64_t key;
	uint64_t settled_at_ns;
	uint32_t head_bytes, bytes;
	enum reply_kind failure;
	bool is_public;
	struct http_vary vary;

	/* pages.c */
	bool is_listed;
	uint32_t holders;
	uint32_t first_block, last_block;
	struct page *next_in_chain;
	TAILQ_ENTRY(page) link;
};

struct pages;

/* NULL when memory is short. */
struct pages *pages_create(uint32_t megabytes);
void pages_destroy(struct pages *pages);

/* Of one page, head and body. */
size_t pages_most_bytes(const struct pages *pages);

struct page_wish {
	uint64_t key;
	uint64_t now_ns, life_ns;
	bool is_for_user; /* one who offers a proof, and gets only public pages */
	bool may_claim;
};

enum page_find {
	PAGE_IS_FOUND,   /* stored or being fetched */
	PAGE_IS_CLAIMED, /* for the caller to fetch, while others wait */
	PAGE_IS_ABSENT,  /* and not claimed */
	PAGE_HAS_VARIANTS,
	PAGE_IS_NOT_SHARED, /* the last reply was not, though the next may be */
	PAGE_HAS_NO_ROOM,
};

/* The first two results hold `*page`. PAGE_HAS_VARIANTS fills `vary`. */
enum page_find pages_seek(struct pages *pages, const struct page_wish *wish, struct page **page,
			  struct http_vary *vary);

/* A held page that nobody waits for or finds until it is settled. NULL without room. */
struct page *pages_take(struct pages *pages);

/* All or nothing. False if the page would be too large, or all other memory is held. */
bool pages_append(struct pages *pages, struct page *page, struct span bytes);

/* Ends a fetch. From now on the page, or a note of what became of it, is found under `key`. */
void pages_settle(struct pages *pages, struct page *page, enum page_state state, uint64_t key,
		  uint64_t now_ns);
void pages_note_variants(struct pages *pages, uint64_t key, const struct http_vary *vary);

void pages_release(struct pages *pages, struct page *page);

/* Zeroed, it is at the start. The reader moves `offset` past what it has used. */
struct page_cursor {
	uint32_t offset;
	uint32_t block, block_offset;
};

/* The bytes at the cursor that lie together: empty only at the end. */
struct span pages_read(const struct pages *pages, const struct page *page,
		       struct page_cursor *cursor);

unsigned pages_lane(const struct pages *pages, const struct page *page);
/* A number that changes whenever a page of the lane has been settled. */
uint32_t pages_news(const struct pages *pages, unsigned lane);
