#include "port/eal.h"

#include <glob.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rte_dev.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_log.h>

#include "common/log.h"

/* Drivers keep some of what they allocate while a port opens, even after it closes. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#define overlook_leaks __lsan_disable
#define look_for_leaks __lsan_enable
#else
#define overlook_leaks() ((void)0)
#define look_for_leaks() ((void)0)
#endif

#define MEGABYTE ((size_t)1 << 20)

struct command_line {
	char *words[24];
	int count;
	char text[8192];
	size_t used;
};

static int real_stderr = -1;
static int held_back = -1;
static char probe_complaint[256];

void eal_mute(void)
{
	real_stderr = dup(STDERR_FILENO);
	held_back = memfd_create("dpdk-log", MFD_CLOEXEC);
	dup2(held_back, STDERR_FILENO);
	rte_log_set_global_level(RTE_LOG_ERR);
	overlook_leaks();
}

const char *eal_unmute(void)
{
	static char text[4096];
	ssize_t length = pread(held_back, text, sizeof(text) - 1, 0);

	/* Drivers also log from the packet loop, which must never wait for a terminal. */
	rte_log_set_global_level(RTE_LOG_CRIT);
	dup2(real_stderr, STDERR_FILENO);
	close(real_stderr);
	close(held_back);
	look_for_leaks();

	/* The kernel's own reason is best. Failing that, later lines only pass the first one on. */
	text[MAX(length, 0)] = '\0';
	char *line = strstr(text, "Kernel error message");
	if (!line)
		line = text;
	line[strcspn(line, "\n")] = '\0';
	if (*line)
		return line;
	return *probe_complaint ? probe_complaint : "the driver gave no reason";
}

static size_t free_hugepage_bytes(void)
{
	size_t total = 0;
	glob_t found;

	if (glob("/sys/kernel/mm/hugepages/hugepages-*kB/free_hugepages", 0, NULL, &found) != 0)
		return 0;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		size_t page_kilobytes = strtoul(strchr(found.gl_pathv[i], '-') + 1, NULL, 10);
		FILE *file = fopen(found.gl_pathv[i], "re");
		size_t pages;

		if (!file)
			continue;
		if (fscanf(file, "%zu", &pages) == 1)
			total += pages * page_kilobytes * 1024;
		fclose(file);
	}
	globfree(&found);
	return total;
}

static PRINTF_LIKE(2) void add_word(struct command_line *line, const char *format, ...)
{
	char *word = line->text + line->used;
	va_list arguments;

	va_start(arguments, format);
	line->used += vsnprintf(word, sizeof(line->text) - line->used, format, arguments) + 1;
	va_end(arguments);
	line->words[line->count++] = word;
}

/* EAL pins its caller as the main lcore, so it is told the CPUs that the caller already has. */
static void add_own_cpus(struct command_line *line)
{
	char list[CPU_SETSIZE * sizeof(",1023")] = "";
	size_t length = 0;
	cpu_set_t cpus;

	sched_getaffinity(0, sizeof(cpus), &cpus);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &cpus))
			length += snprintf(list + length, sizeof(list) - length, ",%d", cpu);
	add_word(line, "--lcores=0@(%s)", list + 1);
}

static void add_pci_devices(struct command_line *line, const struct device *devices, unsigned count)
{
	bool any = false;

	for (unsigned i = 0; i < count; i++) {
		if (devices[i].kind == DEVICE_PCI) {
			add_word(line, "--allow=%s", devices[i].text);
			any = true;
		}
	}
	if (!any)
		add_word(line, "--no-pci");
}

/* Neither form shares a file with another process, so any number of gateways can run. */
static void add_memory(struct command_line *line, bool hugepages, size_t bytes)
{
	if (hugepages) {
		add_word(line, "--in-memory");
		return;
	}
	add_word(line, "--no-huge");
	add_word(line, "--no-shconf");
	add_word(line, "--iova-mode=va");
	add_word(line, "-m%zu", howmany(bytes, MEGABYTE));
}

bool eal_choose_hugepages(const struct device *devices, unsigned device_count,
			  enum hugepage_use use, size_t bytes, bool *chosen)
{
	size_t free_bytes = free_hugepage_bytes();
	bool needed = use == HUGEPAGES_ALWAYS;

	for (unsigned i = 0; i < device_count; i++) {
		if (devices[i].needs_hugepages && use == HUGEPAGES_NEVER) {
			log_error("PCI device %s is bound to a UIO driver, which needs hugepages: "
				  "remove `hugepages: false`, or bind it to vfio-pci",
				  devices[i].name);
			return false;
		}
		needed |= devices[i].needs_hugepages;
	}
	*chosen = use != HUGEPAGES_NEVER && free_bytes >= bytes;
	if (*chosen || !needed)
		return true;
	log_error("%zu MB of hugepages are needed and %zu MB are free: add some with "
		  "`rushgate-prepare apply` or `sysctl vm.nr_hugepages=N`%s",
		  howmany(bytes, MEGABYTE), free_bytes / MEGABYTE,
		  use == HUGEPAGES_ALWAYS ? ", or set `hugepages: false`" : "");
	return false;
}

bool eal_start(const struct device *devices, unsigned device_count, enum hugepage_use hugepages,
	       size_t bytes)
{
	static struct command_line line;
	bool huge;

	if (!eal_choose_hugepages(devices, device_count, hugepages, bytes, &huge))
		return false;
	add_word(&line, "rushgate-dataplane");
	add_word(&line, "--log-level=error");
	add_word(&line, "--no-telemetry");
	add_word(&line, "--file-prefix=rushgate-%d", getpid());
	add_own_cpus(&line);
	add_pci_devices(&line, devices, device_count);
	add_memory(&line, huge, bytes);

	/* libxdp's dispatcher would leave pinned programs in /sys/fs/bpf after a crash. */
	setenv("LIBXDP_SKIP_DISPATCHER", "1", 1);
	rte_openlog_stream(stderr); /* and not syslog too */
	eal_mute();
	bool started = rte_eal_init(line.count, line.words) >= 0;
	const char *complaint = eal_unmute();

	/* EAL makes this folder even when it has nothing to put there. */
	rmdir(rte_eal_get_runtime_dir());
	if (!started) {
		log_error(
			"DPDK cannot start (%s): run as root, and check `dataplane.hugepages` and "
			"each port's `device`",
			complaint);
		return false;
	}
	/* A PCI device that fails to probe does not fail the start, so its reason is kept. */
	snprintf(probe_complaint, sizeof(probe_complaint), "%s", complaint);
	return true;
}

bool eal_has_hugepages(void)
{
	return rte_eal_has_hugepages();
}

bool eal_probe(const struct device *device, uint16_t *port_id)
{
	struct rte_dev_iterator matches;

	if (device->kind != DEVICE_PCI)
		return rte_dev_probe(device->text) == 0 &&
		       rte_eth_dev_get_port_by_name(device->name, port_id) == 0;

	/* A PCI driver may give its port any name. */
	if (rte_eth_iterator_init(&matches, device->name) != 0)
		return false;
	*port_id = rte_eth_iterator_next(&matches);
	rte_eth_iterator_cleanup(&matches);
	return *port_id != RTE_MAX_ETHPORTS;
}

void eal_join_thread(void)
{
	_Static_assert(RTE_MAX_LCORE > SETTINGS_MAX_LCORES, "every lcore can be registered");
	rte_thread_register();
}
