/* Looks a host's name up on a thread of its own, since a name server can take many seconds. */
#pragma once

#include <netdb.h>
#include <pthread.h>

#include "controlplane/system.h"

struct lookup {
	const char *name;
	void (*ended)(void *context); /* called from the loop */
	void *context;

	bool running;
	int error;                  /* of the last lookup, for gai_strerror */
	struct addrinfo *addresses; /* of the last one that succeeded, or NULL */
	unsigned turn;

	pthread_t thread;
	struct event *end_event;
	/* The thread's, until it is joined. */
	int new_error;
	struct addrinfo *new_addresses;
};

/* The caller has set the fields up to `context`. */
void lookup_init(struct lookup *lookup, struct event_base *loop);
/* Does nothing while one runs. */
void lookup_start(struct lookup *lookup);
/* Gives the known addresses in turn, as numeric text. False when there are none. */
bool lookup_next_address(struct lookup *lookup, char address[NI_MAXHOST]);
