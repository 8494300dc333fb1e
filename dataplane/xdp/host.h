/* What the XDP driver needs of the machine, and what it must leave to it. */
#pragma once

#include "bpf/layout.h"
#include "common/message.h"

/* Checks that the host gives its own connections no port that we listen on at its addresses. */
bool host_leaves_listeners(const struct policy *policy, char problem[MESSAGE_PROBLEM_BYTES]);

/* Each of the rest logs one line and returns false on failure. */

/* Checks the kernel's version and our capabilities. */
bool host_can_run_xdp(void);

/*
 * Marks the ports' addresses that the host has too. With any, it narrows the default source ports,
 * and checks that the kernel gives its own connections none of the ports that we take.
 */
bool host_share_addresses(struct gate_rules *rules, struct settings *settings,
			  const struct policy *policy);
