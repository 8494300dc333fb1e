#include "inspect.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/checkup.h"
#include "port/crew.h"
#include "port/eal.h"
#include "port/linux.h"
#include "port/port.h"
#include "port/tap_device.h"
#include "validate.h"
#include "xdp/attachment.h"
#include "xdp/clashes.h"
#include "xdp/host.h"

static void inspect_lcores(const struct settings *settings)
{
	checkup_begin("lcores");
	if (crew_reserve_cpus(settings))
		checkup_pass("%u, on CPUs that this process may use", settings->lcore_count);
}

static void inspect_carrier(const char *interface)
{
	struct ifreq request = {0};

	if (linux_ask(interface, SIOCGIFFLAGS, &request) && !(request.ifr_flags & IFF_RUNNING))
		log_warning("%s has no link: check its cable and the switch's port", interface);
}

static void inspect_hugepages(const struct checkup_question *question, const struct device *devices)
{
	const struct settings *settings = &question->settings;
	size_t bytes = ports_bytes(settings, devices), megabytes = howmany(bytes, 1 << 20);
	bool chosen;

	checkup_begin("hugepages");
	if (question->is_running) {
		checkup_pass("the running gateway has its memory");
		return;
	}
	if (!eal_choose_hugepages(devices, settings->port_count, settings->hugepages, bytes,
				  &chosen))
		return;
	if (chosen)
		checkup_pass("the %zu MB that are needed are free", megabytes);
	else if (settings->hugepages == HUGEPAGES_NEVER)
		checkup_pass("not used");
	else
		log_warning("fewer than the %zu MB needed are free, so slower small pages will be "
			    "used: reserve some with `rushgate-prepare apply`",
			    megabytes);
}

static void inspect_dpdk(const struct checkup_question *question)
{
	const struct settings *settings = &question->settings;
	struct device devices[SETTINGS_MAX_PORTS];

	for (unsigned i = 0; i < settings->port_count; i++) {
		const struct port_settings *port = &settings->ports[i];

		checkup_begin("port");
		if (device_inspect(&devices[i], port->device) &&
		    device_is_within_reach(&devices[i]))
			checkup_pass("%s is ready for DPDK", devices[i].name);
		if (devices[i].interface[0])
			inspect_carrier(devices[i].interface);
		if (!port->tap.name[0])
			continue;
		checkup_begin("tap");
		if (question->is_running || tap_device_is_possible(&port->tap))
			checkup_pass("the host gets %s", port->tap.name);
	}
	inspect_hugepages(question, devices);
}

static void inspect_xdp(struct checkup_question *question, const struct policy *policy)
{
	struct settings *settings = &question->settings;
	struct warnings warnings = {0};
	struct gate_rules rules;

	for (unsigned i = 0; i < settings->port_count; i++) {
		struct attachment port;

		checkup_begin("port");
		if (!attachment_inspect(&port, &settings->ports[i]) ||
		    !(question->is_running || attachment_is_free(&port)))
			continue;
		checkup_pass("%s is ready for XDP; receive queues: %u", port.interface,
			     port.queue_count);
		inspect_carrier(port.interface);
	}

	checkup_begin("host");
	gate_plan(&rules, settings);
	if (!host_can_run_xdp() || !host_share_addresses(&rules, settings, policy))
		return;
	clashes_warn(rules.ports, settings, policy, &warnings);
	for (unsigned i = 0; i < WARNINGS_MOST && warnings.texts[i][0]; i++)
		log_warning("%s", warnings.texts[i]);
	if (!warnings.texts[0][0])
		checkup_pass("it can run XDP, and uses nothing that Rushgate takes");
}

/* For the caller to free. NULL for a bad question. */
static struct policy *read_question(int file, struct checkup_question *question)
{
	struct stat status;

	if (fstat(file, &status) != 0 ||
	    pread(file, question, sizeof(*question), 0) != sizeof(*question) ||
	    !validate_settings(&question->settings))
		return NULL;

	ssize_t bytes = status.st_size - (ssize_t)sizeof(*question);
	struct policy *policy = bytes > 0 && bytes <= MESSAGE_MAX_BYTES ? malloc(bytes) : NULL;
	if (policy && pread(file, policy, bytes, sizeof(*question)) == bytes &&
	    validate_policy(policy, bytes))
		return policy;
	free(policy);
	return NULL;
}

bool inspect_box(int file)
{
	struct checkup_question question;
	struct policy *policy = read_question(file, &question);

	if (!policy) {
		log_error("it cannot read the configuration: install both programs from one build");
		return false;
	}
	inspect_lcores(&question.settings);
	if (question.settings.driver == DRIVER_XDP)
		inspect_xdp(&question, policy);
	else
		inspect_dpdk(&question);
	free(policy);
	return true;
}
