/* `rushgate doctor`: checks this box against a configuration, and changes nothing. */
#pragma once

#include "controlplane/cli/cli.h"

int examine_box(const struct invocation *invocation);
