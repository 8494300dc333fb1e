#include "controlplane/reload/source.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "controlplane/config/fixed.h"
#include "controlplane/reload/parcel.h"

void reload_source_init(struct reload_source *source, struct config *config)
{
	*source = (struct reload_source){.channel = {config, -1, -1}, .own_socket = -1};
}

static void discard(struct reload_source *source)
{
	config_free(source->candidate);
	source->candidate = NULL;
}

static void close_if_open(int *descriptor)
{
	if (*descriptor >= 0)
		close(*descriptor);
	*descriptor = -1;
}

void reload_source_release(struct reload_source *source)
{
	discard(source);
	close_if_open(&source->own_socket);
	close_if_open(&source->channel.socket);
	close_if_open(&source->channel.parcel_file);
}

static void say(const struct reload_source *source, enum reload_word word)
{
	send(source->own_socket, &(uint8_t){word}, 1, MSG_NOSIGNAL);
}

static bool pack_refusal(int file, const char *config_path, const char *names)
{
	char problem[2 * CONFIG_MESSAGE_BYTES];

	snprintf(problem, sizeof(problem),
		 "%.900s: a change to %s needs a restart; restart, or undo that change and reload",
		 config_path, names);
	return parcel_pack_problem(file, problem);
}

static bool read_and_pack(struct reload_source *source)
{
	struct config *running = source->channel.config;
	int file = source->channel.parcel_file;
	struct config_error error;
	char names[CONFIG_MESSAGE_BYTES];

	discard(source);
	source->candidate = config_load(running->path, &error);
	if (!source->candidate)
		return parcel_pack_problem(file, error.message);
	if (!fixed_settings_differ(running, source->candidate, names, sizeof(names)))
		return parcel_pack(file, running, source->candidate);
	discard(source);
	return pack_refusal(file, running->path, names);
}

/* The other parts are equal, and may be pointed to. */
static void adopt(struct reload_source *source)
{
	struct config *running = source->channel.config, *next = source->candidate;
	struct config former = *running;

	running->policy = next->policy;
	running->blacklist = next->blacklist;
	running->allowlist = next->allowlist;
	running->warning_count = next->warning_count;
	memcpy(running->warnings, next->warnings, sizeof(next->warnings));

	next->policy = former.policy;
	next->blacklist = former.blacklist;
	next->allowlist = former.allowlist;
	next->warning_count = former.warning_count;
	memcpy(next->warnings, former.warnings, sizeof(next->warnings));
}

void reload_source_serve(struct reload_source *source)
{
	uint8_t word;

	while (recv(source->own_socket, &word, 1, 0) == 1) {
		if (word == WORD_READ) {
			source->owes_hangup = false;
			if (!read_and_pack(source))
				(void)!ftruncate(source->channel.parcel_file, 0);
			say(source, WORD_PACKED);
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
	say(source, WORD_HANGUP);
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
