#include "controlplane/state/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/log.h"
#include "controlplane/sockets.h"
#include "controlplane/system.h"

#define MOST_FILE_BYTES (INT64_C(1) << 32)
#define LOCK_PATIENCE_MS 1000 /* a killed gateway's control plane takes a moment to go */
#define LOCK_PAUSE_US 10000

static bool lock(int directory)
{
	int64_t deadline_ms = monotonic_ms() + LOCK_PATIENCE_MS;

	while (flock(directory, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
		if (monotonic_ms() > deadline_ms)
			return false;
		usleep(LOCK_PAUSE_US);
	}
	return true;
}

static int is_foreign(const struct dirent *file)
{
	return !strstr(file->d_name, STATE_SUFFIX) && strcmp(file->d_name, ".") != 0 &&
	       strcmp(file->d_name, "..") != 0 && strcmp(file->d_name, "lost+found") != 0;
}

/*
 * Never one that holds other files, which may be a mistyped /var/lib. A failure shows when the
 * control plane tries to save.
 */
static void hand_over(int directory, const struct identity *identity)
{
	DIR *listing = fdopendir(openat(directory, ".", O_RDONLY | O_DIRECTORY));
	const struct dirent *file;
	struct stat status;

	if (!listing)
		return;
	while ((file = readdir(listing)) && !is_foreign(file))
		;

	bool is_ours = !file;
	rewinddir(listing);
	while (is_ours && (file = readdir(listing))) {
		int handle = openat(directory, file->d_name, O_PATH | O_NOFOLLOW);

		/* The user may have planted links here. */
		if (fstat(handle, &status) == 0 &&
		    (strcmp(file->d_name, ".") == 0 ||
		     (S_ISREG(status.st_mode) && status.st_nlink == 1)) &&
		    fchownat(handle, "", identity->user, identity->user_group, AT_EMPTY_PATH) != 0)
			log_warning("cannot give %s in control.state_dir to control.user: %m",
				    file->d_name);
		close(handle);
	}
	closedir(listing);
}

int state_directory_open(const struct config *config)
{
	if (!directory_create(config->state_dir, 0750, "control.state_dir"))
		return -1;

	int directory = open(config->state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (directory < 0) {
		log_error("cannot open %s: %m; set control.state_dir to a place you can write",
			  config->state_dir);
		return -1;
	}
	if (!lock(directory)) {
		log_error("another gateway keeps its state in %s; wait for it to end, or set "
			  "control.state_dir to another directory",
			  config->state_dir);
		close(directory);
		return -1;
	}
	if (config->identity.has_user)
		hand_over(directory, &config->identity);
	return directory;
}

static int read_whole(int file, struct state_image *image)
{
	struct stat status;

	if (fstat(file, &status) != 0)
		return errno;
	/* Whatever else lies there reads as empty, and so as damaged. */
	if (!S_ISREG(status.st_mode) || status.st_size > MOST_FILE_BYTES)
		return 0;
	image->capacity = status.st_size + 1;
	image->bytes = must_have(malloc(image->capacity));
	for (;;) {
		ssize_t got =
			read(file, image->bytes + image->length, image->capacity - image->length);

		if (got <= 0)
			return got < 0 ? errno : 0;
		image->length += got;
	}
}

int state_file_read(int directory, const char *name, struct state_image *image)
{
	int file = openat(directory, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (file < 0)
		return errno;

	int error = read_whole(file, image);
	close(file);
	return error;
}

static int write_whole(int file, const struct state_image *image)
{
	for (size_t done = 0; done < image->length;) {
		ssize_t written = write(file, image->bytes + done, image->length - done);

		if (written < 0)
			return errno;
		done += written;
	}
	return fsync(file) == 0 ? 0 : errno;
}

int state_file_replace(int directory, const char *name, const struct state_image *image)
{
	char draft[NAME_MAX];

	snprintf(draft, sizeof(draft), "%s.new", name);
	unlinkat(directory, draft, 0);

	int file = openat(directory, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
	if (file < 0)
		return errno;

	int error = write_whole(file, image);
	close(file);
	if (!error && (renameat(directory, draft, directory, name) != 0 || fsync(directory) != 0))
		error = errno;
	if (error)
		unlinkat(directory, draft, 0);
	return error;
}

int state_file_set_aside(int directory, const char *name, char aside[NAME_MAX])
{
	unsigned number = 0;

	do
		snprintf(aside, NAME_MAX, "%s.damaged-%u", name, ++number);
	while (faccessat(directory, aside, F_OK, 0) == 0);
	return renameat(directory, name, directory, aside) == 0 ? 0 : errno;
}
