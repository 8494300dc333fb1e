/*
 * The places of a pool with a cap, counted exactly over all lcores. The queue is one count here;
 * each lcore keeps its own waiters, and says since when the first has waited.
 */
#pragma once

#include "pool/pools.h"

/* For a newcomer: false unless a place is left over after all who wait. */
bool places_take(const struct pools *pools, uint16_t pool);
/* For a request that was in flight before its pool had a cap. */
void places_take_regardless(const struct pools *pools, uint16_t pool);
void places_give_back(const struct pools *pools, uint16_t pool);
bool places_are_all_taken(const struct pools *pools, uint16_t pool);

/* False if the queue is full. It is `extra` longer for this caller. */
bool places_join_queue(const struct pools *pools, uint16_t pool, uint32_t extra);
void places_leave_queue(const struct pools *pools, uint16_t pool);
/* `since_ns` is 0 when the lcore has no waiter left. */
void places_announce_first(const struct pools *pools, uint16_t pool, uint8_t lcore,
			   uint64_t since_ns);
/* Takes a place for the lcore's first waiter, if one is left after other lcores' older ones. */
bool places_take_turn(const struct pools *pools, uint16_t pool, uint8_t lcore, uint8_t lcore_count);
