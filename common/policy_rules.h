/*
 * The part of a policy that says who may try and how many get through: openings, requirements,
 * verified users, tokens, lotteries, stock windows and bans. Only policy.h includes it.
 */
#pragma once

#define POLICY_MAX_WINDOWS 2048
#define POLICY_MAX_ZONE_SHIFTS 4096
#define POLICY_MAX_PARAMETERS 1024
#define POLICY_MAX_ROUTE_PARAMETERS 16
#define POLICY_MAX_SECRETS 4 /* in one file */
#define POLICY_MAX_SECRET_BYTES 1024
#define POLICY_MAX_USER_BYTES 255 /* of a verified user */
#define POLICY_MAX_STEP_BYTES 64

#define SECONDS_PER_DAY 86400
/* Unix time in 2242, for an opening without an end. In nanoseconds it still fits 63 bits. */
#define FOR_EVER_S (INT64_C(1) << 33)

/* From this Unix time on, a zone's clocks are `offset_s` ahead of UTC. */
struct zone_shift {
	int64_t from_s;
	int32_t offset_s;
};

/*
 * With `days`, the times are seconds after a local midnight, and the end may lie in the next day.
 * Without, they are Unix times.
 */
struct policy_window {
	int64_t from_s, until_s;
	int32_t offset_s; /* without `days`: of the clock by which `from_s` was written */
	struct policy_text zone;
	struct policy_range shifts; /* the zone's; the first also holds for all earlier times */
	uint8_t days;               /* on which it opens, as bits from Sunday up */
};

/* The first signs, and each verifies. */
struct policy_secrets {
	struct policy_text texts[POLICY_MAX_SECRETS];
	uint8_t count;
};

#define PARAMETER_FORMATS(X) X(text) X(integer) X(digits) X(hex) X(alphanumeric) X(uuid)

enum parameter_format {
#define X(name) PARAMETER_##name,
	PARAMETER_FORMATS(X)
#undef X
	PARAMETER_FORMAT_COUNT
};

struct policy_parameter {
	struct policy_range sources;
	enum parameter_format format;
	uint32_t least_bytes, most_bytes;
	uint32_t least, most; /* for an integer */
};

/* It applies if `step` is not empty, and so does a token_grant. */
struct token_demand {
	struct policy_text step;
	struct policy_range sources;
	bool once;
	bool only_when_busy;
};

struct token_grant {
	struct policy_text step;
	struct policy_text header;    /* the name under which a 2xx reply carries the token */
	struct policy_text condition; /* the name of a header that the reply must have, or empty */
	uint32_t ttl_s;
	bool is_cookie; /* `header` then names the cookie */
};

#define LOTTERY_CERTAIN 1000000

struct policy_lottery {
	bool applies;
	uint32_t chance;    /* out of LOTTERY_CERTAIN */
	uint64_t window_ms; /* 0: one draw an opening */
	struct policy_text secret;
};

#define STOCK_FACTOR_UNIT 1000

struct stock_rule {
	uint32_t factor; /* in STOCK_FACTOR_UNITs; 0: no rule */
	uint64_t window_ms;
};

struct route_rules {
	struct policy_range windows; /* none: always open */
	struct policy_range parameters;
	bool needs_user;
	bool needs_reservation;
	bool has_purchase_limit;
	struct token_demand demand;
	struct token_grant grant;
	struct policy_lottery lottery;
	struct stock_rule stock;
	struct fleet_route fleet;
};

enum user_proof {
	USER_UNVERIFIED,
	USER_SIGNED,
	USER_JWT,
};

struct ban_rule {
	uint32_t refusals; /* 0: nobody is banned */
	uint64_t within_ms;
	uint64_t for_ms;
	bool bans_users;
};

struct service_rules {
	enum user_proof user_proof;
	struct policy_text user_claim;
	struct policy_text audience, issuer; /* that a JWT must name, unless empty */
	struct policy_secrets user_secrets;
	struct ban_rule ban;
};

struct policy_rules {
	struct policy_secrets secrets;
	uint16_t window_count, shift_count, parameter_count;
	struct policy_window windows[POLICY_MAX_WINDOWS];
	struct zone_shift shifts[POLICY_MAX_ZONE_SHIFTS];
	struct policy_parameter parameters[POLICY_MAX_PARAMETERS];
};
