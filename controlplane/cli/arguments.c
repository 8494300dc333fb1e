/* Reads the command line against the table of commands. */
#include <assert.h>
#include <getopt.h>
#include <limits.h>

#include "controlplane/cli/cli.h"
#include "controlplane/config/syntax.h"

#define MAX_KNOWN_OPTIONS 64
#define FIRST_LONG_CODE (UCHAR_MAX + 1)

/* Options as getopt_long wants them. */
struct grammar {
	struct option options[MAX_KNOWN_OPTIONS + 1];
	char letters[2 * MAX_KNOWN_OPTIONS + 3];
	unsigned count;
};

static bool grammar_has(const struct grammar *grammar, const char *name)
{
	for (unsigned i = 0; i < grammar->count; i++)
		if (strcmp(grammar->options[i].name, name) == 0)
			return true;
	return false;
}

static void grammar_add(struct grammar *grammar, const struct command_option *options)
{
	for (const struct command_option *option = options; option->name; option++) {
		int code = FIRST_LONG_CODE + (int)grammar->count;

		if (grammar_has(grammar, option->name))
			continue;
		assert(grammar->count < MAX_KNOWN_OPTIONS);
		if (option->letter && !strchr(grammar->letters, option->letter)) {
			sprintf(strchr(grammar->letters, '\0'), "%c%s", option->letter,
				option->value.name ? ":" : "");
			code = (unsigned char)option->letter;
		}
		grammar->options[grammar->count++] = (struct option){
			option->name, option->value.name ? required_argument : no_argument, NULL,
			code};
	}
}

/* The named command's options win a clash. The others' are known so that they can be refused. */
static void grammar_fill(struct grammar *grammar, const char *name)
{
	grammar_add(grammar, common_options);
	for (const struct command *command = commands; name && command->name; command++)
		if (strcmp(command->name, name) == 0)
			grammar_add(grammar, command->options);
	for (const struct command *command = commands; command->name; command++)
		grammar_add(grammar, command->options);
}

static void note_option(struct invocation *invocation, const struct grammar *grammar, int code)
{
	const struct option *option = grammar->options;

	while (option->val != code)
		option++;
	if (invocation->given_count == INVOCATION_MAX_OPTIONS)
		MISUSE("a command takes at most %d options", INVOCATION_MAX_OPTIONS);
	invocation->given[invocation->given_count++] =
		(struct given_option){option->name, option->has_arg ? optarg : ""};
}

/* Without a command's name, stops at the first word that is no option. Leaves `optind` there. */
static void read_options(struct invocation *invocation, const char *name, int argc, char **argv)
{
	struct grammar grammar = {0};
	int code;

	strcpy(grammar.letters, name ? ":" : "+:");
	grammar_fill(&grammar, name);
	invocation->given_count = 0;
	optind = 0;
	while ((code = getopt_long(argc, argv, grammar.letters, grammar.options, NULL)) != -1) {
		if (code == ':')
			MISUSE("%s needs a value; see `rushgate --help`", argv[optind - 1]);
		if (code == '?' && optopt && strncmp(argv[optind - 1], "--", 2) != 0)
			MISUSE("unknown option -%c; see --help, or put -- before an operand that "
			       "starts with a dash",
			       optopt);
		if (code == '?')
			MISUSE("unknown option %s; see `rushgate --help`", argv[optind - 1]);
		note_option(invocation, &grammar, code);
	}
}

static const struct command *find_command(const char *name, bool has_operand)
{
	const struct command *found = NULL;

	for (const struct command *command = commands; command->name; command++)
		if (strcmp(command->name, name) == 0 &&
		    (!found || has_operand == (command->operand.name != NULL)))
			found = command;
	if (!found)
		MISUSE("unknown command \"%s\"; `rushgate --help` lists them", name);
	return found;
}

static const struct command_option *find_option(const struct command_option *options,
						const char *name)
{
	for (const struct command_option *option = options; option->name; option++)
		if (strcmp(option->name, name) == 0)
			return option;
	return NULL;
}

static void check_given(const struct command *command, const struct given_option *given)
{
	const struct command_option *option = find_option(common_options, given->name);

	if (!option)
		option = find_option(command->options, given->name);
	if (!option)
		MISUSE("%s takes no --%s; see `rushgate %s --help`", command->name, given->name,
		       command->name);
	if (option->value.check)
		option->value.check(given->value);
}

static void check_usage(const struct invocation *invocation, int operand_count)
{
	const struct command *command = invocation->command;
	bool complete = operand_count ==
			(command->operand.name != NULL) + (command->second_operand.name != NULL);
	const struct command *with_operand = find_command(command->name, true);
	char usage[USAGE_BYTES], other_usage[USAGE_BYTES];

	for (unsigned i = 0; i < invocation->given_count; i++)
		check_given(command, &invocation->given[i]);
	for (const struct command_option *option = command->options; option->name; option++)
		if (option->required && !invocation_option(invocation, option->name))
			complete = false;
	if (!complete && with_operand != command)
		MISUSE("usage: rushgate %s, or rushgate %s",
		       command_usage(with_operand, other_usage), command_usage(command, usage));
	if (!complete)
		MISUSE("usage: rushgate %s", command_usage(command, usage));
	if (command->operand.check)
		command->operand.check(invocation->operand);
	if (command->second_operand.check)
		command->second_operand.check(invocation->second_operand);
}

static void fill_shared_options(struct invocation *invocation)
{
	const char *duration = invocation_option(invocation, "for");

	invocation->socket_path = invocation_option(invocation, "socket");
	invocation->config_path = invocation_option(invocation, "config");
	invocation->json = invocation_option(invocation, "json") != NULL;
	if (duration)
		duration_parse(duration, &invocation->duration_ms);
}

void invocation_read(struct invocation *invocation, int argc, char **argv)
{
	*invocation = (struct invocation){0};
	read_options(invocation, NULL, argc, argv);
	if (optind >= argc)
		return;
	read_options(invocation, argv[optind], argc, argv);

	int operand_count = argc - optind - 1;
	invocation->command = find_command(argv[optind], operand_count > 0);
	invocation->operand = operand_count ? argv[optind + 1] : "";
	invocation->second_operand = operand_count > 1 ? argv[optind + 2] : "";
	if (invocation_option(invocation, "help") || invocation_option(invocation, "version"))
		return;
	check_usage(invocation, operand_count);
	fill_shared_options(invocation);
}

const char *invocation_next_option(const struct invocation *invocation, const char *name,
				   unsigned *position)
{
	while (*position < invocation->given_count) {
		const struct given_option *given = &invocation->given[(*position)++];

		if (strcmp(given->name, name) == 0)
			return given->value;
	}
	return NULL;
}

const char *invocation_option(const struct invocation *invocation, const char *name)
{
	const char *last = NULL, *value;
	unsigned position = 0;

	while ((value = invocation_next_option(invocation, name, &position)))
		last = value;
	return last;
}
