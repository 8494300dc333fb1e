/*
 * What moves frames between the box's ports and its engines: DPDK, or the kernel's XDP. The control
 * thread calls these; each driver has a packet loop of its own, so no frame pays for the choice.
 */
#pragma once

#include "common/message.h"
#include "port/lcore.h"

struct kernel_lists;

/* The first member of a driver's own state. */
struct driver {
	/*
	 * Makes a zeroed lcore, which lasts until `close`, and puts its output and the ports'
	 * traits in `engine`. NULL when memory is short.
	 */
	struct lcore *(*add_lcore)(struct driver *driver, struct engine_settings *engine);
	/* On the lcore's own thread. Returns once the crew is stopping. */
	void (*run)(struct lcore *lcore);
	/* Optional: ends an lcore's sleep. */
	void (*wake)(struct lcore *lcore);

	void (*describe)(const struct driver *driver, struct dataplane_state *state);
	/* Adds what happened to frames that no lcore saw. */
	void (*count)(const struct driver *driver, struct counters *total);
	/* Optional: told of each change to a link. */
	void (*note_link)(struct driver *driver, uint8_t port, bool is_up);
	/* Optional: a bit for each of the port's addresses that is ours to announce. */
	uint16_t (*own_addresses)(const struct driver *driver, uint8_t port);
	/* Optional, for a driver that lives beside the host: whether it must be opened anew. */
	bool (*is_outdated)(const struct driver *driver, const struct settings *settings,
			    char change[MESSAGE_PROBLEM_BYTES]);
	void (*warn)(const struct driver *driver, const struct settings *settings,
		     const struct policy *policy, struct warnings *warnings);
	/* Optional: for a reload, in a driver that sorts frames by the policy. */
	bool (*can_follow)(const struct policy *policy, char problem[MESSAGE_PROBLEM_BYTES]);
	void (*follow)(struct driver *driver, const struct settings *settings,
		       const struct policy *policy, const struct departed *departed);
	void (*close)(struct driver *driver);

	struct kernel_lists *kernel_lists; /* NULL, or copies that must follow every edit */
};
