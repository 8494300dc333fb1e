/* How both processes name the stock of an item, which may be another in each slot of a schedule. */
#pragma once

#include "common/basics.h"

/*
 * A slot is the local date and time at which an opening starts, a field in each byte. It has only
 * the fields that redis.stock_key spells out, and so is 0 where that has no {slot}.
 */
enum slot_field {
	SLOT_SECOND,
	SLOT_MINUTE,
	SLOT_HOUR,
	SLOT_DAY,
	SLOT_MONTH,
	SLOT_YEAR, /* within its century */
	SLOT_CENTURY,
};

#define SLOT_FIELD(field, value) ((uint64_t)(value) << 8 * (field))

/* Zeroed, no stock is followed. */
struct stock_rules {
	uint64_t slot_mask;
	bool missing_is_sold_out;
};

/* Every field of a time, given as seconds since 1970 on the local clock. */
static inline uint64_t slot_of_local_time(uint64_t local_s)
{
	/* Years are counted from March, so that a leap day comes last, and from the year 0. */
	uint32_t days = (uint32_t)(local_s / 86400) + 719468, second = (uint32_t)(local_s % 86400);
	uint32_t century = (4 * days + 3) / 146097, day_of_century = (4 * days + 3) % 146097 / 4;
	uint32_t day_of_year = (4 * day_of_century + 3) % 1461 / 4;
	uint32_t month = (5 * day_of_year + 2) / 153;
	uint32_t year = 100 * century + (4 * day_of_century + 3) / 1461 + (month >= 10);

	return SLOT_FIELD(SLOT_CENTURY, year / 100) | SLOT_FIELD(SLOT_YEAR, year % 100) |
	       SLOT_FIELD(SLOT_MONTH, (month + 2) % 12 + 1) |
	       SLOT_FIELD(SLOT_DAY, day_of_year - (153 * month + 2) / 5 + 1) |
	       SLOT_FIELD(SLOT_HOUR, second / 3600) | SLOT_FIELD(SLOT_MINUTE, second / 60 % 60) |
	       SLOT_FIELD(SLOT_SECOND, second % 60);
}
