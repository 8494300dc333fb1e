/*
 * The control plane's end of common/message.h. It connects again whenever the dataplane is
 * replaced; until that one accepts, messages wait in order.
 */
#pragma once

#include "controlplane/config/config.h"
#include "controlplane/lists/list.h"
#include "controlplane/system.h"

struct link;

/* Gets the answer's body, or NULL if the dataplane ended first. */
typedef void link_answer_handler(void *context, const void *answer);

/* Every connection begins with CONFIGURE and then `connected`, called from the event loop. */
struct link *link_create(struct event_base *loop, const char *socket_path,
			 const struct config *config, void (*connected)(void *context),
			 void *context);

/* Between connections, these do nothing. Entries in a row share a message. */
void link_send(struct link *link, enum message_type type, enum list_id list);
void link_send_entry(struct link *link, enum message_type type, enum list_id list, struct span key);
void link_send_stock(struct link *link, enum message_type type, struct span key, uint32_t units);

/* GET_STATE or GET_COUNTERS. False between connections; the handler is then never called. */
bool link_ask(struct link *link, enum message_type question, link_answer_handler *handler,
	      void *context);

/* For how long the dataplane has owed an answer without working through the messages before it. */
int64_t link_silence_ms(const struct link *link);
/* The same for a question with a body. */
bool link_ask_about(struct link *link, enum message_type question, struct span body,
		    link_answer_handler *handler, void *context);

/* Gets the answer's body, whose data is NULL if the dataplane ended first. */
typedef void link_body_handler(void *context, struct span answer);

/* The same for the questions of common/observing.h, whose answers vary in length. */
bool link_ask_for_bytes(struct link *link, enum message_type question, struct span body,
			link_body_handler *handler, void *context);
