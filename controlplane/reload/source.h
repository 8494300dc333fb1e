/*
 * The supervisor's part in a reload. It reads the files when the control plane asks, and keeps the
 * latest configuration that came into force for the control planes that it starts later.
 */
#pragma once

#include <signal.h>

#include "controlplane/config/config.h"

#define RELOAD_SIGNAL SIGIO /* the control plane has spoken */

/* What a control plane inherits. See parcel.h. */
struct reload_channel {
	struct config *config; /* changed in place */
	int socket;
	int parcel_file;
	int verdict_log; /* or -1 */
};

struct reload_source {
	struct reload_channel channel;
	int own_socket;
	struct config *candidate; /* read, and not yet in force */
	int candidate_log;        /* its verdict log, or -1 */
	bool owes_hangup;         /* no reading has followed the last SIGHUP yet */
};

void reload_source_init(struct reload_source *source, struct config *config);
/* Once, for the first configuration. Logs one line and returns false on failure. */
bool reload_source_open_log(struct reload_source *source);
void reload_source_release(struct reload_source *source);

/* Before each control plane is forked. Sets errno and returns false on failure. */
bool reload_source_renew(struct reload_source *source);

void reload_source_on_hangup(struct reload_source *source);
/* On RELOAD_SIGNAL. */
void reload_source_serve(struct reload_source *source);
