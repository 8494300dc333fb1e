/*
 * The shop's Redis keys of one template, one for each item, and the list that they fill. Keys are
 * found by scanning the masters (discovery.h) and from their notices, and each is read on its own,
 * as a set of users (user_sets.c) or as stock (stock.c). Rushgate writes none of them.
 */
#pragma once

#include <jansson.h>
#include <sys/queue.h>

#include "controlplane/lists/list.h"
#include "controlplane/redis/masters.h"

#define CURSOR_BYTES 24
#define FAMILY_POLL_MS 25
#define FAMILY_RECHECK_MS 30000 /* tracking misses a few things, such as SWAPDB */
#define STOCK_FORGOTTEN_AFTER_MS (INT64_C(7) * 86400000)

struct user_set {
	uint32_t *slots; /* of its entries in the list */
	size_t count, capacity;
	int64_t scan; /* the mark of the entries that the latest scan has met */
	size_t found; /* their number */
	size_t swept; /* of `slots` */
	bool is_sweeping;
	bool has_bad_member;
	uint32_t visit; /* on which the cursor was given */
	char cursor[CURSOR_BYTES];
};

struct stock_key {
	bool is_list;
	bool was_seen_elsewhere; /* as a list, by another box */
	int64_t renote_ms;
	int64_t gone_ms; /* since when; 0 while it exists */
};

/* A key is in each or not, and the family counts them. */
enum key_condition {
	KEY_UNREAD,  /* since it was found, or a master was connected to */
	KEY_FAILING, /* its entries may be stale */
	KEY_BAD,     /* it holds something else, or a bad member */
	KEY_LOST,    /* Redis has lost it, and its entries are kept */
	KEY_CONDITION_COUNT
};

struct family_key {
	struct family *family;
	struct span name;
	struct span item; /* within the name */
	uint64_t slot;

	TAILQ_ENTRY(family_key) in_queue;
	struct key_queue *queue; /* or NULL */
	struct event *timer;     /* ends a rest */
	unsigned steps;          /* of the read under way */
	bool is_reading;
	int64_t rests_until_ms; /* not even a notice cuts that short */
	bool is_stale;          /* another read must follow */
	bool is_urgent;         /* a notice has named it */
	uint32_t last_master;   /* the ID of the one that had or named it; 0: see `saved_memo` */
	bool conditions[KEY_CONDITION_COUNT];
	union {
		struct user_set set;
		struct stock_key stock;
	};
	char text[];
};

TAILQ_HEAD(key_queue, family_key);

struct family_kind {
	/* Takes the next step of a read, the first if `steps` is 1. See family_key_ask. */
	void (*step)(struct family_key *key);
	/* Optional: for each entry that was restored from the saved state. */
	void (*adopt)(struct family_key *key, uint32_t slot);
	unsigned most_in_flight;
	const char *expected; /* what a key must be, in words */
};

extern const struct family_kind user_set_kind, stock_kind;

struct stock_lists {
	char *key; /* NULL in a family of sets */
	struct event *timer;
	bool is_unread; /* since the last new connection */
	bool is_asking;
	uint32_t visits; /* of the masters, when the read began */
};

struct family {
	const struct family_kind *kind;
	const struct key_template *template;
	struct list *list;
	struct masters *masters;
	void (*progressed)(void *context); /* once it is first loaded */
	void *context;

	char prefix[KEY_NAME_BYTES];
	bool is_active;
	bool was_ever_loaded;
	bool is_sought;     /* it was active when the latest scan began */
	bool is_discovered; /* since the last new connection */
	/* Of its first read. Polls and retries do not count, or one bad key would hide a stall. */
	int64_t progressed_ms;
	char saved_memo[LIST_MEMO_BYTES];
	uint32_t memo_visits; /* of the masters, when the list's memo was written */
	struct table keys;    /* by name */
	size_t key_count;
	size_t counts[KEY_CONDITION_COUNT];
	struct key_queue urgent, routine;
	unsigned in_flight, turn;
	bool reads_whole_set; /* see user_sets.c */
	struct event *pump_timer;
	struct stock_lists stock_lists;
	char problem[REDIS_PROBLEM_BYTES]; /* of some failing key */
};

/* family.c. The caller has set the fields up to `context`. */
void family_init(struct family *family);
/* Takes over what the saved state has put on the list, or clears it if the family is not wanted. */
void family_adopt(struct family *family, bool is_wanted);
void family_activate(struct family *family);
/* See struct masters. */
void family_refresh(struct family *family, bool is_new_connection);
void family_take_notice(struct family *family, const redisReply *changed);
/* At any time; or it is not active. */
bool family_has_loaded(const struct family *family);
bool family_is_current(const struct family *family);

/* Start `slot` at 0. NULL at the end. */
struct family_key *family_next_key(const struct family *family, uint32_t *slot);
/* Has the key read if it is new. NULL for a name of another family. */
struct family_key *family_obtain_key(struct family *family, struct span name);
void family_check_loaded(struct family *family);

/* For the kinds. A step may ask, and must then or in the handler call one of the four after it. */
void family_key_ask(struct family_key *key, const struct span *words, size_t count,
		    redis_reply_handler *handler);
void family_key_continue(struct family_key *key);
/* `members` tells what a read costs Redis. */
void family_key_finish(struct family_key *key, size_t members);
/* `reply` may be NULL. */
void family_key_fail(struct family_key *key, const redisReply *reply);
/* For one with no entries on the list. It may free the key. */
void family_key_forget(struct family_key *key);

void family_key_mark(struct family_key *key, enum key_condition condition, bool holds);
/*
 * In a handler, with whether the master has the key. Returns whether to believe it: not if the key
 * is missing from a master that began empty, and the one that last had it is gone.
 */
bool family_key_believes(struct family_key *key, bool exists);

/* stock_lists.c. The first is for a key that has just been read as a list. */
void stock_lists_note(struct family_key *key);
void stock_lists_read(struct family *family);

/* family_warnings.c */
void family_add_warnings(const struct family *family, const struct policy *policy,
			 json_t *warnings);
