/* What a box says to Redis in a round of leasing, and makes of the answer. It does no I/O. */
#pragma once

#include "common/leasing.h"
#include "common/policy.h"

#define LESSEE_NAME_BYTES 160

/* One box, from round to round. Set the first three; the rest starts zeroed. */
struct lessee {
	char name[LESSEE_NAME_BYTES]; /* unlike any other box's, and without spaces */
	const char *key_prefix;
	uint32_t boxes; /* as last known */
	uint32_t pots;
	int64_t asked_ms, answered_ms;
	uint8_t rounds_on_trial; /* that must be quick before it leases again */
	int64_t listed_since_ms; /* without a break */
};

#define ROUND_FIRST_KEY 3
#define ROUND_MAX_WORDS (ROUND_FIRST_KEY + 2 + 5 + 2 * FLEET_SEATS)

struct round_command {
	struct span words[ROUND_MAX_WORDS];
	size_t count;
};

bool policy_has_fleet_rules(const struct policy *policy);

/* At most FLEET_SEATS reports. Release the command afterwards. */
void round_compose(struct lessee *lessee, const struct policy *policy,
		   const struct purse_report *reports, size_t report_count, int64_t now_ms,
		   struct round_command *command);
void round_release(struct round_command *command);

/* Makes the order that applies the script's answer. False if that is unreadable. */
bool round_conclude(struct lessee *lessee, const struct policy *policy, const char *answer,
		    int64_t now_ms, struct lease_order *order);

/* Whether Redis answers, and in time for leases to be of use. */
bool lessee_is_leasing(const struct lessee *lessee, int64_t now_ms);
/* Until the next round. */
int64_t lessee_pause_ms(const struct lessee *lessee);
