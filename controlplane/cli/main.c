#include <getopt.h>
#include <stdlib.h>

#include "controlplane/cli/cli.h"
#include "controlplane/config/syntax.h"
#include "controlplane/supervisor.h"
#include "controlplane/text.h"

#define MISUSE(...) (log_error(__VA_ARGS__), exit(EXIT_MISUSE))

static struct config *load_config(const struct invocation *invocation)
{
	struct config_error error;
	struct config *config = config_load(invocation->config_path, &error);
	json_t *warnings = json_array(), *problem = NULL;
	char text[CONFIG_MESSAGE_BYTES];

	for (unsigned i = 0; config && i < config->warning_count; i++) {
		log_warning("%s", text_printable(span_of(config->warnings[i]), text, sizeof(text)));
		json_array_append_new(warnings, text_json(span_of(config->warnings[i])));
	}
	if (!config) {
		problem = text_json(span_of(error.message));
		print_error(problem);
	}

	json_t *report = json_pack("{sb so* so}", "valid", config != NULL, "error", problem,
				   "warnings", warnings);
	if (invocation->json)
		print_json(report);
	json_decref(report);
	return config;
}

static int check(const struct invocation *invocation)
{
	struct config *config = load_config(invocation);

	if (!config)
		return EXIT_FAILURE;
	if (!invocation->json)
		printf("%s is valid\n", invocation->config_path);
	config_free(config);
	return EXIT_SUCCESS;
}

static int run(const struct invocation *invocation)
{
	struct config *config = load_config(invocation);

	if (!config)
		return EXIT_FAILURE;

	int status = supervisor_run(config, invocation->socket_path ? invocation->socket_path
								    : config->socket_path);
	config_free(config);
	return status;
}

/* Two rows share a name when the operand is optional. */
static const struct command commands[] = {
	{"run", "-c FILE", "serve in the foreground until SIGTERM", OPERAND_NONE, "c", .run = run},
	{"check", "-c FILE", "validate a configuration", OPERAND_NONE, "cj", .run = check},
	{"status", "", "show the gateway's health; exits 0 once it serves", OPERAND_NONE, "j",
	 ask_gateway, REQUEST_STATUS, .print = print_status},
	{"stats", "", "show requests by route and verdict, and drops by reason", OPERAND_NONE, "j",
	 ask_gateway, REQUEST_STATS, .print = print_stats},
	{"block", "ADDR|CIDR [--for 10m]", "blacklist it, for good or for a time", OPERAND_ADDRESS,
	 "fj", ask_gateway, REQUEST_BLOCK, .print = print_change},
	{"unblock", "ADDR|CIDR", "undo a block or a ban", OPERAND_ADDRESS, "j", ask_gateway,
	 REQUEST_UNBLOCK, .print = print_change},
	{"blocked", "", "list the blacklist", OPERAND_NONE, "j", ask_gateway, REQUEST_LIST_BLOCKED,
	 print_block, "blocked"},
	{"soldout", "", "list the sold-out items", OPERAND_NONE, "j", ask_gateway,
	 REQUEST_LIST_SOLD_OUT, print_item, "sold_out"},
	{"soldout", "ITEM", "mark an item as sold out", OPERAND_ITEM, "j", ask_gateway,
	 REQUEST_SELL_OUT, .print = print_change},
	{"restock", "ITEM", "put an item on sale again", OPERAND_ITEM, "j", ask_gateway,
	 REQUEST_RESTOCK, .print = print_change},
};

static const struct option options[] = {
	{"socket", required_argument, NULL, 's'},
	{"config", required_argument, NULL, 'c'},
	{"for", required_argument, NULL, 'f'},
	{"json", no_argument, NULL, 'j'},
	{"help", no_argument, NULL, 'h'},
	{"version", no_argument, NULL, 'V'},
	{0},
};

/* For one command, or for all when `name` is NULL. */
static void print_help(FILE *out, const char *name)
{
	fputs("usage: rushgate [-s SOCKET] COMMAND\n\n", out);
	for (const struct command *c = commands; c < commands + ARRAY_LENGTH(commands); c++)
		if (!name || strcmp(c->name, name) == 0)
			fprintf(out, "  %s %-*s %s\n", c->name, 28 - (int)strlen(c->name),
				c->synopsis, c->help);
	fputs("\n  -s, --socket SOCKET           default: " CONFIG_DEFAULT_SOCKET "\n"
	      "  --json                        answer in JSON\n"
	      "  -h, --help, --version\n",
	      out);
}

static const struct command *find_command(const char *name, bool has_operand)
{
	const struct command *found = NULL;

	for (const struct command *c = commands; c < commands + ARRAY_LENGTH(commands); c++)
		if (strcmp(c->name, name) == 0 &&
		    (!found || has_operand == (c->operand != OPERAND_NONE)))
			found = c;
	if (!found)
		MISUSE("unknown command \"%s\"; `rushgate --help` lists them", name);
	return found;
}

/* `given` gets a mark at the short name of each option. */
static void read_options(int argc, char **argv, struct invocation *invocation, bool given[128])
{
	int option;

	while ((option = getopt_long(argc, argv, ":s:c:h", options, NULL)) != -1) {
		if (option == ':')
			MISUSE("%s needs a value; see `rushgate --help`", argv[optind - 1]);
		if (option == '?' && optopt && strncmp(argv[optind - 1], "--", 2) != 0)
			MISUSE("unknown option -%c; put -- before an item that starts with a dash",
			       optopt);
		if (option == '?')
			MISUSE("unknown option %s; see `rushgate --help`", argv[optind - 1]);
		if (option == 'f' && !duration_parse(optarg, &invocation->duration_ms))
			MISUSE("\"%s\" is not a duration; write it like 30s, 10m, 2h or 1d",
			       optarg);
		if (option == 's')
			invocation->socket_path = optarg;
		if (option == 'c')
			invocation->config_path = optarg;
		given[option] = true;
	}
	invocation->json = given['j'];
}

static void check_usage(const struct invocation *invocation, int operands, const bool given[128])
{
	const struct command *command = invocation->command;
	const char *operand = invocation->operand;
	struct prefix prefix;

	for (const struct option *option = options; option->name; option++)
		if (given[option->val] && option->val != 's' &&
		    !strchr(command->options, option->val))
			MISUSE("%s takes no --%s; see `rushgate --help`", command->name,
			       option->name);
	if (operands != (command->operand != OPERAND_NONE) ||
	    (strchr(command->options, 'c') && !invocation->config_path))
		MISUSE("usage: rushgate %s %s", command->name, command->synopsis);
	if (command->operand == OPERAND_ADDRESS && (strlen(operand) > POLICY_MAX_ITEM_BYTES ||
						    !list_entry_parse(span_of(operand), &prefix)))
		MISUSE("\"%s\" is not an address or CIDR; write it like 198.18.0.7 or "
		       "198.18.0.0/24",
		       operand);
	if (command->operand == OPERAND_ITEM &&
	    (!*operand || strlen(operand) > POLICY_MAX_ITEM_BYTES))
		MISUSE("an item has 1 to %d bytes", POLICY_MAX_ITEM_BYTES);
}

static int dispatch(int argc, char **argv)
{
	struct invocation invocation = {0};
	bool given[128] = {0};

	read_options(argc, argv, &invocation, given);
	if (given['V']) {
		puts("rushgate " RUSHGATE_VERSION);
		return EXIT_SUCCESS;
	}
	if (optind == argc) {
		print_help(given['h'] ? stdout : stderr, NULL);
		return given['h'] ? EXIT_SUCCESS : EXIT_MISUSE;
	}

	int operands = argc - optind - 1;
	invocation.command = find_command(argv[optind], operands > 0);
	invocation.operand = operands ? argv[optind + 1] : "";
	if (given['h']) {
		print_help(stdout, invocation.command->name);
		return EXIT_SUCCESS;
	}
	check_usage(&invocation, operands, given);
	return invocation.command->run(&invocation);
}

int main(int argc, char **argv)
{
	int status = dispatch(argc, argv);

	if (fflush(stdout) != 0 || ferror(stdout)) {
		log_error("cannot write the output: %m");
		return EXIT_FAILURE;
	}
	return status;
}
