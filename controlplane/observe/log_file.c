#include "controlplane/observe/log_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "controlplane/sockets.h"

/* Without O_NONBLOCK, a named pipe that has no reader would hold up the supervisor. */
#define FLAGS (O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

/* Whoever may write to the log's folder could otherwise have root open any file for them. */
static bool is_trusted_link(const char *path)
{
	struct stat link;

	return lstat(path, &link) == 0 && S_ISLNK(link.st_mode) &&
	       (link.st_uid == 0 || link.st_uid == geteuid());
}

static int open_file(const char *path)
{
	return open(path, is_trusted_link(path) ? FLAGS : FLAGS | O_NOFOLLOW, 0640);
}

int log_file_open(const char *path, char problem[CONFIG_MESSAGE_BYTES])
{
	int descriptor = open_file(path), error = errno;
	char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", path);
	if (descriptor < 0 && error == ENOENT &&
	    directory_create(dirname(copy), 0750, "control.verdict_log.file")) {
		descriptor = open_file(path);
		error = errno;
	}
	if (descriptor < 0)
		snprintf(problem, CONFIG_MESSAGE_BYTES,
			 "cannot open the verdict log %.300s: %s; %s, or change "
			 "control.verdict_log.file",
			 path, error == ELOOP ? "it is another user's link" : strerror(error),
			 error == ENXIO   ? "start its reader first"
			 : error == ELOOP ? "remove it"
					  : "check its folder");
	return descriptor;
}
