#include "controlplane/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/log.h"

bool directory_create(const char *path, mode_t mode, const char *setting)
{
	char partial[PATH_MAX];
	mode_t mask = umask(0);
	int error = 0;

	snprintf(partial, sizeof(partial), "%s/", path);
	for (char *slash = partial; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		if (mkdir(partial, slash[1 + strspn(slash + 1, "/")] ? 0755 : mode) != 0 &&
		    errno != EEXIST && !error)
			error = errno;
		*slash = '/';
	}
	umask(mask);
	if (access(partial, X_OK) == 0)
		return true;
	log_error(
		"cannot use the directory %s: %s; run as root, or set %s to a place you can write",
		path, strerror(error ? error : errno), setting);
	return false;
}

/* `attach` is bind or connect. */
static int open_socket(const char *path, int flags, __typeof__(bind) *attach)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	if (strlen(path) >= sizeof(address.sun_path)) {
		errno = ENAMETOOLONG;
		return -1;
	}
	memcpy(address.sun_path, path, strlen(path) + 1);

	int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
	if (descriptor >= 0 && attach(descriptor, (struct sockaddr *)&address, sizeof(address))) {
		close(descriptor);
		return -1;
	}
	return descriptor;
}

int socket_connect(const char *path, int flags)
{
	return open_socket(path, flags, connect);
}

static int listen_at(const char *path, int flags, mode_t mode)
{
	mode_t mask = umask(~mode & 0777);
	int descriptor = open_socket(path, flags, bind);

	umask(mask);
	if (descriptor >= 0 && listen(descriptor, SOMAXCONN) != 0) {
		close(descriptor);
		return -1;
	}
	return descriptor;
}

static bool clear_stale_socket(const char *path)
{
	struct stat file;

	if (lstat(path, &file) != 0)
		return true;
	if (!S_ISSOCK(file.st_mode)) {
		log_error("%s is not a socket; move it, or set control.socket to another path",
			  path);
		return false;
	}

	int descriptor = socket_connect(path, SOCK_NONBLOCK);
	if (descriptor >= 0 || errno == EAGAIN) {
		log_error("another gateway is running on %s; stop it, or set control.socket to "
			  "another path",
			  path);
		if (descriptor >= 0)
			close(descriptor);
		return false;
	}
	if (errno == ECONNREFUSED)
		unlink(path);
	return true;
}

int socket_listen_control(const char *path, const struct identity *identity)
{
	char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", path);
	if (!directory_create(dirname(copy), 0755, "control.socket") || !clear_stale_socket(path))
		return -1;

	int descriptor = listen_at(path, SOCK_NONBLOCK, 0660);
	if (descriptor < 0) {
		log_error("cannot listen on %s: %m; run as root, or set control.socket to a place "
			  "you can write",
			  path);
	} else if (identity->has_socket_group && lchown(path, -1, identity->socket_group) != 0) {
		log_error("cannot give the socket to control.group: %m; run as root, or in that "
			  "group");
		close(descriptor);
		unlink(path);
		return -1;
	}
	return descriptor;
}

/* The socket's name is removed at once. An O_PATH descriptor, kept open, still leads to it. */
int socket_listen_private(const char *control_path, const struct identity *identity,
			  char path[PRIVATE_PATH_BYTES])
{
	char copy[PATH_MAX], name[64];

	snprintf(copy, sizeof(copy), "%s", control_path);

	const char *directory = dirname(copy);
	int folder = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	snprintf(name, sizeof(name), "/proc/self/fd/%d/dataplane.%d", folder, getpid());
	int listener = listen_at(name, 0, 0600);
	int handle = listener < 0 ? -1 : open(name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (handle < 0)
		log_error("cannot make a socket in %s: %m; put control.socket in a local directory",
			  directory);
	if (handle >= 0 && identity->has_user &&
	    fchownat(handle, "", identity->user, -1, AT_EMPTY_PATH) != 0) {
		log_error("cannot run the control plane as %s: %m; start as root, or remove "
			  "control.user",
			  identity->user_name);
		close(handle);
		handle = -1;
	}
	unlink(name);
	close(folder);
	snprintf(path, PRIVATE_PATH_BYTES, "/proc/self/fd/%d", handle);
	return handle < 0 ? -1 : listener;
}
