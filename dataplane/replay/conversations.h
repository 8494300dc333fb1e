/*
 * Puts each recorded connection's bytes back in order, once each, and hands its requests to a
 * client at the moment when the recorded server could first have read them.
 */
#pragma once

#include "replay/client.h"
#include "replay/decode.h"

struct conversations;

/* Beyond `capacity` connections, the one that has been silent longest is forgotten. */
struct conversations *conversations_create(struct crowd *crowd, const struct policy *policy,
					   uint32_t capacity);
/* Ends every conversation. Their clients may still be waiting for answers. */
void conversations_destroy(struct conversations *all);

void conversations_hear_client(struct conversations *all, const struct recorded *heard,
			       const struct replay_server *server);
void conversations_hear_server(struct conversations *all, const struct recorded *segment);
