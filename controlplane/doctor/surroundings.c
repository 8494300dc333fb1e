#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/timex.h>
#include <unistd.h>

#include "common/checkup.h"
#include "controlplane/doctor/checks.h"
#include "controlplane/metrics/listener.h"

/* Whether the directory can be written, or else the nearest one above it that exists. */
static bool can_make(const char *directory)
{
	char copy[PATH_MAX], *place = copy;
	struct stat status;

	snprintf(copy, sizeof(copy), "%s", directory);
	while (stat(place, &status) != 0) {
		if (errno != ENOENT)
			return false;
		place = dirname(place);
	}
	errno = ENOTDIR;
	return S_ISDIR(status.st_mode) && access(place, W_OK | X_OK) == 0;
}

static bool check_directory(const char *directory, const char *setting)
{
	if (can_make(directory))
		return true;
	log_error("cannot write in %s (%m); run as root, or set %s to a place you can write",
		  directory, setting);
	return false;
}

static bool check_place_of(const char *file, const char *setting)
{
	char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", file);
	return check_directory(dirname(copy), setting);
}

static void check_files(const struct config *config, const char *socket_path)
{
	checkup_begin("files");

	bool are_writable = check_directory(config->state_dir, "control.state_dir");
	are_writable &= check_place_of(socket_path, "control.socket");
	if (config->verdict_log.path)
		are_writable &=
			check_place_of(config->verdict_log.path, "control.verdict_log.file");
	if (are_writable)
		checkup_pass("state goes to %s", config->state_dir);
}

static void check_metrics(const struct socket_address *address, bool is_running)
{
	char text[ADDRESS_TEXT_BYTES];

	checkup_begin("metrics");

	int listener = is_running ? -1 : listener_open(address);
	if (is_running || listener >= 0)
		checkup_pass("served on %s", socket_address_format(address, text));
	if (listener >= 0)
		close(listener);
}

static void check_time(void)
{
	checkup_begin("time");
	if (adjtimex(&(struct timex){0}) == TIME_ERROR)
		log_warning("the clock is not synchronised, and openings and bans go by it; run "
			    "chrony or systemd-timesyncd");
	else
		checkup_pass("synchronised");
}

void check_surroundings(const struct config *config, const char *socket_path, bool is_running)
{
	check_time();
	check_files(config, socket_path);
	if (config->metrics.port)
		check_metrics(&config->metrics, is_running);
}
