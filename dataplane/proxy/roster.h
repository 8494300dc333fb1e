/*
 * The table of sessions, and who goes when it is full. Sessions without a whole request are bounded
 * in number and in buffers; the oldest goes first. One with a request in flight is never chosen.
 */
#pragma once

#include "common/settings.h"
#include "proxy/session.h"

TAILQ_HEAD(session_list, session);

struct roster {
	struct session *all;
	struct session_list free;
	struct session_list evictable[STANDING_IN_FLIGHT]; /* by standing, the oldest first */
	uint32_t capacity;
	uint32_t count;

	uint32_t unfinished_count;
	uint32_t most_unfinished;
	uint32_t unfinished_buffers;
	uint32_t most_unfinished_buffers;

	/* Addresses that share a slot share its count, which only matters under pressure. */
	uint32_t *address_counts;
	uint32_t address_slots;
	uint32_t most_per_address;
	struct hash_key address_key;

	const struct network *network;
};

bool roster_init(struct roster *roster, const struct tcp_stack *tcp,
		 const struct table_sizes *tables, const struct hash_key *secret);
void roster_free(struct roster *roster);

uint32_t roster_address_slot(const struct roster *roster, const struct address *address);

static inline bool roster_address_is_at_cap(const struct roster *roster, uint32_t address_slot)
{
	return roster->address_counts[address_slot] >= roster->most_per_address;
}

/* More than half of something is in use. */
bool roster_is_under_pressure(const struct roster *roster);

/* A zeroed session that stands in flight, or NULL. */
struct session *roster_take(struct roster *roster, uint32_t address_slot);
void roster_give_back(struct roster *roster, struct session *session);

/* A session whose standing changes goes to the back of its new list. */
void roster_place(struct roster *roster, struct session *session, enum session_standing standing);

/* Each returns a session to evict, or NULL: to make room, or to keep the bounds. */
struct session *roster_oldest(const struct roster *roster);
struct session *roster_surplus(const struct roster *roster);
