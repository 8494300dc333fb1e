#include "replay/shop.h"

#include "replay/allocate.h"
#include "replay/framer.h"

#define REPLY SPAN("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")

struct checkout {
	struct peer peer;
	struct alarm alarm;
	struct framer framer;
	const struct shop *shop;
	uint64_t reply_at_ns; /* NEVER_NS while none is owed */
};

void shop_adapt_policy(struct policy *policy)
{
	for (unsigned i = 0; i < policy->pool_count; i++)
		policy->pools[i].health.is_checked = false;
}

static void read_request(struct checkout *checkout)
{
	struct wire *wire = checkout->shop->wire;
	struct tcp_endpoint *tcp = &checkout->peer.tcp;

	while (stream_length(&tcp->receive.bytes) > 0) {
		struct span piece = stream_peek(&tcp->receive.bytes, 0);
		size_t length = piece.length;

		if (framer_next(&checkout->framer, &piece).ends)
			checkout->reply_at_ns = wire_now_ns(wire) + checkout->shop->delay_ns;
		tcp_consume(&wire->tcp, tcp, length - piece.length);
	}
}

static void serve(struct peer *peer)
{
	struct checkout *checkout = CONTAINER_OF(peer, struct checkout, peer);
	struct wire *wire = checkout->shop->wire;

	if (peer->tcp.state == TCP_STATE_CLOSED || peer->is_ignored) {
		timer_stop(&checkout->alarm.timer);
		framer_clear(&checkout->framer);
		tcp_release(&wire->tcp, &peer->tcp);
		deallocate(checkout);
		return;
	}
	read_request(checkout);
	if (tcp_input_has_ended(&peer->tcp)) {
		checkout->reply_at_ns = NEVER_NS;
		tcp_close(&wire->tcp, &peer->tcp);
	}
	if (checkout->reply_at_ns > wire_now_ns(wire))
		timer_set(&wire->alarms, &checkout->alarm.timer, checkout->reply_at_ns);
	else if (tcp_write(&wire->tcp, &peer->tcp, &REPLY, 1))
		checkout->reply_at_ns = NEVER_NS;
}

static void serve_at_last(struct alarm *alarm)
{
	serve(&CONTAINER_OF(alarm, struct checkout, alarm)->peer);
}

struct peer *shop_accept(void *shop)
{
	struct checkout *checkout = ALLOCATE(struct checkout, 0);

	checkout->peer.on_event = serve;
	checkout->alarm.ring = serve_at_last;
	checkout->shop = shop;
	checkout->reply_at_ns = NEVER_NS;
	return &checkout->peer;
}
