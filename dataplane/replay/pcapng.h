/* Reads pcapng. libpcap does too, but only while all interfaces have one link type and length. */
#pragma once

#include <stdio.h>

#include "common/span.h"

#define PCAPNG_MOST_INTERFACES 1024

struct stored_frame {
	int link; /* one of libpcap's DLT_ numbers */
	uint64_t unix_ns;
	uint32_t wire_length;
	struct span bytes;
};

struct pcapng_interface {
	int link;
	uint8_t resolution; /* as in the option if_tsresol */
	uint64_t offset_s;
};

/* Starts zeroed but for the file. */
struct pcapng {
	FILE *file;
	const char *damage; /* why the file cannot be read further, or NULL */
	char *block;
	bool is_big_endian;
	uint64_t last_unix_ns;
	uint32_t interface_count;
	struct pcapng_interface interfaces[PCAPNG_MOST_INTERFACES];
};

/* Leaves the file at its start. */
bool file_is_pcapng(FILE *file);
/* The bytes last until the next call. False at the end, or with `damage` set. */
bool pcapng_next(struct pcapng *reader, struct stored_frame *frame);
/* Closes the file too. */
void pcapng_close(struct pcapng *reader);
