/*
 * What a box needs to end TLS: a terminator for each lcore, and the little that they share. The
 * control thread makes them. Until a policy has a certificate they are empty, and OpenSSL is
 * unused.
 */
#pragma once

#include "common/settings.h"
#include "tls/throttle.h"

struct terminators;
struct terminator;

/* NULL when memory is short. The settings must outlive them. */
struct terminators *terminators_create(const struct settings *settings,
				       const struct hash_key *secret);
/* Once no engine is left. */
void terminators_destroy(struct terminators *all);

/*
 * Prepares the certificates of a policy, before the engines start with it or switch to it.
 * False, with nothing in force changed, if memory is short or OpenSSL refuses one.
 */
bool terminators_load(struct terminators *all, const struct policy *policy);

/* The rest is for an lcore's own thread. */

struct terminator *terminator_of(struct terminators *all, uint8_t lcore);
/* To the policy that was loaded last. */
void terminator_switch_policy(struct terminator *terminator);
struct throttle *terminator_throttle(struct terminator *terminator);
