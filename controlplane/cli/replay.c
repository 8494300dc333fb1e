/* Gives `rushgate-replay` its order and the capture, and reports what comes back. */
#include "controlplane/cli/replay.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "controlplane/cli/observing.h"
#include "controlplane/config/syntax.h"
#include "controlplane/system.h"
#include "controlplane/text.h"

#define REPLAY_PROGRAM "rushgate-replay"
#define USUAL_MEMORY_BYTES 1000000000

struct job {
	const struct invocation *invocation;
	struct config *config;
	struct replay_order order;
	FILE *capture, *order_file, *answer;
	bool has_entries[LIST_COUNT];
	struct replay_outcome outcome;
};

/* "8080" or "198.18.0.10:8080", up to any "=". */
static bool parse_server(const char *text, struct replay_choice *choice)
{
	struct span server = {text, strcspn(text, "=")};
	uint64_t port;

	*choice = (struct replay_choice){.service = REPLAY_NO_SERVICE};
	if (!number_parse(server, &port))
		return choice->has_address = socket_address_parse(server, &choice->server);
	choice->server.port = (uint16_t)port;
	return port >= 1 && port <= UINT16_MAX;
}

void check_captured_server(const char *text)
{
	if (!parse_server(text, &(struct replay_choice){0}))
		MISUSE("\"%s\" is not a server; write it like 8080, 198.18.0.10:8080 or "
		       "8080=SERVICE",
		       text);
}

/* Unix time, or 0. */
static int64_t parse_start(const char *text)
{
	struct tm parts = {0};
	const char *end = strptime(text, "%Y-%m-%dT%H:%M:%S%z", &parts);
	long offset_s = parts.tm_gmtoff;
	int day = parts.tm_mday;
	int64_t unix_s = timegm(&parts) - offset_s;

	return end && !*end && parts.tm_mday == day && unix_s > 0 && unix_s <= UINT32_MAX ? unix_s
											  : 0;
}

void check_start(const char *text)
{
	if (!parse_start(text))
		MISUSE("\"%s\" is not a time with its offset; write it like "
		       "2027-01-01T09:59:30+08:00",
		       text);
}

/* This and the steps below return NULL, or an error. */
static json_t *name_service(const struct policy *policy, const char *name, uint16_t *service)
{
	for (unsigned i = 0; i < policy->listener_count; i++) {
		*service = policy->listeners[i].service;
		if (policy->listeners[i].protocol != PROTOCOL_TCP &&
		    span_equal(policy_span(policy, policy->services[*service].name), span_of(name)))
			return NULL;
	}
	return text_json_format(
		"the configuration has no HTTP service named \"%s\"; correct --server", name);
}

static json_t *read_choices(const struct job *job, struct replay_order *order)
{
	unsigned position = 0;
	json_t *error = NULL;
	const char *text;

	while (!error && (text = invocation_next_option(job->invocation, "server", &position))) {
		if (order->choice_count == REPLAY_MOST_CHOICES)
			MISUSE("give --server at most %d times", REPLAY_MOST_CHOICES);

		struct replay_choice *choice = &order->choices[order->choice_count++];
		parse_server(text, choice);
		if (strchr(text, '='))
			error = name_service(job->config->policy, strchr(text, '=') + 1,
					     &choice->service);
	}
	return error;
}

/* A route is named by itself or as SERVICE/ROUTE. False if none has the name. */
static bool mark_order_routes(const struct policy *policy, const char *name, bool *takes_stock)
{
	bool is_found = false;

	for (unsigned s = 0; s < policy->service_count; s++) {
		const struct policy_service *service = &policy->services[s];
		struct span prefix = policy_span(policy, service->name);
		bool names_service = strncmp(name, prefix.data, prefix.length) == 0 &&
				     name[prefix.length] == '/';

		for (unsigned r = service->routes.first; r < policy_unmatched_route(service); r++) {
			struct span route = policy_span(policy, policy->routes[r].name);

			if (span_equal(route, span_of(name)) ||
			    (names_service && span_equal(route, span_of(name + prefix.length + 1))))
				is_found = takes_stock[r] = true;
		}
	}
	return is_found;
}

static json_t *read_order_routes(const struct job *job, bool *takes_stock)
{
	const struct policy *policy = job->config->policy;
	const char *name;

	if (!invocation_option(job->invocation, "orders"))
		for (unsigned i = 0; i < policy->route_count; i++)
			takes_stock[i] = policy->routes[i].rules.stock.factor > 0;
	for (unsigned at = 0; (name = invocation_next_option(job->invocation, "orders", &at));)
		if (!mark_order_routes(policy, name, takes_stock))
			return text_json_format(
				"the configuration has no route named \"%s\"; correct --orders",
				name);
	return NULL;
}

/* In memory, since a policy holds secrets. A child inherits it. */
static FILE *scratch_file(void)
{
	return must_have(fdopen(memfd_create("replay", 0), "w+"));
}

static json_t *write_order(struct job *job)
{
	const char *delay = invocation_option(job->invocation, "backend-delay");
	const char *start = invocation_option(job->invocation, "start");
	const struct redis_config *redis = &job->config->redis;
	struct replay_order *order = &job->order;

	*order = (struct replay_order){
		.settings = job->config->settings,
		.policy_bytes = policy_bytes(job->config->policy),
		.memory_bytes = amount_option(job->invocation, "memory", USUAL_MEMORY_BYTES),
		.stock_has_slots = key_template_slot_mask(&redis->stock_key) != 0,
		.missing_stock_is_sold_out = redis->missing_is_sold_out,
		.start_unix_s = start ? parse_start(start) : 0,
	};
	json_t *error = read_choices(job, order) ?: read_order_routes(job, order->takes_stock);

	if (delay)
		duration_parse(delay, &order->backend_delay_ms);
	job->order_file = scratch_file();
	fwrite(order, sizeof(*order), 1, job->order_file);
	fwrite(job->config->policy, order->policy_bytes, 1, job->order_file);
	if (!error)
		error = replay_write_state(job->order_file, job->invocation, job->config,
					   job->has_entries);
	if (!error && (fflush(job->order_file) != 0 || ferror(job->order_file)))
		return text_json_format("cannot hold the lists: %m");
	return error;
}

/* The capture is read twice, so a pipe's bytes go to a temporary file first. */
static json_t *open_capture(struct job *job)
{
	const char *path = job->invocation->operand;
	FILE *source = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
	char block[BUFSIZ];
	size_t length;

	if (!source)
		return text_json_format("cannot read %s: %m; check the path and its permissions",
					path);
	if (lseek(fileno(source), 0, SEEK_CUR) >= 0) {
		job->capture = source;
		return NULL;
	}
	job->capture = tmpfile();
	while (job->capture && !ferror(job->capture) &&
	       (length = fread(block, 1, sizeof(block), source)) > 0)
		fwrite(block, 1, length, job->capture);

	json_t *error = NULL;
	if (!job->capture || fflush(job->capture) != 0 || ferror(job->capture) || ferror(source))
		error = text_json_format(
			"cannot copy %s to a temporary file: %m; save it to a file", path);
	if (source != stdin)
		fclose(source);
	return error;
}

static _Noreturn void become_player(const struct job *job)
{
	char path[PATH_MAX + sizeof(REPLAY_PROGRAM)] = "", descriptor[16];

	if (readlink("/proc/self/exe", path, PATH_MAX - 1) > 0)
		stpcpy(strrchr(path, '/') + 1, REPLAY_PROGRAM);
	snprintf(descriptor, sizeof(descriptor), "%d", fileno(job->order_file));
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(fileno(job->capture), STDIN_FILENO);
	fcntl(STDIN_FILENO, F_SETFD, 0);
	dup2(fileno(job->answer), STDOUT_FILENO);
	execl(path, path, descriptor, NULL);
	log_error("cannot run %s: %m; install it beside rushgate, with `meson install`", path);
	_exit(EXIT_FAILURE);
}

static json_t *play(struct job *job)
{
	int status;

	job->answer = scratch_file();

	pid_t child = fork();
	if (child == 0)
		become_player(job);
	if (child < 0 || waitpid(child, &status, 0) != child)
		return text_json_format("cannot run " REPLAY_PROGRAM ": %m");
	if (WIFSIGNALED(status))
		return text_json_format(REPLAY_PROGRAM " ended: %s", strsignal(WTERMSIG(status)));
	rewind(job->answer);
	if (status != 0 || fread(&job->outcome, sizeof(job->outcome), 1, job->answer) != 1)
		return text_json_format(REPLAY_PROGRAM " has failed");
	if (job->outcome.failure[0])
		return text_json_format("%s: %s", job->invocation->operand, job->outcome.failure);
	return NULL;
}

static json_t *load_config(struct job *job)
{
	struct config_error error;
	char text[CONFIG_MESSAGE_BYTES];

	job->config = config_load_for_replay(job->invocation->config_path, &error);
	if (!job->config)
		return text_json(span_of(error.message));
	for (unsigned i = 0; i < job->config->warning_count; i++)
		log_warning("%s",
			    text_printable(span_of(job->config->warnings[i]), text, sizeof(text)));
	job->config->settings.lcore_count = 1;
	return NULL;
}

static int report(const struct job *job)
{
	json_t *report = replay_describe(job->config, &job->order, &job->outcome, job->has_entries);

	if (job->invocation->json)
		print_json(report);
	else
		replay_print(report);
	json_decref(report);
	if (job->outcome.tally.connections > 0)
		return EXIT_SUCCESS;
	fflush(stdout);
	log_error("%s holds no client of a plain HTTP server%s", job->invocation->operand,
		  invocation_option(job->invocation, "server") ? " that --server names" : "");
	return EXIT_FAILURE;
}

int replay_capture_file(const struct invocation *invocation)
{
	struct job *job = NEW(struct job);

	job->invocation = invocation;

	json_t *error = load_config(job) ?: write_order(job) ?: open_capture(job) ?: play(job);
	int status = error ? print_failure(invocation, error) : report(job);
	FILE *files[] = {job->capture, job->order_file, job->answer};

	for (size_t i = 0; i < ARRAY_LENGTH(files); i++)
		if (files[i])
			fclose(files[i]);
	if (job->config)
		config_free(job->config);
	free(job);
	return status;
}
