/* Serves the CLI's socket. No client can make another wait. */
#pragma once

#include <sys/queue.h>

#include "controlplane/controlplane.h"
#include "controlplane/request.h"

#define DATAPLANE_RESTARTING "the dataplane is restarting; try again in a moment"
#define UNREADABLE_REQUEST \
	"the gateway cannot read this request; use the rushgate program that it was started with"

/* From its request to its answer a client cannot go away, so handlers may hold it across events. */
struct client {
	TAILQ_ENTRY(client) in_server;
	struct server *server;
	struct controlplane *plane;
	struct bufferevent *stream;
	bool has_request;
	bool answered;
	struct request request;
	struct span body;
	/* Sends the next rows or the answer, each time the last rows have left. */
	void (*continue_rows)(struct client *client);

	/* The handler's own. */
	uint32_t slot;
	struct change change;
	uint64_t rejected_before;
	uint64_t revision; /* of the list, with the change */
	int64_t deadline_ms;
	bool was_in_sync;
	bool was_listed;
};

void server_start(struct controlplane *plane, int listener);

/* These take over the JSON values. Either of `result` and `error` may be NULL. */
void client_send_row(struct client *client, json_t *row);
void client_answer(struct client *client, json_t *result, json_t *error);
#define client_fail(client, ...) client_answer(client, NULL, text_json_format(__VA_ARGS__))

/* Asks the dataplane, or fails the client if there is none. The handler's context is the client. */
void client_ask(struct client *client, enum message_type question, link_answer_handler *handler);

/* The handlers: reports.c and edits.c. */
void report_status(struct client *client);
void report_stats(struct client *client);
void report_blocked(struct client *client);
void report_sold_out(struct client *client);
void report_stock(struct client *client);
void edit_blacklist(struct client *client);
void edit_blocked_users(struct client *client);
void edit_sold_out(struct client *client);
/* reload/reloader.c */
void reload_for_client(struct client *client);
