/* What will happen in a world, earliest first, and among equals in the order of adding. */
#pragma once

#include "harness/packet.h"

enum happening_kind {
	HAPPENING_TO_BOX,  /* the subject is a packet, for the taker to release */
	HAPPENING_TO_HOST, /* likewise */
	HAPPENING_ALARM,   /* the subject is a host */
	HAPPENING_STOCK_CHANGE,
	HAPPENING_RELOAD,
	HAPPENING_STARVE,
	HAPPENING_FEED,
};

struct happening {
	uint64_t time_ns;
	uint32_t serial;
	enum happening_kind kind;
	void *subject;
};

void agenda_add(uint64_t time_ns, enum happening_kind kind, void *subject);
/* Copies the packet and its payload. */
void agenda_add_packet(uint64_t time_ns, enum happening_kind kind, const struct packet *packet);
void agenda_release_packet(struct packet *packet);

uint64_t agenda_next_ns(void);
bool agenda_take_due(uint64_t now_ns, struct happening *happening);
