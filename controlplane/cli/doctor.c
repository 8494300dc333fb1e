#include "controlplane/cli/doctor.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/checkup.h"
#include "controlplane/doctor/checks.h"
#include "controlplane/doctor/findings.h"
#include "controlplane/sockets.h"
#include "controlplane/supervisor.h"

struct patient {
	const struct config *config;
	const char *socket_path;
	bool is_running;
};

static void run_dataplane_checks(const void *context)
{
	const struct patient *patient = context;
	const struct policy *policy = patient->config->policy;
	struct checkup_question question = {patient->config->settings, patient->is_running};
	int file = memfd_create("rushgate-question", 0);

	/* A short file is refused by its reader. */
	if (write(file, &question, sizeof(question)) > 0)
		(void)!write(file, policy, policy_bytes(policy));
	dup2(file, STDIN_FILENO);
	supervisor_become_dataplane(CHECKUP_ARGUMENT);
}

static void run_own_checks(const void *context)
{
	const struct patient *patient = context;

	signal(SIGPIPE, SIG_IGN);
	check_tuning(&patient->config->settings);
	check_surroundings(patient->config, patient->socket_path, patient->is_running);
	if (patient->config->redis.configured)
		check_redis(&patient->config->redis);
}

static bool is_listening(const char *socket_path)
{
	int probe = socket_connect(socket_path, SOCK_NONBLOCK);

	if (probe >= 0)
		close(probe);
	return probe >= 0;
}

static void examine(json_t *findings, const struct config *config, const char *socket_path)
{
	struct patient patient = {config, socket_path, is_listening(socket_path)};

	for (unsigned i = 0; i < config->warning_count; i++)
		findings_add(findings, "configuration", "warning", config->warnings[i], "; ");
	if (config->warning_count == 0)
		findings_add(findings, "configuration", "ok", "valid", NULL);
	findings_gather(findings,
			&(struct examination){"dataplane", ": ", run_dataplane_checks, &patient});
	findings_gather(findings, &(struct examination){"box", "; ", run_own_checks, &patient});
}

/* NVIDIA's cards are driven through their kernel driver. */
static bool wants_vfio(const char *address)
{
	char path[PATH_MAX], driver[PATH_MAX] = "";

	snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/driver", address);
	return readlink(path, driver, sizeof(driver) - 1) < 0 || !strstr(driver, "/mlx");
}

static json_t *preparation(const struct settings *settings)
{
	char cpus[CPU_LIST_BYTES], address[PCI_ADDRESS_BYTES], *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);

	fprintf(out, "rushgate-prepare apply --lcores %s", lcores_format(settings, cpus));
	for (unsigned i = 0; i < settings->port_count; i++)
		if (port_pci_address(&settings->ports[i], address) && wants_vfio(address))
			fprintf(out, " --vfio %s", address);
	if (settings->driver == DRIVER_XDP || settings->hugepages == HUGEPAGES_NEVER)
		fputs(" --hugepages 0", out);
	fclose(out);

	json_t *command = json_string(text);
	free(text);
	return command;
}

static size_t count_with(const json_t *findings, const char *key, const char *words)
{
	const json_t *finding;
	size_t index, count = 0;

	json_array_foreach (findings, index, finding)
		count += strstr(json_string_value(json_object_get(finding, key)) ?: "", words) !=
			 NULL;
	return count;
}

static void print_report(const json_t *report)
{
	const json_t *findings = json_object_get(report, "findings"), *finding;
	size_t index;

	json_array_foreach (findings, index, finding) {
		const json_t *remedy = json_object_get(finding, "remedy");

		printf("%-8s %s: %s\n", PRINTABLE(json_object_get(finding, "level")),
		       PRINTABLE(json_object_get(finding, "subject")),
		       PRINTABLE(json_object_get(finding, "text")));
		if (remedy)
			printf("%-8s remedy: %s\n", "", PRINTABLE(remedy));
	}
	printf("\nproblems: %zu, warnings: %zu\n", count_with(findings, "level", "problem"),
	       count_with(findings, "level", "warning"));
	if (count_with(findings, "remedy", "rushgate-prepare") > 0)
		printf("for this configuration: sudo %s\n",
		       PRINTABLE(json_object_get(report, "prepare")));
}

int examine_box(const struct invocation *invocation)
{
	struct config_error error;
	struct config *config = config_load_to_serve(invocation->config_path, NULL, &error);
	json_t *findings = json_array();

	if (config)
		examine(findings, config, invocation->socket_path ?: config->socket_path);
	else
		findings_add(findings, "configuration", "problem", error.message, "; ");

	bool is_ready = count_with(findings, "level", "problem") == 0;
	json_t *report = json_pack("{sb so so*}", "ready", is_ready, "findings", findings,
				   "prepare", config ? preparation(&config->settings) : NULL);
	if (invocation->json)
		print_json(report);
	else
		print_report(report);
	json_decref(report);
	config_free(config);
	return is_ready ? EXIT_SUCCESS : EXIT_FAILURE;
}
