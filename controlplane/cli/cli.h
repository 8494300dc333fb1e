/* The `rushgate` command line. */
#pragma once

#include <jansson.h>

#include "controlplane/request.h"

#define EXIT_MISUSE 2

enum operand {
	OPERAND_NONE,
	OPERAND_ADDRESS,
	OPERAND_ITEM,
};

struct invocation;

struct command {
	const char *name;
	const char *synopsis;
	const char *help;
	enum operand operand;
	const char *options; /* the short names of those it takes, besides -s */
	int (*run)(const struct invocation *invocation);

	/* For those that ask a running gateway. */
	enum request_kind request;
	void (*print)(json_t *result_or_row);
	const char *rows_name; /* in JSON, if the answer is rows */
};

struct invocation {
	const struct command *command;
	const char *operand;
	const char *socket_path; /* NULL unless given */
	const char *config_path;
	uint64_t duration_ms;
	bool json;
};

/* client.c. Returns the exit status. */
int ask_gateway(const struct invocation *invocation);

/* print.c */
void print_json(const json_t *value);
void print_error(const json_t *text);
void print_status(json_t *status);
void print_stats(json_t *stats);
void print_change(json_t *change);
void print_block(json_t *block);
void print_item(json_t *item);
