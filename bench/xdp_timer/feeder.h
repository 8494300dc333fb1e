/* What the timer shares with the feeder, its own XDP program. It needs no C library. */
#pragma once

#include <stdint.h>

/* Ethernet, IPv4, and TCP with the options that Linux offers. */
#define FEEDER_FRAME_BYTES 74

/* The words in which one frame differs from the next, as they lie in it. */
struct feeder_sender {
	uint32_t address;
	uint16_t ip_checksum;
	uint16_t tcp_checksum;
};

struct feeder_state {
	uint8_t frame[FEEDER_FRAME_BYTES];
	uint32_t next_sender;
	uint32_t sender_count;
};
