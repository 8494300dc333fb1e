/*
 * One interface, with the gate attached and a socket on each receive queue. The attachment is a
 * BPF link: it replaces no other program, and ends with this process however that ends.
 */
#pragma once

#include "common/message.h"
#include "xdp/gate.h"
#include "xdp/queue.h"

struct attachment {
	const char *interface;
	unsigned index;
	uint16_t mtu; /* the one in use */
	struct port_traits traits;
	bool kernel_answers_syns;
	enum xdp_mode mode;
	int link;
	int multicast_socket;
	uint16_t queue_count;   /* queue q belongs to lcore q modulo the number of lcores */
	uint16_t sending_count; /* the first this many can transmit too */
	unsigned buffers_per_queue;
	struct queue *queues[GATE_MAX_QUEUES];
};

/*
 * Changes nothing but `settings`, whose MTU it lowers to the interface's. Logs one line and returns
 * false on failure; so does attachment_open.
 */
bool attachment_inspect(struct attachment *attachment, struct port_settings *settings);
bool attachment_open(struct attachment *attachment, const struct gate *gate, unsigned port);
/* Whether the interface has no XDP program yet. Logs one line if it has. */
bool attachment_is_free(const struct attachment *attachment);
/* For one that was inspected, whatever came of that. */
void attachment_close(struct attachment *attachment);

/* Whether the interface is no longer as it was inspected. If so, says how. */
bool attachment_is_outdated(const struct attachment *attachment,
			    char change[MESSAGE_PROBLEM_BYTES]);

void attachment_describe(const struct attachment *attachment, struct dataplane_state *state,
			 unsigned port);
/* Frames that found a socket full, since start. */
uint64_t attachment_missed(const struct attachment *attachment);
