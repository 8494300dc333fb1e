/* The man page, in roff. */
#include <ctype.h>

#include "controlplane/cli/cli.h"
#include "controlplane/config/config.h"

static const char opening[] =
	".TH RUSHGATE 1 \"\" \"Rushgate " RUSHGATE_VERSION "\" \"User Commands\"\n"
	".nh\n"
	".ad l\n"
	".SH NAME\n"
	"rushgate \\- admission gateway for flash sales\n"
	".SH SYNOPSIS\n"
	".B rushgate\n"
	"[\\fB\\-s\\fR \\fISOCKET\\fR] \\fICOMMAND\\fR [\\fIOPTION\\fR]...\n"
	".SH DESCRIPTION\n"
	"Rushgate stands in front of a shop's HTTP servers.\n"
	"It refuses blacklisted clients, requests for sold-out items and requests over a limit\n"
	"from the packet path, with DPDK or XDP, and passes the rest to the servers.\n"
	".PP\n"
	".B rushgate run\n"
	"starts a gateway.\n"
	"Most other commands talk to a running one through its control socket.\n";

static const char closing[] = ".SH EXIT STATUS\n"
			      "0 on success, 1 on failure and 2 on misuse.\n"
			      ".SH FILES\n"
			      ".TP\n"
			      ".I " CONFIG_DEFAULT_SOCKET "\n"
			      "The default control socket, open to its owner and group.\n"
			      ".SH EXAMPLES\n"
			      ".EX\n"
			      "rushgate check \\-c rushgate.yaml\n"
			      "rushgate run \\-c rushgate.yaml\n"
			      "rushgate block 198.18.0.7 \\-\\-for 10m\n"
			      "rushgate soldout 42\n"
			      ".EE\n"
			      ".SH SEE ALSO\n"
			      "The configuration is described in\n"
			      ".I docs/configuration.md\n"
			      "of Rushgate's source.\n";

/* Roff would take a leading dot or quote for a request, and set options with hyphens. */
static void print_escaped(const char *text)
{
	if (*text == '.' || *text == '\'')
		fputs("\\&", stdout);
	for (; *text; text++)
		if (*text == '\\')
			fputs("\\e", stdout);
		else if (*text == '-')
			fputs("\\-", stdout);
		else
			putchar(*text);
}

static void print_entry(const char *term, const char *help)
{
	fputs(".TP\n\\fB", stdout);
	print_escaped(term);
	printf("\\fR\n%c", toupper((unsigned char)help[0]));
	print_escaped(help + 1);
	puts(".");
}

static void print_options(const struct command_option *options)
{
	char text[USAGE_BYTES];

	for (const struct command_option *option = options; option->name; option++)
		print_entry(option_usage(option, text), option->help);
}

static void print_command(const struct command *command)
{
	char text[USAGE_BYTES];

	print_entry(command_usage(command, text), command->help);
	if (command->details) {
		print_escaped(command->details);
		putchar('\n');
	}
	if (!command->options->name)
		return;
	puts(".RS");
	print_options(command->options);
	puts(".RE");
}

int print_manual(const struct invocation *invocation)
{
	(void)invocation;
	printf("%s.SH COMMANDS\n", opening);
	for (const struct command *command = commands; command->name; command++)
		print_command(command);
	puts(".SH OPTIONS\nEvery command takes these.");
	print_options(common_options);
	fputs(closing, stdout);
	return EXIT_SUCCESS;
}
