#include "controlplane/reload/source.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/log.h"
#include "controlplane/config/fixed.h"
#include "controlplane/config/values.h"
#include "controlplane/observe/log_file.h"
#include "controlplane/reload/parcel.h"
#include "controlplane/reload/word.h"
#include "controlplane/system.h"

void reload_source_init(struct reload_source *source, struct config *config)
{
	*source = (struct reload_source){
		.channel = {config, -1, -1, -1}, .own_socket = -1, .candidate_log = -1};
}

bool reload_source_open_log(struct reload_source *source)
{
	const char *path = source->channel.config->verdict_log.path;
	char problem[CONFIG_MESSAGE_BYTES];

	if (!path || (source->channel.verdict_log = log_file_open(path, problem)) >= 0)
		return true;
	log_error("%s", problem);
	return false;
}

static void close_if_open(int *descriptor)
{
	if (*descriptor >= 0)
		close(*descriptor);
	*descriptor = -1;
}

static void discard(struct reload_source *source)
{
	config_free(source->candidate);
	source->candidate = NULL;
	close_if_open(&source->candidate_log);
}

void reload_source_release(struct reload_source *source)
{
	discard(source);
	close_if_open(&source->own_socket);
	close_if_open(&source->channel.socket);
	close_if_open(&source->channel.parcel_file);
}

static bool pack_refusal(int file, const char *config_path, const char *names)
{
	char problem[2 * CONFIG_MESSAGE_BYTES];

	snprintf(problem, sizeof(problem),
		 "%.900s: a change to %s needs a restart; restart, or undo that change and reload",
		 config_path, names);
	return parcel_pack_problem(file, problem);
}

/* A log that stays where it was holds up no change of the rules: its old file will do. */
static bool open_candidate_log(struct reload_source *source, char problem[CONFIG_MESSAGE_BYTES])
{
	struct config *next = source->candidate;
	const char *path = next->verdict_log.path;

	if (!path || (source->candidate_log = log_file_open(path, problem)) >= 0)
		return true;
	if (strcmp(path, source->channel.config->verdict_log.path ?: "") != 0)
		return false;
	source->candidate_log = fcntl(source->channel.verdict_log, F_DUPFD_CLOEXEC, 0);
	if (next->warning_count < CONFIG_MAX_WARNINGS)
		next->warnings[next->warning_count++] = must_have(strdup(problem));
	return true;
}

static bool read_and_pack(struct reload_source *source)
{
	struct config *running = source->channel.config;
	int file = source->channel.parcel_file;
	struct config_error error;
	char names[CONFIG_MESSAGE_BYTES];

	discard(source);
	if (file_is_pipe(running->path))
		return parcel_pack_problem(file, "the configuration came through a pipe, which "
						 "cannot be read again; restart with a file");
	source->candidate = config_load_to_serve(running->path, running->policy, &error);
	if (!source->candidate)
		return parcel_pack_problem(file, error.message);
	if (fixed_settings_differ(running, source->candidate, names, sizeof(names))) {
		discard(source);
		return pack_refusal(file, running->path, names);
	}
	if (open_candidate_log(source, error.message))
		return parcel_pack(file, running, source->candidate);
	discard(source);
	return parcel_pack_problem(file, error.message);
}

/* The other parts are equal, and may be pointed to. */
static void adopt(struct reload_source *source)
{
	struct config *running = source->channel.config, *next = source->candidate;
	struct config former = *running;

	running->policy = next->policy;
	running->blacklist = next->blacklist;
	running->allowlist = next->allowlist;
	running->verdict_log = next->verdict_log;
	running->warning_count = next->warning_count;
	memcpy(running->warnings, next->warnings, sizeof(next->warnings));

	next->policy = former.policy;
	next->blacklist = former.blacklist;
	next->allowlist = former.allowlist;
	next->verdict_log = former.verdict_log;
	next->warning_count = former.warning_count;
	memcpy(next->warnings, former.warnings, sizeof(next->warnings));

	close_if_open(&source->channel.verdict_log);
	source->channel.verdict_log = source->candidate_log;
	source->candidate_log = -1;
}

void reload_source_serve(struct reload_source *source)
{
	uint8_t word;

	while (recv(source->own_socket, &word, 1, 0) == 1) {
		if (word == WORD_READ) {
			source->owes_hangup = false;
			if (!read_and_pack(source))
				(void)!ftruncate(source->channel.parcel_file, 0);
			word_say(source->own_socket, WORD_PACKED, source->candidate_log);
			continue;
		}
		if (word == WORD_ADOPTED && source->candidate)
			adopt(source);
		discard(source);
	}
}

void reload_source_on_hangup(struct reload_source *source)
{
	source->owes_hangup = true;
	word_say(source->own_socket, WORD_HANGUP, -1);
}

bool reload_source_renew(struct reload_source *source)
{
	int sockets[2];

	/* The last control plane's last word may have been that a configuration is in force. */
	bool owed_hangup = source->owes_hangup;
	reload_source_serve(source);
	reload_source_release(source);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, sockets) != 0)
		return false;
	source->own_socket = sockets[0];
	source->channel.socket = sockets[1];
	source->channel.parcel_file = memfd_create("rushgate-reload", MFD_CLOEXEC);
	if (owed_hangup)
		reload_source_on_hangup(source);
	return source->channel.parcel_file >= 0 && fcntl(sockets[0], F_SETOWN, getpid()) == 0 &&
	       fcntl(sockets[0], F_SETFL, O_NONBLOCK | O_ASYNC) == 0;
}
