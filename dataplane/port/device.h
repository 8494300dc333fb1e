/*
 * A port's `device` string, and what Linux knows about the thing it names. DPDK reports most
 * mistakes as "invalid argument", so this is where they become a line that says what to do.
 */
#pragma once

#include <net/if.h>

#include "common/settings.h"

enum device_kind {
	DEVICE_PCI,
	DEVICE_AF_XDP,
	DEVICE_AF_PACKET,
	DEVICE_TAP,
	DEVICE_OTHER_VIRTUAL,
};

struct device {
	const char *text; /* borrowed: as configured */
	enum device_kind kind;
	char name[SETTINGS_DEVICE_BYTES]; /* without arguments */
	char interface[IF_NAMESIZE];      /* that af_xdp or af_packet attaches to */
	/* Queues that the kernel fills whether we read them or not. 0: the number is ours to pick.
	 */
	uint16_t fixed_queues;
	bool needs_hugepages;
};

/* Finds what can be found wrong before DPDK starts. Logs one line and returns false if anything. */
bool device_inspect(struct device *device, const char *text);

/* Likewise, for our privileges and its IOMMU group. A start tries first, and asks afterwards. */
bool device_is_within_reach(const struct device *device);

/* Logs the likeliest reason why DPDK, with this complaint, could not open the device. */
void device_explain_failure(const struct device *device, const char *complaint);
