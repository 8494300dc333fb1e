/* The part of the configuration that sizes the dataplane and names its hardware. Free of pointers.
 */
#pragma once

#include "common/address.h"
#include "common/tap_settings.h"

#define SETTINGS_MAX_LCORES 64
#define SETTINGS_MAX_PORTS 2
#define SETTINGS_MAX_PORT_ADDRESSES 16
#define SETTINGS_MAX_GATEWAYS 2 /* one a family */
#define SETTINGS_DEVICE_BYTES 256

enum hugepage_use {
	HUGEPAGES_IF_PRESENT,
	HUGEPAGES_ALWAYS,
	HUGEPAGES_NEVER,
};

enum idle_mode {
	IDLE_SLEEP, /* once traffic has stopped */
	IDLE_SPIN,
};

enum driver_kind {
	DRIVER_DPDK,
	DRIVER_XDP,
};

enum xdp_mode {
	XDP_MODE_AUTO, /* in a port's state: it is not an XDP port */
	XDP_MODE_NATIVE,
	XDP_MODE_GENERIC,
};

enum syn_answerer {
	SYNS_AUTO,
	SYNS_KERNEL,
	SYNS_ENGINE,
};

#define SETTINGS_LEAST_SOURCE_PORTS SETTINGS_MAX_LCORES

struct port_range {
	uint16_t first;
	uint16_t last;
};

struct port_settings {
	char device[SETTINGS_DEVICE_BYTES];
	struct prefix addresses[SETTINGS_MAX_PORT_ADDRESSES]; /* with their host bits */
	struct address gateways[SETTINGS_MAX_GATEWAYS];
	uint8_t address_count;
	uint8_t gateway_count;
	uint16_t vlan; /* 0: untagged */
	uint16_t mtu;  /* 1280 to 1500 */
	enum xdp_mode xdp_mode;
	enum syn_answerer answer_syns;
	struct tap_settings tap;
};

/*
 * Keys under `dataplane.tables`, with default, least and most. Each is for the whole box: lcores
 * share the lists and buckets, and split the rest evenly.
 */
#define TABLE_SIZES(X)                                        \
	X(blacklist_addresses, 2000000, 16, 200000000)        \
	X(blacklist_cidrs, 250000, 16, 20000000)              \
	X(allowlist_entries, 65536, 16, 20000000)             \
	X(sold_out_items, 100000, 16, 20000000)               \
	X(blocked_users, 250000, 16, 20000000)                \
	X(reservations, 2000000, 16, 200000000)               \
	X(purchases, 1000000, 16, 200000000)                  \
	X(stock_keys, 100000, 16, 20000000)                   \
	X(buckets, 2000000, 16, 200000000)                    \
	X(refusals_per_second, 500000, 1, 100000000)          \
	X(admitted_connections_per_second, 20000, 1, 5000000) \
	X(connections, 65536, 4, 50000000)                    \
	X(unfinished_connections, 16384, 2, 50000000)         \
	X(connections_per_address, 256, 1, 50000000)          \
	X(tls_sessions, 32768, 1, 50000000)                   \
	X(waiting_handshakes, 4096, 1, 50000000)              \
	X(cache_megabytes, 32, 1, 65536)                      \
	X(backend_connections, 16384, 1, 1000000)             \
	X(buffer_megabytes, 128, 1, 65536)

struct table_sizes {
#define X(name, preset, least, most) uint32_t name;
	TABLE_SIZES(X)
#undef X
};

struct settings {
	uint16_t lcore_cpus[SETTINGS_MAX_LCORES]; /* lcores may share a CPU */
	uint8_t lcore_count;
	uint8_t port_count;
	enum driver_kind driver; /* of every port */
	enum hugepage_use hugepages;
	enum idle_mode idle;
	struct port_settings ports[SETTINGS_MAX_PORTS];
	struct table_sizes tables;
	struct port_range source_ports; /* zeros for the default: see settings_source_ports */
	bool has_test_cookie_key;
	uint8_t test_cookie_key[16];
};

/* The TCP ports that backend connections leave from. At least one for each lcore. */
static inline struct port_range settings_source_ports(const struct settings *settings)
{
	return settings->source_ports.first ? settings->source_ports
					    : (struct port_range){10000, UINT16_MAX};
}

/* How this box reaches an address. */
struct next_hop {
	uint8_t port;
	struct address source;    /* the port's first address that reaches the neighbour */
	struct address neighbour; /* the address itself when on-link, else a gateway */
};

/* On-link subnets win, the longest first; then the first port with a gateway of that family. */
bool settings_route(const struct settings *settings, const struct address *destination,
		    struct next_hop *hop);

/* Whether the address is one of the port's own. */
bool port_settings_owns(const struct port_settings *port, const struct address *address);

/* Fills the hop's source and neighbour from the port's gateway of one family, if it has one. */
bool port_settings_default_route(const struct port_settings *port, bool ipv4, struct next_hop *hop);
