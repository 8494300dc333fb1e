/* What both drivers ask of Linux about an interface and about this process. */
#pragma once

#include <linux/capability.h>
#include <net/if.h>

#include "common/basics.h"

#define CAPABILITY(name) (UINT64_C(1) << CAP_##name)

bool linux_has_capabilities(uint64_t wanted);

/* One of the SIOC requests of netdevice(7). */
bool linux_ask(const char *interface, unsigned long question, struct ifreq *request);
/* `command` is an ethtool structure with its `cmd` set. */
bool linux_ask_ethtool(const char *interface, void *command);

/* Makes the interface accept multicast for as long as the returned socket is open, or returns -1.
 */
int linux_accept_multicast(const char *interface);
