/* Plays conversations against a server, and checks each reply before it counts it. */
#pragma once

#include "memif.h"

enum script {
	SCRIPT_ECHO,     /* a frame of the least size, which comes back as it went */
	SCRIPT_IGNORED,  /* a SYN from a blacklisted address, which gets nothing */
	SCRIPT_SYN,      /* a SYN and its SYN-ACK */
	SCRIPT_REFUSED,  /* SYN, ACK, request and FIN; SYN-ACK, refusal and ACK */
	SCRIPT_ADMITTED, /* SYN, ACK, request, and a reset once the request is acknowledged */
};

struct work {
	const char *name;
	enum script script;
	const char *item;
	const char *status_line; /* how the refusal starts */
	const char *body;        /* and how it ends */
};

/* The clients. They last from one play to the next, so that no conversation is repeated. */
struct crowd {
	unsigned address_bits; /* there are 2^bits of them, and as many on the blacklist */
	uint64_t conversations;
};

struct score {
	uint64_t conversations;
	uint64_t packets; /* that the server took */
	uint64_t replies; /* each of them checked */
	uint64_t elapsed_ns;
	uint64_t top_ups;      /* times that the server was given more frames */
	uint64_t late_top_ups; /* those at which it had less than a burst left */
};

/* Until either bound. Exits with a description at the first wrong or missing reply. */
struct score play(struct memif *link, struct crowd *crowd, const struct work *work,
		  uint64_t most_ns, uint64_t most_conversations);
