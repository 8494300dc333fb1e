/*
 * Carries frames between the lcores and the ports' taps, on a thread of its own. An lcore only
 * copies a frame into a ring, so it makes no system call and waits for nothing.
 */
#pragma once

#include "port/port.h"

#define FERRY_RING_SLOTS 512

struct ferry;
struct rte_ring;

/* The most buffers of one port's pool that it holds. */
static inline unsigned ferry_capacity(unsigned lcores)
{
	return (lcores + 2) * FERRY_RING_SLOTS;
}

bool ferry_is_needed(const struct settings *settings);

/* Makes the taps. Logs one line and returns NULL on failure. Borrows both arguments. */
struct ferry *ferry_start(const struct ports *ports, const struct settings *settings);
/* Once the lcores have stopped. Takes NULL. */
void ferry_stop(struct ferry *ferry);

/* What the host sends, ready to transmit, for one lcore to read. */
struct rte_ring *ferry_from_host(const struct ferry *ferry);

/* For lcores. False for a frame that is over its sender's rate, or finds no room. */
bool ferry_to_host(struct ferry *ferry, uint8_t lcore, const struct frame *frame,
		   enum sender_kind sender, uint64_t now_ns);

void ferry_set_carrier(const struct ferry *ferry, uint8_t port, bool is_up);
/* Frames that the host has sent, since start. */
uint64_t ferry_count_from_host(const struct ferry *ferry);
