/* A judge made from a few lines of YAML, asked in plain HTTP, on a clock that the test moves. */
#pragma once

#include "admit/admit.h"
#include "controlplane/config/config.h"
#include "unit/unit.h"

#define TEST_CLIENT "198.18.0.50"
#define SECRET "a secret of the test's own"
#define JSON "Content-Type: application/json\r\n"
#define FORM "Content-Type: application/x-www-form-urlencoded\r\n"

struct address address_of(const char *text);
struct lists *create_lists(uint32_t capacity);
void edit_prefix(struct lists *lists, enum list_id list, enum list_edit edit, const char *text);

/* One thread's view of the sale. */
struct lcore {
	struct admit_workspace *workspace;
	struct counters counters;
	uint64_t now_ns;
};

struct sale {
	/* A test may set these before it opens or reloads the sale. */
	struct span secrets;  /* by default SECRET */
	const char *top_keys; /* by default a Redis with stock */

	struct config *config;
	struct lists *lists;
	struct judge *judge;
	struct lcore lcore;
};

extern struct sale sale;

/* `rules` are the keys of one service besides its name, address and pool, in flow style. */
void open_sale(const char *rules);
void open_sale_with_buckets(const char *rules, uint32_t buckets);
void reload_sale(const char *rules);
/* As another box would run it: with other keys of its own, and at the same time. */
void restart_sale(const char *rules);
int close_sale(void **state);
struct config *compile_sale(const char *rules, struct config_error *error);
/* The path of a file that lasts until the next call. */
const char *file_holding(struct span bytes);

void set_unix_time(int64_t time_s);
void wait_ms(uint64_t duration_ms);

#define SALE_TEST(name) cmocka_unit_test_teardown(name, close_sale)

void sell_out(const char *item);
void set_stock(const char *item, uint32_t units);

struct question {
	const char *line; /* "GET /buy" */
	const char *from;
	const char *host;
	const char *user;    /* sent as the cookie "uid" */
	const char *headers; /* each with its CRLF */
	const char *body;
	bool body_is_late;
	bool only_checks;
};

/* It lasts until this thread's next question. */
const struct admit_request *request_of(struct question question);
struct ruling rule_on(struct lcore *lcore, struct question question);
const char *describe(struct ruling ruling);

/* Expects "ROUTE VERDICT", "ROUTE rate_limited SECONDS" or "ROUTE needs_body". */
#define assert_ruling(expected, ...) \
	assert_string_equal(         \
		describe(rule_on(&sale.lcore, (struct question){.line = __VA_ARGS__})), expected)

/* As describe, without the route. The door's steps and `explain` are asked too, and must agree. */
const char *verdict_on(struct question question);
#define assert_verdict(expected, ...) \
	assert_string_equal(verdict_on((struct question){.line = __VA_ARGS__}), expected)

/* That of the rule's first finding, or "". */
const char *reason_of(const char *rule, struct question question);
#define assert_reason(rule, expected, ...) \
	assert_string_equal(reason_of(rule, (struct question){.line = __VA_ARGS__}), expected)

unsigned count_admitted(unsigned times, struct question question);

/* Asks that many times, and gives the number admitted. */
#define ADMITTED_OF(times, ...) count_admitted(times, (struct question){.line = __VA_ARGS__})

/* As printf, into a buffer that lasts until this thread's next call. */
const char *text_of(const char *format, ...) __attribute__((format(printf, 1, 2)));
