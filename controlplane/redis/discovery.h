/*
 * Finds the keys of the active families by scanning each master in turn, and never removes one.
 * A scan passes over all of the shop's keys, so one serves every family.
 */
#pragma once

#include "controlplane/redis/family.h"

struct discovery {
	struct masters *masters;
	struct family *families;
	size_t family_count;

	struct event *timer;
	bool is_running;
	bool is_stale;   /* another round must follow */
	bool is_retry;   /* of one that missed a master, with no news since */
	bool has_missed; /* a master */
	uint32_t visits; /* of the masters, when the round began */
	uint16_t master;
	unsigned pages;
	char cursor[CURSOR_BYTES];
	char pattern[KEY_NAME_BYTES];
	char problem[REDIS_PROBLEM_BYTES];
};

/* The caller has set the fields up to `family_count`. */
void discovery_init(struct discovery *discovery);
/* For when keys may have come without a notice, or a family has become active. */
void discovery_refresh(struct discovery *discovery);
