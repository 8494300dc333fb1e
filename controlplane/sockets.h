/* The Unix sockets and directories that a gateway lives in. Failures are logged with a remedy. */
#pragma once

#include <sys/socket.h>

#include "controlplane/config/config.h"

#define PRIVATE_PATH_BYTES 32

/* With any missing parents, which anyone may enter. `setting` names it in the error. */
bool directory_create(const char *path, mode_t mode, const char *setting);

/* Logs nothing: -1 comes with errno. `flags` are those of socket(2)'s type. */
int socket_connect(const char *path, int flags);

/* Listens for the CLI, for the owner and group only. Replaces a socket that nobody listens on. */
int socket_listen_control(const char *path, const struct identity *identity);

/*
 * Listens where only this process and its forks can connect, by `path`, as `control.user` too. It
 * is made beside the control socket, and leaves no file behind.
 */
int socket_listen_private(const char *control_path, const struct identity *identity,
			  char path[PRIVATE_PATH_BYTES]);
