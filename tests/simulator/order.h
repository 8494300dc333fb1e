/* The ledger of a sale: each request, what its server did with it, and what its client was told. */
#pragma once

#include "simulator/message.h"

/* It sells out and is restocked all through the sale. */
#define ORDER_SCARCE_ITEM "scarce"
#define ORDERS_PER_CONVERSATION 5

enum order_route {
	ROUTE_PLENTIFUL,
	ROUTE_SCARCE,
	ROUTE_SCARCE_IN_BODY,
	ROUTE_RUSH,
	ROUTE_PAGE, /* cached, so the reply may be that to another order for the same page */
};

enum server_conduct {
	SERVER_ANSWERS,
	SERVER_ANSWERS_AND_SAYS_CLOSE,
	SERVER_ANSWERS_AND_CLOSES_UNANNOUNCED,
	/* These fail the order. */
	SERVER_CLOSES_INSTEAD,
	SERVER_RESETS_INSTEAD,
	SERVER_CUTS_REPLY_SHORT,
};

struct order {
	unsigned number;
	unsigned client_port;
	const char *method;
	enum order_route route;
	unsigned page;
	enum framing request_framing, reply_framing;
	struct bytes request_body;
	struct span reply_body;
	enum server_conduct conduct;
	uint64_t server_delay_ns;

	uint64_t sent_ns;
	bool opens_connection;
	unsigned heads_seen, times_read; /* by servers */
	uint64_t first_seen_ns;
	unsigned status;                   /* 0 until its client has a whole reply */
	const struct order *served_by;     /* the order that its 200 names */
	const struct order *closed_out_by; /* the refusal that closed the connection before it */
};

struct order *order_draw(size_t most_reply_bytes);
/* The order that a request or a reply names. */
struct order *order_named_in(const struct message *message);

void order_write_request(struct order *order, struct bytes *out, bool asks_to_close);
void order_write_reply(const struct order *order, struct bytes *out);

static inline bool order_is_head(const struct order *order)
{
	return strcmp(order->method, "HEAD") == 0;
}

static inline bool order_is_doomed(const struct order *order)
{
	return order->conduct >= SERVER_CLOSES_INSTEAD;
}

/* Holds what clients were told against what servers saw, once nothing more can arrive. */
void orders_check(void);
