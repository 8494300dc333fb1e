/* Keeps the dataplane's lists equal to the control plane's, and tells it when to start serving. */
#pragma once

#include "controlplane/link.h"

enum feeder_phase {
	FEEDER_ASKING,  /* whether this dataplane already serves */
	FEEDER_WAITING, /* it does not, and the lists are not yet fit to serve from */
	FEEDER_LIVE,    /* every change goes out as a delta */
};

/* A walk over a whole list, a page at a time. */
enum transfer {
	TRANSFER_NONE,
	TRANSFER_SNAPSHOT,
	TRANSFER_REFILL, /* offers again what may have found the table full */
};

struct feed {
	bool complete;     /* every origin has been read, so a snapshot would lose nothing */
	bool snapshot_due; /* the dataplane holds what an earlier control plane gave it */
	bool freed_room;   /* since entries were last offered again */
	size_t expected;   /* when the state was last asked for */
	size_t missing;    /* entries that found the dataplane's table full */
	bool is_muted;     /* set it around changes that are to wait for feeder_replace */
	bool lags;         /* there have been such changes */
	enum transfer transfer;
	uint32_t slot; /* where the transfer goes on */
};

struct feeder {
	struct link *link;
	const struct orders *orders; /* each dataplane gets them first */
	const struct fleet *fleet;   /* and the number of boxes */
	struct list *lists;
	enum feeder_phase phase;
	bool may_serve;
	bool asking;
	bool awaits_page; /* the dataplane has yet to confirm the last one */
	bool announced;
	void (*serving)(void); /* called once for each dataplane */
	struct feed feeds[LIST_COUNT];
};

/* Becomes the observer of `lists`. */
void feeder_init(struct feeder *feeder, struct event_base *loop, const char *socket_path,
		 const struct config *config, struct list lists[LIST_COUNT], void (*serving)(void));

/* Call it after setting `may_serve` or a feed's `complete`. */
void feeder_advance(struct feeder *feeder);
/* Call it now and then: it notices full tables, and refills them once they have room. */
void feeder_check(struct feeder *feeder);
/* Brings muted changes into force, all at once, by a snapshot. */
void feeder_replace(struct feeder *feeder, enum list_id list);
bool feeder_is_busy_with(const struct feeder *feeder, enum transfer transfer);
/* Whether all that the lists hold has been sent, and nothing older remains. */
bool feeder_is_current(const struct feeder *feeder);

/* The settings to raise when a list is full. */
extern const char *const list_size_settings[LIST_COUNT];
#define LIST_FULL_FORMAT "the %s table is full, and %zu entries are not in force; raise %s"
