/* A judge made from a few lines of YAML, asked in plain HTTP, on a clock that the test moves. */
#pragma once

#include "admit/admit.h"
#include "controlplane/config/config.h"
#include "unit/unit.h"

#define TEST_CLIENT "198.18.0.50"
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
	struct config *config;
	struct lists *lists;
	struct judge *judge;
	struct lcore lcore;
};

extern struct sale sale;

/* `rules` are the keys of one service besides its name, address and pool, in flow style. */
void open_sale(const char *rules);
void open_sale_with_buckets(const char *rules, uint32_t buckets);
int close_sale(void **state);

#define SALE_TEST(name) cmocka_unit_test_teardown(name, close_sale)

void sell_out(const char *item);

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

struct ruling rule_on(struct lcore *lcore, struct question question);
const char *describe(struct ruling ruling);

/* Expects "ROUTE VERDICT", "ROUTE rate_limited SECONDS" or "ROUTE needs_body". */
#define assert_ruling(expected, ...) \
	assert_string_equal(         \
		describe(rule_on(&sale.lcore, (struct question){.line = __VA_ARGS__})), expected)

unsigned count_admitted(unsigned times, struct question question);

/* Asks that many times, and gives the number admitted. */
#define ADMITTED_OF(times, ...) count_admitted(times, (struct question){.line = __VA_ARGS__})

/* As printf, into a buffer that lasts until this thread's next call. */
const char *text_of(const char *format, ...) __attribute__((format(printf, 1, 2)));
