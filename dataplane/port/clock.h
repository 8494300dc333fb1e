/* The clock that engines are given. Every thread sees the same one, as shared buckets require. */
#pragma once

#include <time.h>

#include "common/basics.h"

static inline uint64_t clock_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}
