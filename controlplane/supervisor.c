#include "controlplane/supervisor.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <systemd/sd-daemon.h>

#include "common/log.h"
#include "controlplane/controlplane.h"
#include "controlplane/metrics/listener.h"
#include "controlplane/privileges.h"
#include "controlplane/sockets.h"

#define DATAPLANE_PROGRAM "rushgate-dataplane"
#define SIGNAL_SERVING SIGUSR1 /* from the control plane, for each dataplane that serves */
#define FIRST_RESTART_MS 50
#define LAST_RESTART_MS 5000
#define STOP_PATIENCE_MS 5000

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
};

void supervisor_become_dataplane(const char *argument)
{
	char path[PATH_MAX + sizeof(DATAPLANE_PROGRAM)] = "";

	if (readlink("/proc/self/exe", path, PATH_MAX - 1) > 0)
		stpcpy(strrchr(path, '/') + 1, DATAPLANE_PROGRAM);
	execl(path, path, argument, NULL);
	log_error("cannot run %s (%m): install it beside rushgate, with `meson install`", path);
	_exit(EXIT_FAILURE);
}

static _Noreturn void become_dataplane(int listener)
{
	char descriptor[16];

	snprintf(descriptor, sizeof(descriptor), "%d", listener);
	fcntl(listener, F_SETFD, 0);
	supervisor_become_dataplane(descriptor);
}

/* An unprivileged control plane may not signal us, but a write to this pipe does. */
static int serving_pipe[2];

static bool open_serving_pipe(void)
{
	if (pipe2(serving_pipe, O_CLOEXEC | O_NONBLOCK) == 0 &&
	    fcntl(serving_pipe[0], F_SETOWN, getpid()) == 0 &&
	    fcntl(serving_pipe[0], F_SETSIG, SIGNAL_SERVING) == 0 &&
	    fcntl(serving_pipe[0], F_SETFL, O_ASYNC | O_NONBLOCK) == 0)
		return true;
	log_error("cannot make a pipe: %m; raise the limit on open files");
	return false;
}

static void tell_supervisor_of_serving(void)
{
	if (write(serving_pipe[1], "", 1) < 0)
		log_warning("cannot tell the supervisor that traffic is served: %m");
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

	/* First, because a change of user clears the death signal. */
	if (part == CONTROL_PLANE && !privileges_drop(&supervisor->inheritance.config->identity))
		_exit(EXIT_FAILURE);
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
		       supervisor->inheritance.has_served;
	if (waitpid(child->pid, &status, WNOHANG) <= 0)
		return true;

	child->pid = 0;
	if (!supervisor->inheritance.has_served) {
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
	char notes[64];

	if (read(serving_pipe[0], notes, sizeof(notes)) <= 0)
		return;
	if (!supervisor->inheritance.has_served) {
		log_info("serving");
		sd_notify(0, "READY=1");
	}
	supervisor->inheritance.has_served = true;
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
	const struct policy *policy = supervisor->inheritance.config->policy;
	int64_t deadline_ms = monotonic_ms() + STOP_PATIENCE_MS +
			      (part == DATAPLANE ? policy->timeouts.stop_ms : 0);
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
	supervisor.inheritance.cli_listener = socket_listen_control(socket_path, &config->identity);
	if (supervisor.inheritance.cli_listener < 0)
		return EXIT_FAILURE;
	supervisor.inheritance.state_directory = state_directory_open(config);
	if (open_metrics(&supervisor.inheritance) && supervisor.inheritance.state_directory >= 0 &&
	    reload_source_open_log(&supervisor.reloads) && open_serving_pipe())
		supervisor.dataplane_listener =
			socket_listen_private(socket_path, &config->identity, dataplane_path);
	if (supervisor.dataplane_listener >= 0)
		exit_status = supervise(&supervisor);

	sd_notify(0, "STOPPING=1");
	/* Health checks are refused from the control plane's end on, while traffic still drains. */
	if (supervisor.inheritance.metrics_listener >= 0)
		close(supervisor.inheritance.metrics_listener);
	stop(&supervisor, CONTROL_PLANE);
	/* A command fails at once, rather than waiting for requests in flight. */
	unlink(socket_path);
	close(supervisor.inheritance.cli_listener);
	stop(&supervisor, DATAPLANE);
	reload_source_release(&supervisor.reloads);
	return exit_status;
}
