/*
 * A fixed table of allowances that run out at a set time, which all lcores share: what is left of a
 * stock window, of a token that is good once, or of a client's refusals before a ban. Looking takes
 * no lock. An entry that has run out may be overwritten, so nothing needs sweeping.
 */
#pragma once

#include "common/basics.h"

/* Zeroed, it has no table yet. */
struct ledger {
	struct ledger_group *groups;
	uint32_t group_count;
};

struct allowance {
	uint64_t until_ns; /* 0: there is none, or it has run out */
	uint32_t left;
};

static inline bool allowance_is_spent(struct allowance allowance)
{
	return allowance.until_ns != 0 && allowance.left == 0;
}

/* Makes the table unless there is one. False when memory is short. */
bool ledger_provide(struct ledger *ledger, uint32_t capacity);
void ledger_release(struct ledger *ledger);

/* Keys must be hashed. It may miss a write in progress, but never shows too little left. */
struct allowance ledger_look(const struct ledger *ledger, uint64_t key, uint64_t now_ns);

/* One key's place, under its lock. Zeroed, it holds nothing. */
struct ledger_hold {
	struct ledger_group *group;
	uint64_t key;
	bool has_room;
	unsigned slot;
	struct allowance allowance;
};

/* Hold one key of a ledger at a time, and briefly. */
struct ledger_hold ledger_lock(const struct ledger *ledger, uint64_t key, uint64_t now_ns);
/* For a hold that has room. */
void ledger_write(const struct ledger_hold *hold, struct allowance allowance);
void ledger_unlock(const struct ledger_hold *hold);
