/*
 * Says to the engine what one recorded connection said. The answers differ from the recorded ones,
 * so it behaves as the real client would have: it starts a request once the last is answered, and
 * connects again when the gateway has closed. Each request is thus offered exactly once.
 */
#pragma once

#include "common/replay.h"
#include "replay/framer.h"
#include "replay/wire.h"

struct crowd {
	struct wire *wire;
	struct replay_tally *tally;
	uint64_t client_count; /* that have not finished */
};

struct client;

/* It opens each connection with `preamble`, which may be empty. */
struct client *client_create(struct crowd *crowd, const struct address *address, uint16_t service,
			     struct span preamble);
void client_send(struct client *client, const struct request_part *part);

enum breaking_off {
	BREAK_WITH_FIN,
	BREAK_WITH_RESET,
	BREAK_FOR_GAP, /* a reset too, but the real client did not give up */
};

/* The request under way gets no more bytes. */
void client_break_off(struct client *client, enum breaking_off how);
/* It frees itself once it has had its answers. */
void client_finish(struct client *client);

/* Sends a SYN and nothing more. */
void crowd_knock(struct crowd *crowd, const struct address *address, uint16_t service);
