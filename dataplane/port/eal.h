/*
 * DPDK's environment: its start, its log, its devices and its threads. The calls and options that
 * change between DPDK releases are all here.
 */
#pragma once

#include "port/device.h"

/*
 * Once a process. `bytes` is the most that DPDK will be asked for. Its own threads inherit the
 * caller's CPUs. Logs one line and returns false on failure.
 */
bool eal_start(const struct device *devices, unsigned device_count, enum hugepage_use hugepages,
	       size_t bytes);
/* As eal_start does. Logs one line and returns false if there are too few for a start. */
bool eal_choose_hugepages(const struct device *devices, unsigned device_count,
			  enum hugepage_use use, size_t bytes, bool *chosen);
bool eal_has_hugepages(void);

/* Probes a device that was given to eal_start, and finds its port. */
bool eal_probe(const struct device *device, uint16_t *port_id);

/* Gives the calling thread its own cache in every buffer pool. */
void eal_join_thread(void);

/* DPDK, libxdp and libbpf all write to standard error. Between these two, that is held back. */
void eal_mute(void);
/* Returns the most telling line of what was held back, valid until the next call. */
const char *eal_unmute(void);
