#include "controlplane/cli/cli.h"

static int dispatch(int argc, char **argv)
{
	struct invocation invocation;

	invocation_read(&invocation, argc, argv);

	bool wants_help = invocation_option(&invocation, "help") != NULL;
	if (invocation_option(&invocation, "version")) {
		puts("rushgate " RUSHGATE_VERSION);
		return EXIT_SUCCESS;
	}
	if (!invocation.command) {
		print_overview(wants_help ? stdout : stderr);
		return wants_help ? EXIT_SUCCESS : EXIT_MISUSE;
	}
	if (wants_help) {
		print_command_help(invocation.command->name);
		return EXIT_SUCCESS;
	}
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
