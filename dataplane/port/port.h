/*
 * The box's DPDK ports, from `device` strings to running queues. The control thread opens, asks
 * and closes them. Lcores only read these structures, and use the queues that they own.
 */
#pragma once

#include "common/message.h"
#include "port/device.h"
#include "port/steering.h"

struct rte_mempool;

struct port {
	struct device device;
	uint16_t id;     /* DPDK's */
	uint16_t queues; /* pairs: queue q belongs to lcore q modulo the number of lcores */
	struct rte_mempool *pool;
	struct port_traits traits;
	bool has_tap;
	bool has_rss;
	bool offloads_ipv4_checksum;
	struct steering steering; /* with has_rss */
	int multicast_socket;
};

struct ports {
	struct port each[SETTINGS_MAX_PORTS];
	unsigned count; /* of those that are open */
};

/* The most of DPDK's memory that these ports take. */
size_t ports_bytes(const struct settings *settings, const struct device *devices);

/* Starts DPDK and every port. Logs one line and returns false on failure. Borrows `settings`. */
bool ports_open(struct ports *ports, const struct settings *settings);
void ports_close(struct ports *ports);

struct port_state port_describe(const struct port *port);
/* Frames that the port lost, since start, before an lcore could read them. */
uint64_t port_missed(const struct port *port);
