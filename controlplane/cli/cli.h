/* The `rushgate` command line. Parsing, help, manual and completion derive from commands.c. */
#pragma once

#include <jansson.h>
#include <stdlib.h>

#include "common/log.h"
#include "controlplane/request.h"

#define EXIT_MISUSE 2
#define MISUSE(...) (log_error(__VA_ARGS__), exit(EXIT_MISUSE))

#define COMMAND_MAX_OPTIONS 10
#define INVOCATION_MAX_OPTIONS 128

/* An operand, or the value of an option. Without a name, there is none. */
struct value {
	const char *name;
	void (*check)(const char *text); /* optional; calls MISUSE on bad text */
	bool is_path;
};

struct command_option {
	const char *name;
	char letter; /* or 0 */
	struct value value;
	const char *help;
	bool required;
	bool repeats;
};

struct invocation;

struct command {
	const char *name;
	struct value operand;
	struct value second_operand;
	const char *help;
	const char *details; /* optional sentences, for its own --help and the manual */
	struct command_option options[COMMAND_MAX_OPTIONS + 1]; /* ends at one without a name */
	int (*run)(const struct invocation *invocation);

	/* For those that ask a running gateway. */
	enum request_kind request;
	void (*print)(json_t *result_or_row);
	const char *rows_name;       /* in JSON, if the answer is rows */
	const char *later_rows_name; /* of those after a null row */
};

struct given_option {
	const char *name;
	const char *value; /* empty for an option that takes none */
};

struct invocation {
	const struct command *command;
	const char *operand;
	const char *second_operand;
	struct given_option given[INVOCATION_MAX_OPTIONS];
	unsigned given_count;

	/* The options that several commands share. */
	const char *socket_path; /* NULL unless given */
	const char *config_path;
	uint64_t duration_ms;
	bool json;
};

/* commands.c. Both end at an entry without a name. */
extern const struct command commands[];
extern const struct command_option common_options[];

/* arguments.c. Exits on misuse. With --help or --version, or no command, checks nothing more. */
void invocation_read(struct invocation *invocation, int argc, char **argv);
/* The last value given to the option of this long name, or NULL. */
const char *invocation_option(const struct invocation *invocation, const char *name);
/* Each value in turn, then NULL. Start `position` at 0. */
const char *invocation_next_option(const struct invocation *invocation, const char *name,
				   unsigned *position);

/* help.c */
#define USAGE_BYTES 256
const char *command_usage(const struct command *command, char text[USAGE_BYTES]);
const char *option_usage(const struct command_option *option, char text[USAGE_BYTES]);
void print_overview(FILE *out);
void print_command_help(const char *name);

/* These return the exit status. */
int print_manual(const struct invocation *invocation);     /* manual.c */
int print_completion(const struct invocation *invocation); /* completion.c */
int check_config(const struct invocation *invocation);     /* run.c */
int run_gateway(const struct invocation *invocation);
int ask_gateway(const struct invocation *invocation); /* client.c */
int ask_gateway_with(const struct invocation *invocation, struct span body);

/* client.c. Asks once. Returns the result, or NULL with a text in `error`; the caller owns either.
 */
json_t *gateway_result(const struct invocation *invocation, enum request_kind kind,
		       struct span body, json_t **error);
/* Takes over `error`, and returns the exit status. */
int print_failure(const struct invocation *invocation, json_t *error);

/* print.c */
#define PRINTABLE_BYTES 2048
/* Lives until the end of the block. */
#define PRINTABLE(value) printable(value, (char[PRINTABLE_BYTES]){0})
const char *printable(const json_t *string, char text[PRINTABLE_BYTES]);
json_int_t number_at(const json_t *object, const char *key);
bool flag_at(const json_t *object, const char *key);

void print_json(const json_t *value);
void print_error(const json_t *text);
void print_status(json_t *status);
void print_fleet(const json_t *fleet); /* print_fleet.c */
void print_stats(json_t *stats);
void print_change(json_t *change);
void print_block(json_t *block);
void print_item(json_t *item);
void print_stock(json_t *stock);

/* users.c */
void check_user(const char *text);
int ask_about_user(const struct invocation *invocation);
