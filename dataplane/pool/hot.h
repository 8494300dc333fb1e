/*
 * Finds the items that are asked for faster than a rate, in fixed memory and without a lock. Keys
 * are keyed hashes. An item is never found hot early, but for a chance of 2^-16 that two items
 * which share a counter are taken for one.
 */
#pragma once

#include "common/policy.h"

#define HOT_COUNTERS 16384
#define HOT_GROUPS 1024
#define HOT_GROUP_ITEMS 4

/* Zeroed, it is empty. */
struct hot_items {
	unsigned holders;
	_Atomic uint64_t missed;
	_Alignas(CACHE_LINE_BYTES) _Atomic uint64_t counters[HOT_COUNTERS];
	_Atomic uint64_t groups[HOT_GROUPS][HOT_GROUP_ITEMS];
};

void hot_note_request(struct hot_items *hot, const struct policy_hot *rule, uint64_t key,
		      uint64_t now_ns);
bool hot_holds(const struct hot_items *hot, uint64_t key, uint64_t now_ns);
uint64_t hot_count(const struct hot_items *hot, uint64_t now_ns);

/* For qsort and bsearch over hashes. */
int hot_compare_items(const void *first, const void *second);
