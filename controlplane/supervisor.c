#include "controlplane/supervisor.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/log.h"
#include "controlplane/controlplane.h"
#include "controlplane/metrics/listener.h"
#include "controlplane/sockets.h"

#define DATAPLANE_PROGRAM "rushgate-dataplane"
#define SIGNAL_SERVING SIGUSR1 /* from the control plane, for each dataplane that serves */
#define FIRST_RESTART_MS 50
#define LAST_RESTART_MS 5000
#define STOP_PATIENCE_MS 5000

/* In the order in which they are stopped. */
enum part {
	CONTROL_PLANE,
	DATAPLANE,
	PART_COUNT
};

static const char *const part_names[PART_COUNT] = {"control plane", "dataplane"};

struct child {
	pid_t pid; /* 0 while it waits for `start_at_ms` */
	int64_t start_at_ms;
	int64_t pause_ms; /* doubles with each start that does not come to serve */
};

struct supervisor {
	struct inheritance inheritance;
	struct reload_source reloads;
	int dataplane_listener;
	sigset_t signals;
	struct child children[PART_COUNT];
	bool has_served;
};

static _Noreturn void become_dataplane(int listener)
{
	char path[PATH_MAX + sizeof(DATAPLANE_PROGRAM)] = "", descriptor[16];

	if (readlink("/proc/self/exe", path, PATH_MAX - 1) > 0)
		stpcpy(strrchr(path, '/') + 1, DATAPLANE_PROGRAM);
	snprintf(descriptor, sizeof(descriptor), "%d", listener);
	fcntl(listener, F_SETFD, 0);
	execl(path, path, descriptor, NULL);
	log_error("cannot run %s: %m; install it beside rushgate, with `meson install`", path);
	_exit(EXIT_FAILURE);
}

static void tell_supervisor_of_serving(void)
{
	kill(getppid(), SIGNAL_SERVING);
}

static bool start(struct supervisor *supervisor, enum part part)
{
	bool is_ready = part != CONTROL_PLANE || reload_source_renew(&supervisor->reloads);
	pid_t parent = getpid(), pid = is_ready ? fork() : -1;

	if (pid < 0)
		log_error("cannot start the %s: %m", part_names[part]);
	if (pid != 0) {
		supervisor->children[part].pid = MAX(pid, 0);
		supervisor->children[part].start_at_ms = monotonic_ms() + LAST_RESTART_MS;
		return pid > 0;
	}

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
		_exit(EXIT_FAILURE);
	signal(SIGHUP, SIG_IGN);
	sigprocmask(SIG_UNBLOCK, &supervisor->signals, NULL);
	if (part == DATAPLANE)
		become_dataplane(supervisor->dataplane_listener);
	prctl(PR_SET_NAME, "rushgate-ctl");
	close(supervisor->dataplane_listener);
	close(supervisor->reloads.own_socket);
	controlplane_run(&supervisor->inheritance);
}

static void log_end(enum part part, int status, const char *sequel)
{
	if (WIFSIGNALED(status))
		log_error("the %s was ended by signal %d (%s)%s", part_names[part],
			  WTERMSIG(status), strsignal(WTERMSIG(status)), sequel);
	else
		log_error("the %s exited with status %d%s", part_names[part], WEXITSTATUS(status),
			  sequel);
}

/* False if the gateway failed before it ever served. */
static bool tend(struct supervisor *supervisor, enum part part)
{
	struct child *child = &supervisor->children[part];
	int status;

	if (!child->pid)
		return monotonic_ms() < child->start_at_ms || start(supervisor, part) ||
		       supervisor->has_served;
	if (waitpid(child->pid, &status, WNOHANG) <= 0)
		return true;

	child->pid = 0;
	if (!supervisor->has_served) {
		/* One that exits with 1 has said why. */
		if (!WIFEXITED(status) || WEXITSTATUS(status) != EXIT_FAILURE)
			log_end(part, status, " while starting");
		return false;
	}
	log_end(part, status, "; starting another");
	child->pause_ms = MIN(MAX(2 * child->pause_ms, FIRST_RESTART_MS), LAST_RESTART_MS);
	child->start_at_ms = monotonic_ms() + child->pause_ms;
	return true;
}

static int wait_for_signal(const sigset_t *signals, int64_t deadline_ms)
{
	int64_t wait_ms = MAX(deadline_ms - monotonic_ms(), 0);

	return sigtimedwait(signals, NULL,
			    &(struct timespec){wait_ms / 1000, wait_ms % 1000 * NS_PER_MS});
}

static void note_serving(struct supervisor *supervisor)
{
	if (!supervisor->has_served)
		log_info("serving");
	supervisor->has_served = true;
	for (enum part part = 0; part < PART_COUNT; part++)
		supervisor->children[part].pause_ms = 0;
}

static int supervise(struct supervisor *supervisor)
{
	for (;;) {
		int64_t deadline_ms = INT64_MAX;

		for (enum part part = 0; part < PART_COUNT; part++)
			if (!supervisor->children[part].pid)
				deadline_ms =
					MIN(deadline_ms, supervisor->children[part].start_at_ms);

		int signal = wait_for_signal(&supervisor->signals, deadline_ms);
		if (signal == SIGTERM || signal == SIGINT)
			return EXIT_SUCCESS;
		if (signal == SIGHUP)
			reload_source_on_hangup(&supervisor->reloads);
		else if (signal == RELOAD_SIGNAL)
			reload_source_serve(&supervisor->reloads);
		else if (signal == SIGNAL_SERVING)
			note_serving(supervisor);
		else if (!tend(supervisor, CONTROL_PLANE) || !tend(supervisor, DATAPLANE))
			return EXIT_FAILURE;
	}
}

static void stop(struct supervisor *supervisor, enum part part)
{
	int64_t deadline_ms = monotonic_ms() + STOP_PATIENCE_MS;
	pid_t pid = supervisor->children[part].pid;
	int status = 0;

	if (!pid)
		return;
	kill(pid, SIGTERM);
	kill(pid, SIGCONT);
	while (waitpid(pid, &status, WNOHANG) == 0) {
		if (monotonic_ms() >= deadline_ms) {
			kill(pid, SIGKILL);
			waitpid(pid, &status, 0);
			break;
		}
		wait_for_signal(&supervisor->signals, deadline_ms);
	}
	if (WIFEXITED(status) ? WEXITSTATUS(status) != 0
			      : WTERMSIG(status) != SIGTERM && WTERMSIG(status) != SIGINT)
		log_end(part, status, " while stopping");
}

static void take_signals(sigset_t *signals)
{
	static const int taken[] = {SIGTERM, SIGINT,         SIGHUP,
				    SIGCHLD, SIGNAL_SERVING, RELOAD_SIGNAL};

	sigemptyset(signals);
	for (size_t i = 0; i < ARRAY_LENGTH(taken); i++)
		sigaddset(signals, taken[i]);
	sigprocmask(SIG_BLOCK, signals, NULL);
	/* Whatever started us may have left them ignored. */
	for (size_t i = 0; i < ARRAY_LENGTH(taken); i++)
		signal(taken[i], SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
}

/* Held here, so that a health check waits for the next control plane rather than failing. */
static bool open_metrics(struct inheritance *inheritance)
{
	const struct socket_address *address = &inheritance->config->metrics;

	inheritance->metrics_listener = address->port ? listener_open(address) : -1;
	return !address->port || inheritance->metrics_listener >= 0;
}

int supervisor_run(struct config *config, const char *socket_path)
{
	char dataplane_path[PRIVATE_PATH_BYTES];
	struct supervisor supervisor = {
		.inheritance = {config, dataplane_path, .serving = tell_supervisor_of_serving},
		.dataplane_listener = -1,
	};
	int exit_status = EXIT_FAILURE;

	take_signals(&supervisor.signals);
	reload_source_init(&supervisor.reloads, config);
	supervisor.inheritance.reload_channel = &supervisor.reloads.channel;
	supervisor.inheritance.cli_listener = socket_listen_control(socket_path);
	if (supervisor.inheritance.cli_listener < 0)
		return EXIT_FAILURE;
	supervisor.inheritance.journal = memfd_create("rushgate-journal", MFD_CLOEXEC);
	if (open_metrics(&supervisor.inheritance) &&
	    directory_create(config->state_dir, "control.state_dir"))
		supervisor.dataplane_listener =
			socket_listen_private(config->state_dir, dataplane_path);
	if (supervisor.dataplane_listener >= 0)
		exit_status = supervise(&supervisor);

	/* Health checks are refused from the control plane's end on, while traffic still drains. */
	if (supervisor.inheritance.metrics_listener >= 0)
		close(supervisor.inheritance.metrics_listener);
	for (enum part part = 0; part < PART_COUNT; part++)
		stop(&supervisor, part);
	reload_source_release(&supervisor.reloads);
	unlink(socket_path);
	return exit_status;
}
