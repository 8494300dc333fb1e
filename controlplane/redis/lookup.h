/* Looks a host's name up on a thread of its own, since a name server can take many seconds. */
#pragma once

#include <netdb.h>
#include <pthread.h>

#include "controlplane/config/redis_config.h"
#include "controlplane/system.h"

struct lookup {
	void (*ended)(void *context); /* called from the loop */
	void *context;

	bool running;
	char name[REDIS_HOST_BYTES]; /* of the last lookup */
	int error;                   /* of the last lookup, for gai_strerror */
	struct addrinfo *addresses;  /* of the last one that succeeded, or NULL */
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
void lookup_start(struct lookup *lookup, const char *name);
/* Gives the known addresses in turn, as numeric text. False when the name has none. */
bool lookup_next_address(struct lookup *lookup, const char *name, char address[REDIS_HOST_BYTES]);
