/* What --help prints. */
#include <stdarg.h>

#include "controlplane/cli/cli.h"

#define SCREEN_COLUMNS 80
#define HELP_COLUMN 28
#define USAGE_INDENT 15

PRINTF_LIKE(2) static void append(char text[USAGE_BYTES], const char *format, ...)
{
	size_t length = strlen(text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text + length, USAGE_BYTES - length, format, arguments);
	va_end(arguments);
}

static void append_option(char text[USAGE_BYTES], const struct command_option *option)
{
	append(text, option->required ? " " : " [");
	if (option->letter)
		append(text, "-%c", option->letter);
	else
		append(text, "--%s", option->name);
	if (option->value.name)
		append(text, " %s", option->value.name);
	append(text, "%s%s", option->required ? "" : "]", option->repeats ? "..." : "");
}

static const char *write_usage(const struct command *command, bool whole, char text[USAGE_BYTES])
{
	snprintf(text, USAGE_BYTES, "%s", command->name);
	if (command->operand.name)
		append(text, " %s", command->operand.name);
	if (command->second_operand.name)
		append(text, " %s", command->second_operand.name);
	for (const struct command_option *option = command->options; option->name; option++)
		if (whole || option->required)
			append_option(text, option);
	return text;
}

const char *command_usage(const struct command *command, char text[USAGE_BYTES])
{
	return write_usage(command, true, text);
}

const char *option_usage(const struct command_option *option, char text[USAGE_BYTES])
{
	text[0] = '\0';
	if (option->letter)
		append(text, "-%c, ", option->letter);
	append(text, "--%s", option->name);
	if (option->value.name)
		append(text, " %s", option->value.name);
	return text;
}

/* The cursor stands at `indent`, where later lines start too. */
static void print_wrapped(FILE *out, const char *text, int indent)
{
	for (int column = indent; *text; text += strspn(text, " ")) {
		int length = (int)strcspn(text, " ");

		if (column > indent && column + 1 + length > SCREEN_COLUMNS)
			column = fprintf(out, "\n%*s", indent, "") - 1;
		column += fprintf(out, "%s%.*s", column > indent ? " " : "", length, text);
		text += length;
	}
	fputc('\n', out);
}

/* Breaks lines only between options. */
static void print_usage(const struct command *command)
{
	char text[USAGE_BYTES];
	int column = printf("usage: rushgate ");

	for (const char *part = command_usage(command, text); *part;) {
		const char *next = strstr(part + 1, " [") ?: strchr(part, '\0');
		int length = (int)(next - part);

		if (column + length > SCREEN_COLUMNS)
			column = printf("\n%*s", USAGE_INDENT, "") - 1;
		column += printf("%.*s", length, part);
		part = next;
	}
	putchar('\n');
}

static void print_entry(FILE *out, const char *term, const char *help)
{
	int column = fprintf(out, "  %s", term);

	if (column + 2 > HELP_COLUMN)
		fprintf(out, "\n%*s", HELP_COLUMN, "");
	else
		fprintf(out, "%*s", HELP_COLUMN - column, "");
	print_wrapped(out, help, HELP_COLUMN);
}

static void print_options(FILE *out, const struct command_option *options)
{
	char text[USAGE_BYTES];

	for (const struct command_option *option = options; option->name; option++)
		print_entry(out, option_usage(option, text), option->help);
}

void print_overview(FILE *out)
{
	char text[USAGE_BYTES];

	fputs("usage: rushgate [-s SOCKET] COMMAND\n\n", out);
	for (const struct command *command = commands; command->name; command++)
		print_entry(out, write_usage(command, false, text), command->help);
	fputc('\n', out);
	print_options(out, common_options);
	fputs("\n`rushgate COMMAND --help` shows a command's own options.\n", out);
}

void print_command_help(const char *name)
{
	for (const struct command *command = commands; command->name; command++) {
		if (strcmp(command->name, name) != 0)
			continue;
		print_usage(command);
		fputs("  ", stdout);
		print_wrapped(stdout, command->help, 2);
		if (command->details) {
			fputs("\n  ", stdout);
			print_wrapped(stdout, command->details, 2);
		}
		if (command->options->name)
			putchar('\n');
		print_options(stdout, command->options);
		putchar('\n');
	}
	print_options(stdout, common_options);
}
