/*
 * Reads the YAML configuration, with the files it names, and compiles it to the settings and the
 * policy that the dataplane runs. A config owns everything it points to. Only a reload changes it,
 * and then only its policy, lists and warnings.
 */
#pragma once

#include "common/policy.h"
#include "common/settings.h"
#include "controlplane/config/redis_config.h"

#define CONFIG_DEFAULT_SOCKET "/run/rushgate/control.sock"
#define CONFIG_DEFAULT_STATE_DIR "/var/lib/rushgate"
#define CONFIG_MESSAGE_BYTES 1024
#define CONFIG_MAX_WARNINGS 32

/* "FILE:LINE: KEY: what is wrong; what to do". */
struct config_error {
	char message[CONFIG_MESSAGE_BYTES];
};

/* Without host bits. A prefix may repeat. */
struct prefix_array {
	struct prefix *prefixes;
	size_t count;
	size_t capacity;
};

struct list_config {
	struct prefix_array entries;
	struct prefix_array from_files;
};

/* `control.user` and `control.group`, as this machine numbers them. */
struct identity {
	bool has_user;
	bool has_socket_group;
	uid_t user;
	gid_t user_group;
	gid_t socket_group;
	char user_name[256];
};

struct verdict_log_config {
	char *path; /* or NULL */
	uint32_t lines_per_second;
};

struct config {
	struct settings settings;
	struct policy *policy;
	char *path;           /* of the file it was read from */
	char *fixed_settings; /* see fixed.h */
	char *socket_path;
	char *state_dir;
	struct identity identity;
	struct socket_address metrics; /* port 0: none */
	struct verdict_log_config verdict_log;
	struct redis_config redis;
	struct list_config blacklist;
	struct list_config allowlist;
	/* What was skipped, such as bad lines of list files. */
	char *warnings[CONFIG_MAX_WARNINGS];
	unsigned warning_count;
};

/* Both return NULL and fill `error` on failure. Relative paths start from the file's folder. */
struct config *config_load(const char *path, struct config_error *error);
/* On any machine: it reads no certificate, password or user, and does without missing secrets. */
struct config *config_load_for_replay(const char *path, struct config_error *error);
/* Relative paths start from the working directory. */
struct config *config_parse(const char *yaml, struct config_error *error);
/*
 * As config_load, but the passing of time keeps no service down: a certificate that has expired is
 * only a warning at a start, when `running` is NULL, or if `running` serves it already.
 */
struct config *config_load_to_serve(const char *path, const struct policy *running,
				    struct config_error *error);
void config_free(struct config *config);
