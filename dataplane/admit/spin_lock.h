/* For tables that lcores share. A holder does a few dozen loads and stores, and nothing else. */
#pragma once

#include <immintrin.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Several times what a running holder needs. */
#define SPINS_BEFORE_YIELD 128

static inline void spin_lock(atomic_bool *locked)
{
	while (atomic_exchange_explicit(locked, true, memory_order_acquire)) {
		for (unsigned spins = 0; *locked; spins++) {
			if (spins < SPINS_BEFORE_YIELD)
				_mm_pause();
			else
				sched_yield(); /* the holder may be waiting for this very CPU */
		}
	}
}

static inline void spin_unlock(atomic_bool *locked)
{
	atomic_store_explicit(locked, false, memory_order_release);
}
