/* `rushgate top`: asks the gateway at each interval, and redraws a terminal or prints a view. */
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "controlplane/cli/observing.h"
#include "controlplane/config/syntax.h"
#include "controlplane/system.h"

#define DEFAULT_INTERVAL_MS 1000
#define LEAST_INTERVAL_MS 100
#define LONGEST_POLL_MS 100

/* The alternate screen, without a cursor and without wrapping. */
#define ENTER_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define LEAVE_SCREEN "\033[?7h\033[?25h\033[?1049l"
#define CLEAR_SCREEN "\033[H\033[J"

struct top {
	const struct invocation *invocation;
	bool is_live;
	bool reads_keys;
	struct termios keyboard; /* as it was */
	json_t *stats;
	int64_t stats_at_ms;
};

static void enter_screen(struct top *top)
{
	catch_interruptions();
	top->reads_keys = tcgetpgrp(STDIN_FILENO) == getpgrp() &&
			  tcgetattr(STDIN_FILENO, &top->keyboard) == 0;
	if (top->reads_keys) {
		struct termios keys = top->keyboard;

		keys.c_lflag &= ~(ICANON | ECHO);
		keys.c_cc[VSUSP] =
			_POSIX_VDISABLE; /* the shell would get the screen as we have it */
		tcsetattr(STDIN_FILENO, TCSANOW, &keys);
	}
	setvbuf(stdout, NULL, _IOFBF, 0);
	fputs(ENTER_SCREEN CLEAR_SCREEN "measuring", stdout);
}

static void leave_screen(const struct top *top)
{
	fputs(LEAVE_SCREEN, stdout);
	if (top->reads_keys)
		tcsetattr(STDIN_FILENO, TCSANOW, &top->keyboard);
}

/* False if the user has had enough. */
static bool wait_until(const struct top *top, int64_t deadline_ms)
{
	struct pollfd keyboard = {top->reads_keys ? STDIN_FILENO : -1, POLLIN, 0};
	int64_t left_ms;
	char key;

	while (!was_interrupted() && (left_ms = deadline_ms - monotonic_ms()) > 0)
		if (poll(&keyboard, 1, (int)MIN(left_ms, LONGEST_POLL_MS)) > 0 &&
		    (read(STDIN_FILENO, &key, 1) != 1 || ascii_lower(key) == 'q'))
			return false;
	return !was_interrupted();
}

/* The rates since the last call, or NULL with the error. */
static json_t *take_view(struct top *top, json_t **error)
{
	json_t *busiest = gateway_result(top->invocation, REQUEST_BUSIEST, SPAN(""), error);
	json_t *stats =
		busiest ? gateway_result(top->invocation, REQUEST_STATS, SPAN(""), error) : NULL;
	int64_t now_ms = monotonic_ms();

	if (!stats) {
		json_decref(busiest);
		return NULL;
	}

	json_t *view = top_view(top->stats, stats, (double)(now_ms - top->stats_at_ms) / 1000);
	json_object_update_new(view, busiest);
	json_decref(top->stats);
	top->stats = stats;
	top->stats_at_ms = now_ms;
	return view;
}

/* A gateway that is restarting is what an operator wants to go on watching. */
static void redraw(json_t *view, const json_t *error)
{
	struct winsize size = {0};

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	fputs(CLEAR_SCREEN, stdout);
	if (view)
		top_print(stdout, view, size.ws_row > 1 ? size.ws_row - 1 : 23);
	else
		puts(PRINTABLE(error));
	fputs("q quits", stdout);
}

static void print_view(const struct top *top, json_t *view, bool is_first)
{
	if (top->invocation->json) {
		json_dumpf(view, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
		putchar('\n');
		return;
	}
	if (!is_first)
		putchar('\n');
	top_print(stdout, view, 0);
}

static int show_views(struct top *top, uint64_t count, int64_t interval_ms)
{
	for (uint64_t shown = 0;
	     shown < count && fflush(stdout) == 0 && wait_until(top, monotonic_ms() + interval_ms);
	     shown++) {
		json_t *error, *view = take_view(top, &error);

		if (top->is_live)
			redraw(view, error);
		else if (view)
			print_view(top, view, shown == 0);
		else
			return print_failure(top->invocation, error);
		json_decref(view ? view : error);
	}
	return EXIT_SUCCESS;
}

int show_top(const struct invocation *invocation)
{
	const char *interval = invocation_option(invocation, "interval");
	uint64_t interval_ms = DEFAULT_INTERVAL_MS;
	struct top top = {
		.invocation = invocation,
		.is_live = isatty(STDOUT_FILENO) && !invocation->json &&
			   !invocation_option(invocation, "count"),
	};
	json_t *error;

	if (interval && duration_parse(interval, &interval_ms) && interval_ms < LEAST_INTERVAL_MS)
		MISUSE("--interval is at least %dms", LEAST_INTERVAL_MS);
	top.stats = gateway_result(invocation, REQUEST_STATS, SPAN(""), &error);
	top.stats_at_ms = monotonic_ms();
	if (!top.stats)
		return print_failure(invocation, error);
	if (top.is_live)
		enter_screen(&top);

	int status =
		show_views(&top, amount_option(invocation, "count", top.is_live ? UINT64_MAX : 1),
			   (int64_t)interval_ms);
	if (top.is_live)
		leave_screen(&top);
	json_decref(top.stats);
	return status;
}
