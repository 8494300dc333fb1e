#include "controlplane/config/config.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/un.h>

#include "controlplane/config/fixed.h"
#include "controlplane/config/rules.h"
#include "controlplane/config/scope.h"
#include "controlplane/config/sections.h"

#define MAX_FILE_BYTES ((size_t)16 << 20)
#define MAX_TIMEOUT_MS (UINT64_C(7) * 86400000)
#define DEFAULT_LOG_LINES_PER_SECOND 100

static void set_string(const struct value *value, char **field, const char *text)
{
	free(*field);
	*field = strdup(text);
	value_allocated(value, *field);
}

static void read_path(const struct value *value, void *field)
{
	set_string(value, field, value_path(value));
}

static void read_socket_path(const struct value *value, void *field)
{
	size_t most = sizeof((struct sockaddr_un){0}.sun_path) - 1;

	if (strlen(value_path(value)) > most)
		value_fail(value,
			   "a socket's whole path holds at most %zu bytes; choose a shorter "
			   "one than %s",
			   most, value_path(value));
	read_path(value, field);
}

/* The kernel serves this one, so unlike a service's it may be a wildcard. */
static void read_metrics_address(const struct value *value, void *field)
{
	if (!socket_address_parse(span_of(value_text(value)), field))
		value_fail(value,
			   "\"%.80s\" is not a numeric address with a port; write it like "
			   "\"127.0.0.1:9470\", \"0.0.0.0:9470\" or \"[::1]:9470\"",
			   value_text(value));
}

static void read_blacklist_action(const struct value *value, void *unused)
{
	(void)unused;
	policy_of(value)->blacklist_action =
		value_choice(value, CHOICES("drop", "refuse", "disguise"));
}

static void read_timeout(const struct value *value, void *field)
{
	uint64_t timeout_ms;

	if (!duration_parse(value_text(value), &timeout_ms) || timeout_ms > MAX_TIMEOUT_MS)
		value_fail(value,
			   "\"%.80s\" is not a duration from 1ms to 7d; write it like 500ms, "
			   "30s or 2min",
			   value_text(value));
	*(uint32_t *)field = (uint32_t)timeout_ms;
}

static void read_policy_section(const struct value *value, void *unused)
{
	(void)unused;
	read_section(value, policy_of(value));
}

static const struct key verdict_log_keys[] = {
	{"file", read_path, offsetof(struct verdict_log_config, path),
	 .required = "/var/log/rushgate/verdicts.jsonl"},
	{"lines_per_second", read_uint32, offsetof(struct verdict_log_config, lines_per_second),
	 .least = 1, .most = 2000},
	{0},
};

static const struct key control_keys[] = {
	{"socket", read_socket_path, .offset = offsetof(struct config, socket_path)},
	{"state_dir", read_path, .offset = offsetof(struct config, state_dir)},
	{"user", read_control_user, .offset = offsetof(struct config, identity)},
	{"group", read_control_group, .offset = offsetof(struct config, identity)},
	{"metrics", read_metrics_address, .offset = offsetof(struct config, metrics)},
	{"verdict_log", read_section, offsetof(struct config, verdict_log),
	 .keys = verdict_log_keys},
	{0},
};

static const struct key blacklist_keys[] = {
	{"files", read_list_files, .offset = offsetof(struct list_config, from_files)},
	{"entries", read_list_entries, .offset = offsetof(struct list_config, entries)},
	{"action", .read = read_blacklist_action},
	{0},
};

static const struct key allowlist_keys[] = {
	{"files", read_list_files, .offset = offsetof(struct list_config, from_files)},
	{"entries", read_list_entries, .offset = offsetof(struct list_config, entries)},
	{0},
};

static const struct key timeout_keys[] = {
#define X(name, preset_ms) \
	{#name, read_timeout, .offset = offsetof(struct policy, timeouts.name##_ms)},
	TIMEOUTS(X)
#undef X
		{0},
};

static const struct key size_keys[] = {
#define X(name, preset, low, high) \
	{#name, read_uint32, offsetof(struct policy, sizes.name), .least = (low), .most = (high)},
	SIZE_LIMITS(X)
#undef X
		{0},
};

/* Ports come before the pools that they must reach, and pools before the services that use them. */
static const struct key top_keys[] = {
	{"dataplane", read_section, offsetof(struct config, settings), .keys = dataplane_keys},
	{"ports", read_ports, offsetof(struct config, settings),
	 .required = "[{device: \"0000:3b:00.0\", addresses: [198.18.0.1/24]}]"},
	{"control", read_section, .keys = control_keys},
	{"redis", read_redis, .offset = offsetof(struct config, redis)},
	{"pools", read_pools, .required = "[{name: shop, servers: [\"198.18.0.10:8080\"]}]"},
	{"secret_file", .read = read_secret_file},
	{"services", read_services,
	 .required = "[{name: shop, listen: \"198.18.0.1:80\", pool: shop}]"},
	{"responses", .read = read_responses},
	{"timeouts", read_policy_section, .keys = timeout_keys},
	{"sizes", read_policy_section, .keys = size_keys},
	{"blacklist", read_section, offsetof(struct config, blacklist), .keys = blacklist_keys},
	{"allowlist", read_section, offsetof(struct config, allowlist), .keys = allowlist_keys},
	{0},
};

static void set_defaults(const struct value *root, struct config *config)
{
	/* Room for the most text keeps pointers into the policy valid; unused pages cost nothing.
	 */
	config->policy = calloc(1, sizeof(struct policy) + POLICY_MAX_TEXT_BYTES);
	value_allocated(root, config->policy);
#define X(name, preset_ms) config->policy->timeouts.name##_ms = (preset_ms);
	TIMEOUTS(X)
#undef X
#define X(name, preset, least, most) config->policy->sizes.name = (preset);
	SIZE_LIMITS(X)
#undef X
	replies_set_defaults(root);
	settings_set_defaults(&config->settings);
	config->verdict_log.lines_per_second = DEFAULT_LOG_LINES_PER_SECOND;
	set_string(root, &config->socket_path, CONFIG_DEFAULT_SOCKET);
	set_string(root, &config->state_dir, CONFIG_DEFAULT_STATE_DIR);
}

static bool read_document(struct reader *reader, struct span yaml)
{
	if (setjmp(reader->failed))
		return false;

	struct value root = reader_open(reader, yaml);
	reader->config = value_allocated(&root, calloc(1, sizeof(struct config)));
	set_defaults(&root, reader->config);
	value_read_mapping(&root, top_keys, reader->config);
	name_fleet_rules(reader->config->policy);
	set_string(&root, &reader->config->path, reader->file_name);
	fixed_settings_note(&root);
	return true;
}

static struct config *compile(struct span yaml, struct reader reader)
{
	char name_copy[PATH_MAX], folder[PATH_MAX];

	snprintf(name_copy, sizeof(name_copy), "%s", reader.file_name);
	reader.folder = realpath(dirname(name_copy), folder) ? folder : ".";
	bool compiled = read_document(&reader, yaml);

	yaml_document_delete(&reader.document);
	free(reader.path);
	free(reader.contents);
	if (compiled)
		return reader.config;
	config_free(reader.config);
	return NULL;
}

struct config *config_parse(const char *yaml, struct config_error *error)
{
	return compile(span_of(yaml),
		       (struct reader){.file_name = "configuration", .error = error});
}

static struct config *load(struct reader reader)
{
	const char *path = reader.file_name;
	struct config_error *error = reader.error;
	size_t length;
	char *yaml = file_read(path, MAX_FILE_BYTES, &length);

	if (!yaml) {
		snprintf(error->message, sizeof(error->message), "cannot read %s: %m; %s", path,
			 errno == EFBIG
				 ? "keep it under 16 MB, with long lists in files of their own"
				 : "check the path and its permissions");
		return NULL;
	}
	struct config *config = compile((struct span){yaml, length}, reader);
	free(yaml);
	return config;
}

struct config *config_load_for_replay(const char *path, struct config_error *error)
{
	return load((struct reader){.file_name = path, .error = error, .is_for_replay = true});
}

struct config *config_load(const char *path, struct config_error *error)
{
	return load((struct reader){.file_name = path, .error = error});
}

struct config *config_load_to_serve(const char *path, const struct policy *running,
				    struct config_error *error)
{
	return load((struct reader){
		.file_name = path, .error = error, .must_serve = true, .running = running});
}

void config_free(struct config *config)
{
	if (!config)
		return;
	for (unsigned i = 0; i < config->warning_count; i++)
		free(config->warnings[i]);
	free(config->blacklist.entries.prefixes);
	free(config->blacklist.from_files.prefixes);
	free(config->allowlist.entries.prefixes);
	free(config->allowlist.from_files.prefixes);
	redis_config_release(&config->redis);
	free(config->path);
	free(config->fixed_settings);
	free(config->socket_path);
	free(config->state_dir);
	free(config->verdict_log.path);
	free(config->policy);
	free(config);
}
