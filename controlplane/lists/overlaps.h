/* Warns of blocks from Redis or the CLI that cover a backend or a trusted proxy. */
#pragma once

#include <jansson.h>

#include "common/policy.h"
#include "controlplane/lists/list.h"

/* The configuration's own entries and files are checked as they are read. */
void overlaps_add_warnings(const struct list *blacklist, const struct policy *policy,
			   json_t *warnings);
