/*
 * Linux grants more memory than it has, and kills the process that then touches it. Between these
 * two calls, an allocation past what is really available fails instead.
 */
#pragma once

#include <stddef.h>
#include <sys/resource.h>

struct budget {
	size_t bytes;
	struct rlimit lifted;
};

struct budget budget_impose(void);
void budget_lift(const struct budget *budget);
