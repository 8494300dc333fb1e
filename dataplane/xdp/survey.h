/* Questions about the host's own network: its addresses, interfaces, routes and servers. */
#pragma once

#include <ifaddrs.h>

#include "common/address.h"

/* The first entry from `addresses` on that is for this address, or NULL. */
const struct ifaddrs *survey_holder(const struct ifaddrs *addresses, const struct address *wanted);

/* Whether `upper` is the device itself, or a bond, bridge or VLAN that gets its frames. */
bool survey_rests_on(const char *upper, const char *device);

struct host_route {
	unsigned interface_index; /* 0 without a route, or for one of several paths */
	unsigned length;          /* as a prefix's */
};

struct host_route survey_route(const struct address *destination);

/* A listening TCP socket. One of a whole family has the prefix of that family. */
typedef void survey_visitor(void *context, const struct prefix *addresses, uint16_t port);
void survey_servers(survey_visitor *visit, void *context);
