/*
 * This box's tokens of the rules with `scope: fleet`, in one fixed table that all lcores share. A
 * refusal only reads it. See common/leasing.h, and leases.h for the control thread's side.
 */
#pragma once

#include "common/hash.h"
#include "common/leasing.h"

struct purses;

/* Makes the table unless there is one. False when memory is short. */
bool purses_provide(struct purses **table, uint32_t capacity, const struct hash_key *key);
void purses_destroy(struct purses *purses);

/* Where one thread notes what it lacks, for the next round to see. Each asks for its own once. */
struct purse_tally *purses_issue_tally(struct purses *purses);

/* One token that a request needs. */
struct purse_claim {
	struct purse_name name;
	struct purse_terms terms;
};

/* Nanoseconds until it is worth asking again; 0 if there is a token. `tally` may be NULL. */
uint64_t purses_check(const struct purses *purses, struct purse_tally *tally,
		      const struct purse_claim *claim, uint64_t now_ns);

struct purse_taking {
	uint64_t wait_ns; /* 0: the claim is met */
	bool took_token;
	bool found_no_room;
};

/* Takes a lock, so check first. */
struct purse_taking purses_take(struct purses *purses, struct purse_tally *tally,
				const struct purse_claim *claim, uint64_t now_ns);
/* A token just taken, for a request that something else then refused. */
void purses_give_back(struct purses *purses, const struct purse_claim *claim);

struct purse_view {
	uint32_t boxes;
	uint32_t tokens;
	bool is_leased;
};

/* For `explain`. It changes nothing. */
struct purse_view purses_view(struct purses *purses, const struct purse_claim *claim,
			      uint64_t now_ns);
