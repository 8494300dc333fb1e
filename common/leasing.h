/*
 * The bodies of the messages behind `scope: fleet`.
 *
 * For each limit or stock window and each of its keys, a box has a purse, which refills at the
 * box's even share. Where a share does not do, the boxes pool theirs in a pot in Redis, and lease
 * from that. A round asks the dataplane for reports, takes them to Redis, and brings back leases.
 * No time of day crosses a box's edge, only durations.
 */
#pragma once

#include "common/basics.h"

#define FLEET_MAX_BOXES 1024
#define FLEET_MAX_POTS 64 /* at a time, in the whole fleet */
/* Room besides, for purses that ask for a pot. */
#define FLEET_SEATS (FLEET_MAX_POTS + 8)
/* A limit's lease lapses this long after its report. A window's lasts to the window's end. */
#define LEASE_MS 500

struct purse_name {
	uint64_t rule;
	uint64_t subject; /* the route, item and opening, as far as the rule tells them apart */
};

/* Of the whole fleet. */
struct purse_terms {
	uint64_t period_ns; /* between two tokens, or of a window */
	uint32_t size;      /* the burst, or a window's quota: 0 while the stock is unknown */
	uint32_t is_window;
};

static inline uint32_t even_share(uint32_t size, uint32_t boxes)
{
	return size == 0 ? 0 : MAX(size / boxes, 1);
}

struct purse_report {
	struct purse_name name;
	double held;             /* a share's next token counts in part */
	uint64_t window_left_ns; /* 0: none is open */
	uint32_t window_size;
	uint32_t spent;   /* since the report behind the last lease, or since the window opened */
	uint32_t refused; /* since the last report */
	bool is_leased;
	bool wants_pot;
};

struct lease {
	struct purse_name name;
	struct purse_terms terms;
	uint64_t window_left_ns;
	uint32_t tokens;     /* in place of those that the last report held */
	uint32_t is_granted; /* otherwise the purse is only to be reported from now on */
};

enum lease_step {
	LEASE_REPORT, /* answered by a struct purse_report for each seat that is taken */
	LEASE_APPLY,  /* answered by nothing; a purse without a lease here loses its seat */
};

struct lease_order {
	uint32_t step;
	uint32_t boxes;
	uint32_t count;
	struct lease leases[FLEET_MAX_POTS];
};
