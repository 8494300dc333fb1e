/* rushgate-dataplane FD: the process that handles frames. `rushgate run` starts it. */
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/checkup.h"
#include "control.h"
#include "inspect.h"

#define EXIT_MISUSE 2

/* The descriptor that `text` names, if it is a listening socket, or -1. */
static int parse_listener(const char *text)
{
	char *end;
	long number = strtol(text, &end, 10);
	int listening = 0;
	socklen_t length = sizeof(listening);

	if (end == text || *end || number != (int)number ||
	    getsockopt((int)number, SOL_SOCKET, SO_ACCEPTCONN, &listening, &length) != 0)
		return -1;
	return listening ? (int)number : -1;
}

/* Blocked before any thread starts, so that every thread inherits the block. */
static int catch_stop_signals(void)
{
	sigset_t signals;

	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}

int main(int argc, char **argv)
{
	static struct box box;
	int listener = argc == 2 ? parse_listener(argv[1]) : -1;

	if (argc == 2 && strcmp(argv[1], CHECKUP_ARGUMENT) == 0)
		return inspect_box(STDIN_FILENO) ? EXIT_SUCCESS : EXIT_FAILURE;
	if (listener < 0) {
		log_error("rushgate-dataplane is not started by hand: use `rushgate run -c FILE`");
		return EXIT_MISUSE;
	}
	bool served = control_serve(&box, listener, catch_stop_signals());
	box_release(&box);
	return served ? EXIT_SUCCESS : EXIT_FAILURE;
}
