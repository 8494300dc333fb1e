/* The commands that read a configuration. */
#include "controlplane/cli/cli.h"
#include "controlplane/supervisor.h"
#include "controlplane/text.h"

static struct config *load_config(const struct invocation *invocation, bool must_serve)
{
	const char *path = invocation->config_path;
	struct config_error error;
	struct config *config =
		must_serve ? config_load_to_serve(path, NULL, &error) : config_load(path, &error);
	json_t *warnings = json_array(), *problem = NULL;
	char text[CONFIG_MESSAGE_BYTES];

	for (unsigned i = 0; config && i < config->warning_count; i++) {
		log_warning("%s", text_printable(span_of(config->warnings[i]), text, sizeof(text)));
		json_array_append_new(warnings, text_json(span_of(config->warnings[i])));
	}
	if (!config) {
		problem = text_json(span_of(error.message));
		print_error(problem);
	}

	json_t *report = json_pack("{sb so* so}", "valid", config != NULL, "error", problem,
				   "warnings", warnings);
	if (invocation->json)
		print_json(report);
	json_decref(report);
	return config;
}

int check_config(const struct invocation *invocation)
{
	struct config *config = load_config(invocation, false);

	if (!config)
		return EXIT_FAILURE;
	if (!invocation->json)
		printf("%s is valid\n", invocation->config_path);
	config_free(config);
	return EXIT_SUCCESS;
}

int run_gateway(const struct invocation *invocation)
{
	struct config *config = load_config(invocation, true);

	if (!config)
		return EXIT_FAILURE;

	int status = supervisor_run(config, invocation->socket_path ? invocation->socket_path
								    : config->socket_path);
	config_free(config);
	return status;
}
