/* What the XDP driver needs of the machine, and what it must leave to it. */
#pragma once

#include "bpf/layout.h"
#include "common/message.h"

#define HOST_IS_SERVER_FORMAT                                                                     \
	"the server %s is this host, which Rushgate cannot reach, as it sends only on the wire: " \
	"run the server on another machine"

/*
 * Checks that no server is the host itself, and that the host gives its own connections no port
 * that we listen on at its addresses.
 */
bool host_suits_policy(const struct policy *policy, char problem[MESSAGE_PROBLEM_BYTES]);

/* Whether the host now has an address that the gate takes whole. If so, says which. */
bool host_has_gained_address(const struct gate_port ports[GATE_MAX_PORTS],
			     const struct settings *settings, char change[MESSAGE_PROBLEM_BYTES]);

/* Each of the rest logs one line and returns false on failure. */

/* Checks the kernel's version and our capabilities. */
bool host_can_run_xdp(void);

/*
 * Marks the ports' addresses that the host has too. With any, it narrows the default source ports,
 * and checks that the kernel gives its own connections none of the ports that we take.
 */
bool host_share_addresses(struct gate_rules *rules, struct settings *settings,
			  const struct policy *policy);
