/*
 * A box whose every packet is scripted by the test. What it sends waits in an outbox until the test
 * takes it. There is one scene at a time, and an open one allocates nothing.
 */
#pragma once

#include "harness/box.h"
#include "harness/check.h"

struct scene {
	struct box *box;
	bool neighbours_are_silent; /* ARP and NDP questions then go to the outbox, unanswered */
	uint64_t packets_sent;      /* by the box, but for the questions that were answered */
	void (*watch)(const struct packet *packet); /* sees each packet that enters the outbox */
};

extern struct scene scene;

/* Neighbours have answered by the time it returns, unless they were made silent before. */
void scene_open(struct box_options options);
/* As box_restart, with an empty outbox. */
void scene_restart(struct box_options options);
void scene_close(void);

void scene_send(const struct packet *packet);
void scene_send_frame(uint8_t port, const uint8_t *bytes, size_t length);

void scene_wait(uint64_t duration_ns);
/* Waits for the box's next deadline, but not past `limit_ns`. False once that is reached. */
bool scene_step(uint64_t limit_ns);
/* Waits out every timeout, and checks that the pools are full again. */
void scene_drain(void);

/* The oldest packet that matches, or NULL. It stays valid for the next thousand packets. */
const struct packet *scene_take_if(bool (*matches)(const struct packet *, const void *),
				   const void *context);
const struct packet *scene_take(void);
void scene_forget(void);

static inline uint64_t scene_now(void)
{
	return box_now(scene.box);
}
