/*
 * The table of sessions, and who goes when it is full. Sessions without a whole request are bounded
 * in number and in buffers; the oldest goes first. One with a request in flight is never chosen.
 */
#pragma once

#include "common/settings.h"
#include "proxy/session.h"

TAILQ_HEAD(session_list, session);

struct tally {
	uint32_t sessions;
	uint32_t buffers;
};

/* What one address, or all together, hold. An idle session can always go, so it is in no tally. */
struct holdings {
	struct tally unfinished;
	struct tally in_flight;
};

struct address_record {
	struct holdings holdings;
	uint32_t admissions; /* cap.c */
	uint32_t admissions_period;
};

struct roster {
	struct session *all;
	struct session_list free;
	struct session_list evictable[STANDING_IN_FLIGHT]; /* by standing, the oldest first */
	uint32_t capacity;
	uint32_t count;

	struct holdings total;
	struct tally most_unfinished;

	/* Addresses that share a slot share its record, which only matters under pressure. */
	struct address_record *addresses;
	uint32_t address_slots;
	uint32_t most_per_address;
	struct hash_key address_key;

	const struct network *network;
};

bool roster_init(struct roster *roster, const struct tcp_stack *tcp,
		 const struct table_sizes *tables, const struct hash_key *secret);
void roster_free(struct roster *roster);

uint32_t roster_address_slot(const struct roster *roster, const struct address *address);

static inline bool roster_is_scarce(const struct roster *roster)
{
	return roster->total.in_flight.sessions > roster->capacity - roster->capacity / 4;
}

/* A zeroed session that is not placed yet, or NULL. */
struct session *roster_take(struct roster *roster, uint32_t address_slot);
void roster_give_back(struct roster *roster, struct session *session);

/* A session whose standing changes goes to the back of its new list. */
void roster_place(struct roster *roster, struct session *session, enum session_standing standing);

/* From now on the session counts against this client, whom a trusted proxy has named. */
void roster_charge_to(struct roster *roster, struct session *session, const struct address *client);

/* Each returns a session to evict, or NULL: to make room, or to keep the bounds. */
struct session *roster_oldest(const struct roster *roster);
struct session *roster_surplus(const struct roster *roster);
