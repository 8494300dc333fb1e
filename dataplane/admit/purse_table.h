/* What purses.c and leases.c share. */
#pragma once

#include "admit/purses.h"
#include "admit/spin_lock.h"
#include "common/settings.h"

#define GROUP_PURSES 15
#define TALLY_PLEAS 8
#define NO_SEAT UINT8_MAX

/* Written under its group's lock. A check reads the atomic fields without it. */
struct purse {
	_Atomic uint32_t tokens;
	_Atomic uint8_t seat;
	bool is_leased;
	_Atomic uint64_t until_ns; /* when its lease or its window ends */
	_Atomic uint64_t
		refill_from_ns; /* a limit's share counts from here, once a lease has ended */
	int64_t spent;          /* see struct purse_report */
	struct purse_name name;
	struct purse_terms terms;
};

struct purse_group {
	_Alignas(CACHE_LINE_BYTES) atomic_bool locked;
	_Atomic uint64_t keys[GROUP_PURSES];
	struct purse purses[GROUP_PURSES];
};

/* Like a counter, it has one writer. The control thread only clears the pleas. */
struct purse_tally {
	_Alignas(CACHE_LINE_BYTES) _Atomic uint32_t refused[FLEET_SEATS];
	/* Keys of purses that run low and have no seat. The busiest overwrite the rest. */
	_Atomic uint64_t pleas[TALLY_PLEAS];
};

/* A purse that each round reports, and that nothing evicts. For the control thread alone. */
struct seat {
	uint64_t key; /* 0: free */
	uint32_t refused;
	bool is_new;
	uint64_t reported_ns; /* 0: no report awaits its lease */
	struct purse_report report;
};

struct purses {
	struct hash_key key;
	struct purse_group *groups;
	uint32_t group_count;
	_Atomic uint32_t boxes;
	_Atomic uint32_t tallies_issued;
	struct purse_tally tallies[SETTINGS_MAX_LCORES];
	struct seat seats[FLEET_SEATS];
};

static inline uint64_t purse_key(const struct purses *purses, struct purse_name name)
{
	return hash_pair(&purses->key, name.rule, name.subject) | 1;
}

static inline struct purse_group *purse_group(const struct purses *purses, uint64_t key)
{
	return &purses->groups[hash_reduce(key, purses->group_count)];
}

static inline struct purse *purse_find(struct purse_group *group, uint64_t key)
{
	for (unsigned i = 0; i < GROUP_PURSES; i++)
		if (group->keys[i] == key)
			return &group->purses[i];
	return NULL;
}

/* Between two tokens of one box's share. */
static inline uint64_t share_interval_ns(const struct purse_terms *terms, uint32_t boxes)
{
	uint64_t longest_ns = UINT64_C(1) << 62;

	return (uint64_t)MIN((unsigned __int128)terms->period_ns * boxes, longest_ns);
}

/* The rest need the group's lock. */

/* Finds or makes the purse, and settles it. NULL if the group is full. */
struct purse *purse_open(const struct purses *purses, uint64_t key, const struct purse_claim *claim,
			 uint64_t now_ns);
/* Ends a lease or a window whose time is up, and adds what the box's share has earned. */
void purse_settle(struct purse *purse, uint32_t boxes, uint64_t now_ns);
