/* Seeded randomness (SplitMix64), so that every run can be repeated. */
#pragma once

#include "common/basics.h"

struct dice {
	uint64_t state;
};

static inline uint64_t dice_roll(struct dice *dice)
{
	uint64_t value = dice->state += UINT64_C(0x9e3779b97f4a7c15);

	value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
	return value ^ (value >> 31);
}

/* Both ends included. */
static inline uint64_t dice_between(struct dice *dice, uint64_t least, uint64_t most)
{
	return least + dice_roll(dice) % (most - least + 1);
}

static inline bool dice_percent(struct dice *dice, unsigned percent)
{
	return dice_roll(dice) % 100 < percent;
}

#define DICE_PICK(dice, array) ((array)[dice_roll(dice) % ARRAY_LENGTH(array)])
