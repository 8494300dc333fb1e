/*
 * Carries frames from one lcore to one other, as copies, so that a queue's buffers never change
 * hands. Neither side waits for the other.
 */
#pragma once

#include <stdatomic.h>

#include "net/frame.h"

enum errand {
	ERRAND_RECEIVE,
	ERRAND_OVERHEAR, /* the host has it too, and answers it */
	ERRAND_TRANSMIT,
};

struct letter {
	_Alignas(CACHE_LINE_BYTES) uint16_t length;
	uint8_t port;
	uint8_t visits;
	uint8_t errand;
	_Alignas(8) uint8_t data[FRAME_ROOM_BYTES];
};

/* The counts only rise, and wrap. */
struct mailbox {
	uint32_t capacity;                           /* a power of two */
	_Alignas(CACHE_LINE_BYTES) uint32_t written; /* the sender's own */
	uint32_t known_read;
	_Alignas(CACHE_LINE_BYTES) _Atomic uint32_t posted;
	_Alignas(CACHE_LINE_BYTES) _Atomic uint32_t read;
	struct letter letters[];
};

static inline struct letter *mailbox_letter(struct mailbox *mailbox, uint32_t number)
{
	return &mailbox->letters[number & (mailbox->capacity - 1)];
}

/* For the sender. False when the mailbox is full. The receiver sees nothing until mailbox_post. */
static inline bool mailbox_write(struct mailbox *mailbox, const struct frame *frame,
				 enum errand errand)
{
	if (mailbox->written - mailbox->known_read >= mailbox->capacity / 2)
		mailbox->known_read = atomic_load_explicit(&mailbox->read, memory_order_acquire);
	if (mailbox->written - mailbox->known_read == mailbox->capacity)
		return false;

	struct letter *letter = mailbox_letter(mailbox, mailbox->written++);
	letter->length = frame->length;
	letter->port = frame->port;
	letter->visits = frame->visits;
	letter->errand = errand;
	memcpy(letter->data, frame->data, frame->length);
	return true;
}

/* Returns whether the receiver is falling behind. */
static inline bool mailbox_post(struct mailbox *mailbox)
{
	mailbox->posted = mailbox->written;
	return mailbox->written - mailbox->known_read > mailbox->capacity / 2;
}

/* For the receiver: the letters from `read` on that it may use, until it finishes them. */
static inline uint32_t mailbox_waiting(const struct mailbox *mailbox)
{
	return mailbox->posted - mailbox->read;
}

static inline void mailbox_finish(struct mailbox *mailbox, uint32_t count)
{
	atomic_store_explicit(&mailbox->read, mailbox->read + count, memory_order_release);
}
