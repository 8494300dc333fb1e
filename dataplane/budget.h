/*
 * Linux grants more memory than it has, and kills the process that then touches it. Between
 * budget_impose and budget_lift, an allocation past what is really available fails instead.
 */
#pragma once

#include <stddef.h>
#include <sys/resource.h>

struct budget {
	size_t bytes;
	struct rlimit lifted;
};

/* The bytes that the machine and our control group can still give. */
size_t budget_available(void);

struct budget budget_impose(void);
void budget_lift(const struct budget *budget);
