#include "simulator/order.h"

#include <stdlib.h>

#include "simulator/world.h"

#define LARGEST_BODY_BYTES 200000
#define LARGEST_INSPECTED_BYTES 60000
#define LARGEST_PAGE_BYTES 13000
#define PAGES 3
#define REFUSAL_STANDS_NS (10 * NS_PER_S)

#define CHECK_ORDER(order, condition, text)                                         \
	CHECK(condition, "order %u from port %u (status %u, seen %u times): " text, \
	      (order)->number, (order)->client_port, (order)->status, (order)->heads_seen)

static struct order orders[WORLD_CONVERSATIONS * ORDERS_PER_CONVERSATION];
static unsigned order_count;

/* Letters that never repeat in step, so that a misplaced segment shows. */
static struct span draw_text(size_t length)
{
	static char letters[LARGEST_BODY_BYTES + 4096];

	if (!letters[0])
		for (size_t i = 0; i < sizeof(letters); i++)
			letters[i] = (char)('a' + dice_roll(&world.dice) % 26);
	return (struct span){letters + dice_between(&world.dice, 0, sizeof(letters) - length),
			     length};
}

static struct span draw_body(size_t most_bytes)
{
	uint64_t roll = dice_between(&world.dice, 1, 1000);
	size_t bytes = roll <= 850 ? 400 : roll <= 980 ? 4000 : roll <= 997 ? 30000 : SIZE_MAX;

	return draw_text(dice_between(&world.dice, 0, MIN(bytes, most_bytes)));
}

static void draw_request(struct order *order)
{
	static const char *const methods[] = {"GET", "GET", "GET", "HEAD", "POST", "POST", "POST"};
	static const enum order_route routes[] = {
		ROUTE_PLENTIFUL,      ROUTE_PLENTIFUL, ROUTE_SCARCE, ROUTE_SCARCE,
		ROUTE_SCARCE_IN_BODY, ROUTE_RUSH,      ROUTE_PAGE,   ROUTE_PAGE};
	struct dice *dice = &world.dice;

	order->route = DICE_PICK(dice, routes);
	order->page = dice_between(dice, 1, PAGES);
	bool is_inspected = order->route == ROUTE_SCARCE_IN_BODY;
	order->method = is_inspected ? "POST" : DICE_PICK(dice, methods);
	if (strcmp(order->method, "POST") != 0)
		return;
	order->request_framing = dice_percent(dice, 30) ? FRAMING_CHUNKED : FRAMING_COUNTED;
	bytes_append(&order->request_body, SPAN("note="));
	bytes_append(&order->request_body,
		     draw_body(is_inspected ? LARGEST_INSPECTED_BYTES : LARGEST_BODY_BYTES));
	bytes_append(&order->request_body, SPAN("&sku=" ORDER_SCARCE_ITEM));
}

struct order *order_draw(size_t most_reply_bytes)
{
	struct order *order = &orders[order_count];
	struct dice *dice = &world.dice;

	order->number = order_count++;
	draw_request(order);
	order->reply_body = order->route == ROUTE_PAGE
				    ? draw_text(dice_between(dice, 0, LARGEST_PAGE_BYTES))
				    : draw_body(MIN(most_reply_bytes, LARGEST_BODY_BYTES));
	order->reply_framing = dice_percent(dice, 30) ? FRAMING_CHUNKED : FRAMING_COUNTED;
	if (dice_percent(dice, 20))
		order->server_delay_ns = dice_between(dice, 1, 500) * NS_PER_MS;
	if (dice_percent(dice, 10)) {
		order->conduct = SERVER_ANSWERS_AND_SAYS_CLOSE;
		if (dice_percent(dice, 50))
			order->reply_framing = FRAMING_UNTIL_CLOSE;
	} else if (world.servers_misbehave && dice_percent(dice, 20)) {
		order->conduct = dice_percent(dice, 70) ? SERVER_ANSWERS_AND_CLOSES_UNANNOUNCED
							: dice_between(dice, SERVER_CLOSES_INSTEAD,
								       SERVER_CUTS_REPLY_SHORT);
	}
	return order;
}

struct order *order_named_in(const struct message *message)
{
	const char *field = message_field(message, "\r\nX-Order: ");
	unsigned long number = field ? strtoul(field, NULL, 10) : order_count;

	CHECK(number < order_count, "a message names no order:\n%s", message->head.data);
	return &orders[number];
}

void order_write_request(struct order *order, struct bytes *out, bool asks_to_close)
{
	static const char *const paths[] = {
		[ROUTE_PLENTIFUL] = "/buy/plentiful",
		[ROUTE_SCARCE] = ("/buy/" ORDER_SCARCE_ITEM),
		[ROUTE_SCARCE_IN_BODY] = "/order",
		[ROUTE_RUSH] = "/rush",
		[ROUTE_PAGE] = "/page",
	};
	struct dice *dice = &world.dice;

	order->sent_ns = world_now();
	order->opens_connection = out->length == 0;
	bytes_printf(out, "%s %s?%u HTTP/1.1\r\nHost: shop\r\nX-Order: %u\r\nCookie: uid=%u; a=",
		     order->method, paths[order->route], order->page, order->number, order->number);
	bytes_append(out, draw_text(dice_percent(dice, 5) ? dice_between(dice, 300, 5000) : 8));
	bytes_append(out, SPAN("\r\n"));
	if (asks_to_close)
		bytes_append(out, SPAN("Connection: close\r\n"));
	if (order->request_framing != FRAMING_NONE) {
		bytes_append(out, SPAN("Content-Type: application/x-www-form-urlencoded\r\n"));
		if (dice_percent(dice, 10))
			bytes_append(out, SPAN("Expect: 100-continue\r\n"));
	}
	message_write_body(out, order->request_framing, bytes_span(&order->request_body), dice);
}

void order_write_reply(const struct order *order, struct bytes *out)
{
	if (dice_percent(&world.dice, 3))
		bytes_append(out, SPAN("HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"));
	bytes_printf(out, "HTTP/1.1 200 OK\r\nX-Order: %u\r\n", order->number);
	if (order->conduct == SERVER_ANSWERS_AND_SAYS_CLOSE)
		bytes_append(out, SPAN("Connection: close\r\n"));
	if (order_is_head(order))
		bytes_printf(out, "Content-Length: %zu\r\n\r\n", order->reply_body.length);
	else
		message_write_body(out, order->reply_framing, order->reply_body, &world.dice);
}

/* The door's memory of a refusal is promised for 10 s; a later duplicate is a new request. */
static void check_never_forwarded(const struct order *order, const struct order *refused)
{
	bool may_be_judged_again = refused->opens_connection &&
				   order->first_seen_ns >= refused->sent_ns + REFUSAL_STANDS_NS;

	CHECK_ORDER(order, order->heads_seen == 0 || may_be_judged_again,
		    "it was refused, yet reached a server");
}

static bool is_for_cache(const struct order *order)
{
	return order->route == ROUTE_PAGE && order->request_framing == FRAMING_NONE;
}

static void check_served(const struct order *order)
{
	const struct order *source = order->served_by;

	world.tallies.served++;
	world.tallies.pages_shared += source != order;
	CHECK_ORDER(order,
		    source == order || (is_for_cache(order) && is_for_cache(source) &&
					!order_is_head(source) && source->page == order->page),
		    "it got another's reply");
	CHECK_ORDER(order, source->times_read > 0, "no server read it");
	CHECK_ORDER(order, !order_is_doomed(source), "half a reply passed for a whole one");
}

static void check_order(const struct order *order)
{
	bool may_repeat = order->request_framing == FRAMING_NONE &&
			  (world.servers_misbehave || world.is_overwhelmed);

	CHECK_ORDER(order, order->heads_seen <= 1u + may_repeat, "it was forwarded too often");
	if (order->closed_out_by)
		check_never_forwarded(order, order->closed_out_by);
	switch (order->status) {
	case 0:
		return;
	case 200:
		check_served(order);
		return;
	case 502:
	case 504:
		world.tallies.backend_failures++;
		/* A healthy one met a pooled connection as it closed, or waited for a page. */
		CHECK_ORDER(order,
			    world.is_overwhelmed || order_is_doomed(order) ||
				    (world.servers_misbehave && order->heads_seen == 0),
			    "its server did not fail");
		return;
	case 410:
		world.tallies.sold_out++;
		CHECK_ORDER(order,
			    order->route == ROUTE_SCARCE || order->route == ROUTE_SCARCE_IN_BODY,
			    "its item never sold out");
		break;
	case 429:
		world.tallies.rate_limited++;
		CHECK_ORDER(order, order->route == ROUTE_RUSH, "it was charged twice");
		break;
	default:
		world.tallies.overloaded++;
		CHECK_ORDER(order, order->status == 503 && world.is_overwhelmed,
			    "nothing calls for that status");
		break;
	}
	check_never_forwarded(order, order);
}

/* In every span from the sale's start, servers saw no more than the bucket could hold by then. */
static void check_rush_limit(void)
{
	for (const struct order *order = orders; order < orders + order_count; order++) {
		unsigned earlier = 0;

		if (order->route != ROUTE_RUSH || !order->heads_seen)
			continue;
		for (const struct order *other = orders; other < orders + order_count; other++)
			earlier += other->route == ROUTE_RUSH && other->heads_seen &&
				   other->first_seen_ns <= order->first_seen_ns;
		uint64_t refills =
			(order->first_seen_ns - world.start_ns) * BOX_RUSH_PER_S / NS_PER_S;
		CHECK_ORDER(order, earlier <= BOX_RUSH_BURST + refills,
			    "it passed an empty bucket");
	}
}

void orders_check(void)
{
	unsigned forwarded = 0;

	for (unsigned i = 0; i < order_count; i++) {
		check_order(&orders[i]);
		forwarded += orders[i].heads_seen > 0;
	}
	CHECK(box_requests(world.box, VERDICT_ADMITTED) >= forwarded,
	      "more orders were forwarded than admitted");
	if (!world.is_overwhelmed) /* a full table of buckets skips limits */
		check_rush_limit();
}
