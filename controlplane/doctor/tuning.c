#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/checkup.h"
#include "controlplane/doctor/checks.h"

#define CPU_FOLDER "/sys/devices/system/cpu"
#define LINE_BYTES 4096
#define MOST_IRQS_NAMED 8

/* The first line of a file, or "". Returns `line`. */
static PRINTF_LIKE(2) char *read_line(char line[LINE_BYTES], const char *path_format, ...)
{
	char path[PATH_MAX];
	va_list arguments;

	va_start(arguments, path_format);
	vsnprintf(path, sizeof(path), path_format, arguments);
	va_end(arguments);

	FILE *file = fopen(path, "re");
	if (!file || !fgets(line, LINE_BYTES, file))
		*line = '\0';
	if (file)
		fclose(file);
	line[strcspn(line, "\n")] = '\0';
	return line;
}

/* Whether a list like "0-3,8" names the CPU. */
static bool list_has(const char *list, unsigned cpu)
{
	unsigned first, last;

	for (const char *part = list; part; part = strchr(part, ',')) {
		part += *part == ',';

		int numbers = sscanf(part, "%u-%u", &first, &last);
		if (numbers > 0 && cpu >= first && cpu <= (numbers == 2 ? last : first))
			return true;
	}
	return false;
}

static unsigned count_lcores_in(const char *list, const struct settings *settings)
{
	unsigned count = 0;

	for (unsigned i = 0; i < settings->lcore_count; i++)
		count += list_has(list, settings->lcore_cpus[i]);
	return count;
}

const char *lcores_format(const struct settings *settings, char text[CPU_LIST_BYTES])
{
	size_t used = 0;

	*text = '\0';
	for (unsigned i = 0; i < settings->lcore_count; i++)
		if (!list_has(text, settings->lcore_cpus[i]))
			used += snprintf(text + used, CPU_LIST_BYTES - used, "%s%u",
					 used ? "," : "", settings->lcore_cpus[i]);
	return text;
}

bool port_pci_address(const struct port_settings *port, char address[PCI_ADDRESS_BYTES])
{
	unsigned domain, bus, slot, function;

	if (sscanf(port->device, "%5x:%2x:%2x.%1x", &domain, &bus, &slot, &function) != 4) {
		domain = 0;
		if (sscanf(port->device, "%2x:%2x.%1x", &bus, &slot, &function) != 3)
			return false;
	}
	snprintf(address, PCI_ADDRESS_BYTES, "%04x:%02x:%02x.%x", domain & 0xfffff, bus & 0xff,
		 slot & 0xff, function & 0xf);
	return true;
}

static void check_cores(const struct settings *settings)
{
	char siblings[LINE_BYTES];

	checkup_begin("cores");
	for (unsigned i = 0; i < settings->lcore_count; i++) {
		unsigned cpu = settings->lcore_cpus[i];

		read_line(siblings, CPU_FOLDER "/cpu%u/topology/thread_siblings_list", cpu);
		for (unsigned other = i + 1; other < settings->lcore_count; other++) {
			if (settings->lcore_cpus[other] != cpu &&
			    !list_has(siblings, settings->lcore_cpus[other]))
				continue;
			log_warning("the lcores on CPUs %u and %u share one core; choose CPUs that "
				    "differ in the CORE column of `lscpu -e`",
				    cpu, settings->lcore_cpus[other]);
			return;
		}
	}
	checkup_pass("no two lcores share one");
}

static void check_isolation(const struct settings *settings)
{
	char isolated[LINE_BYTES], cpus[CPU_LIST_BYTES];

	checkup_begin("isolation");
	lcores_format(settings, cpus);
	if (count_lcores_in(read_line(isolated, CPU_FOLDER "/isolated"), settings) ==
	    settings->lcore_count)
		checkup_pass("the scheduler leaves CPUs %s alone", cpus);
	else
		log_warning("other tasks may run on the lcores; boot with "
			    "isolcpus=managed_irq,domain,%s nohz_full=%s rcu_nocbs=%s",
			    cpus, cpus, cpus);
}

static void check_governor(const struct settings *settings)
{
	char governor[LINE_BYTES] = "";

	checkup_begin("governor");
	for (unsigned i = 0; i < settings->lcore_count; i++) {
		unsigned cpu = settings->lcore_cpus[i];

		read_line(governor, CPU_FOLDER "/cpu%u/cpufreq/scaling_governor", cpu);
		if (*governor && strcmp(governor, "performance") != 0) {
			log_warning("CPU %u has %.40s, and is slow when a rush begins; run "
				    "`rushgate-prepare apply`",
				    cpu, governor);
			return;
		}
	}
	checkup_pass("%s", *governor ? governor : "the kernel does not scale these CPUs");
}

static void check_irqs(const struct settings *settings)
{
	char cpus[LINE_BYTES], named[MOST_IRQS_NAMED * sizeof(", 4294967295")] = "";
	unsigned count = 0, irq;
	glob_t found = {0};

	checkup_begin("irqs");
	glob("/proc/irq/*/smp_affinity_list", 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		/* The old timer and the cascade cannot be moved, and do not fire. */
		if (sscanf(found.gl_pathv[i], "/proc/irq/%u", &irq) != 1 || irq == 0 || irq == 2 ||
		    count_lcores_in(read_line(cpus, "%s", found.gl_pathv[i]), settings) == 0)
			continue;
		if (count++ < MOST_IRQS_NAMED)
			snprintf(named + strlen(named), sizeof(named) - strlen(named), "%s%u",
				 *named ? ", " : "", irq);
	}
	globfree(&found);
	if (count == 0)
		checkup_pass("none can interrupt an lcore");
	else
		log_warning(
			"IRQ %s%s may interrupt an lcore; run `rushgate-prepare apply`, and for "
			"those that it cannot move boot with isolcpus=managed_irq",
			named, count > MOST_IRQS_NAMED ? " and more" : "");
}

static long free_hugepages_on(long node)
{
	char pattern[PATH_MAX], line[LINE_BYTES];
	glob_t found = {0};
	long pages = 0;

	snprintf(pattern, sizeof(pattern),
		 "/sys/devices/system/node/node%ld/hugepages/*/free_hugepages", node);
	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		pages += strtol(read_line(line, "%s", found.gl_pathv[i]), NULL, 10);
	globfree(&found);
	return pages;
}

static void check_node(const struct settings *settings, const struct port_settings *port)
{
	char address[PCI_ADDRESS_BYTES], folder[PATH_MAX / 2], line[LINE_BYTES];
	bool is_pci = port_pci_address(port, address);

	snprintf(folder, sizeof(folder),
		 is_pci ? "/sys/bus/pci/devices/%s" : "/sys/class/net/%s/device",
		 is_pci ? address : port->device);

	long node = *read_line(line, "%s/numa_node", folder) ? strtol(line, NULL, 10) : -1;
	if (node < 0)
		return;
	checkup_begin("numa");
	read_line(line, "%s/local_cpulist", folder);
	if (count_lcores_in(line, settings) < settings->lcore_count)
		log_warning("%s is on node %ld, and some lcores are not; choose `dataplane.lcores` "
			    "among CPUs %.200s",
			    port->device, node, line);
	else if (is_pci && settings->hugepages != HUGEPAGES_NEVER && free_hugepages_on(node) == 0)
		log_warning("%s is on node %ld, which has no free hugepages; run `rushgate-prepare "
			    "apply`",
			    port->device, node);
	else
		checkup_pass("%s and the lcores are on node %ld", port->device, node);
}

/* An lcore reads the clock on every turn. */
static void check_clock_source(void)
{
	static const char *const slow[] = {"hpet", "acpi_pm", "jiffies", "refined-jiffies"};
	char source[LINE_BYTES];

	checkup_begin("clock source");
	read_line(source, "/sys/devices/system/clocksource/clocksource0/current_clocksource");
	for (size_t i = 0; i < ARRAY_LENGTH(slow); i++) {
		if (strcmp(source, slow[i]) == 0) {
			log_warning(
				"%s is slow to read; find in `dmesg` why the kernel gave up the "
				"TSC, or boot with clocksource=tsc",
				slow[i]);
			return;
		}
	}
	checkup_pass("%.40s", *source ? source : "unknown");
}

void check_tuning(const struct settings *settings)
{
	for (unsigned i = 0; i < settings->port_count; i++)
		check_node(settings, &settings->ports[i]);
	check_cores(settings);
	check_isolation(settings);
	check_irqs(settings);
	check_governor(settings);
	check_clock_source();
}
