/* The completion script for bash. It needs nothing of the bash-completion package. */
#include "controlplane/cli/cli.h"

/* Bash splits --socket=PATH into three words, the second being the equals sign. */
static const char completer[] =
	"_rushgate() {\n"
	"\tlocal word=${COMP_WORDS[COMP_CWORD]} command='' awaited='' ended='' operands=0 i\n"
	"\tlocal commands='' options='' valued='' paths=''\n"
	"\t_rushgate_add ''\n"
	"\tfor ((i = 1; i < COMP_CWORD; i++)); do\n"
	"\t\tlocal earlier=${COMP_WORDS[i]}\n"
	"\t\tif [[ $awaited ]]; then\n"
	"\t\t\t[[ $earlier == = ]] || awaited=''\n"
	"\t\telif [[ ! $ended && $earlier == -* ]]; then\n"
	"\t\t\t[[ $earlier != -- ]] || ended=1\n"
	"\t\t\t[[ \"$valued \" != *\" $earlier \"* ]] || awaited=$earlier\n"
	"\t\telif [[ ! $command ]]; then\n"
	"\t\t\tcommand=$earlier\n"
	"\t\t\t_rushgate_add \"$command\"\n"
	"\t\telse\n"
	"\t\t\toperands=1\n"
	"\t\tfi\n"
	"\tdone\n"
	"\t[[ $word != = ]] || word=''\n"
	"\tCOMPREPLY=()\n"
	"\tif [[ ! $awaited && ! $ended && $word == -* ]]; then\n"
	"\t\tmapfile -t COMPREPLY < <(compgen -W \"$options\" -- \"$word\")\n"
	"\telif [[ ! $awaited && ! $command ]]; then\n"
	"\t\tmapfile -t COMPREPLY < <(compgen -W \"$commands\" -- \"$word\")\n"
	"\telif [[ \"$paths \" == *\" ${awaited:-operand$operands} \"* ]]; then\n"
	"\t\tcompopt -o default\n"
	"\tfi\n"
	"}\n"
	"\n"
	"complete -F _rushgate rushgate\n";

static void print_spellings(const char *variable, const struct command_option *option)
{
	printf("\t\t%s+=' --%s", variable, option->name);
	if (option->letter)
		printf(" -%c", option->letter);
	puts("'");
}

static void print_options(const struct command_option *options)
{
	for (const struct command_option *option = options; option->name; option++) {
		printf("\t\toptions+=' --%s'\n", option->name);
		if (option->value.name)
			print_spellings("valued", option);
		if (option->value.is_path)
			print_spellings("paths", option);
	}
}

static bool repeats_name(const struct command *command)
{
	return command > commands && strcmp(command->name, command[-1].name) == 0;
}

int print_completion(const struct invocation *invocation)
{
	(void)invocation;
	puts("# shellcheck shell=bash\n"
	     "# Written by `rushgate completion`.\n\n"
	     "# Adds what a command takes to the caller's variables.\n"
	     "_rushgate_add() {\n\tcase $1 in\n\t'')");
	for (const struct command *command = commands; command->name; command++)
		if (!repeats_name(command))
			printf("\t\tcommands+=' %s'\n", command->name);
	print_options(common_options);
	for (const struct command *command = commands; command->name; command++) {
		if (!repeats_name(command))
			printf("\t\t;;\n\t%s)\n", command->name);
		print_options(command->options);
		if (command->operand.is_path)
			puts("\t\tpaths+=' operand0'");
	}
	printf("\t\t;;\n\tesac\n}\n\n%s", completer);
	return EXIT_SUCCESS;
}
