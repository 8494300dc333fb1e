#include "replay/wire.h"

#include <pcap/dlt.h>

#include "net/arp.h"
#include "net/icmp.h"
#include "net/ndp.h"
#include "replay/allocate.h"
#include "replay/decode.h"

#define MTU 1500
#define FIRST_CLIENT_PORT 1024
#define FAR_TABLE_SLOTS (1u << 18)
#define FAR_BUFFER_BYTES (64u << 20)

/* A connection's first sequence number, and so its cookie, changes this often. */
#define SEQUENCE_STEP_NS 4000
/* Of a longer silence only so much is lived through. Every timeout has passed by then. */
#define LONGEST_PAUSE_NS (3600 * NS_PER_S)

_Static_assert(POLICY_MAX_LISTENERS >= 2 * POLICY_MAX_SERVICES, "two listeners for each service");

enum end {
	END_ENGINE = 1,
	END_FAR,
};

struct parcel {
	STAILQ_ENTRY(parcel) link;
	struct frame frame;
	uint8_t bytes[FRAME_ROOM_BYTES];
};

/* In 240.0.0.0/4 and 100::/64, which no client or server has. */
static struct address address_of(enum end end, bool ipv4)
{
	return ipv4 ? address_from_ipv4(htonl(0xf0000000 | end))
		    : (struct address){.bytes = {1, [15] = end}};
}

static struct port_traits traits_of(enum end end)
{
	return (struct port_traits){.mac = {2, [5] = end}, .carries_loopback = true};
}

static struct socket_address listener_of(uint16_t service, bool ipv4)
{
	return (struct socket_address){address_of(END_ENGINE, ipv4), service + 1};
}

void wire_adapt_policy(struct policy *policy)
{
	for (unsigned i = 0; i < policy->route_count; i++)
		policy->routes[i].answers.redirects = false;
	policy->listener_count = 0;
	for (uint16_t service = 0; service < policy->service_count; service++)
		for (int ipv4 = 0; ipv4 < 2; ipv4++)
			policy->listeners[policy->listener_count++] = (struct policy_listener){
				.address = listener_of(service, ipv4), .service = service};
}

/* Each end is the other's gateway. */
static void plug(struct settings *settings, enum end own, enum end other)
{
	struct port_settings *port = settings->ports;

	settings->port_count = settings->lcore_count = 1;
	*port = (struct port_settings){.address_count = 2, .gateway_count = 2, .mtu = MTU};
	for (int ipv4 = 0; ipv4 < 2; ipv4++) {
		port->addresses[ipv4] =
			(struct prefix){address_of(own, ipv4), PREFIX_HOST_LENGTH - 2};
		port->gateways[ipv4] = address_of(other, ipv4);
	}
}

static struct parcel *take_first(struct parcel_queue *queue)
{
	struct parcel *parcel = STAILQ_FIRST(queue);

	if (parcel)
		STAILQ_REMOVE_HEAD(queue, link);
	return parcel;
}

static uint8_t *take_buffer(void *context, uint8_t port)
{
	struct wire *wire = context;
	struct parcel *parcel = take_first(&wire->unused) ?: ALLOCATE(struct parcel, 0);

	(void)port;
	return parcel->bytes;
}

static void post(struct parcel_queue *queue, const struct frame *frame)
{
	struct parcel *parcel = CONTAINER_OF(frame->data, struct parcel, bytes);

	parcel->frame = (struct frame){frame->data, frame->length, .checksum_verified = true};
	STAILQ_INSERT_TAIL(queue, parcel, link);
}

static void send_to_engine(void *context, const struct frame *frame)
{
	post(&((struct wire *)context)->to_engine, frame);
}

static void send_from_engine(void *context, const struct frame *frame)
{
	post(&((struct wire *)context)->from_engine, frame);
}

void wire_open(struct wire *wire, struct engine_settings engine)
{
	struct port_traits far_traits = traits_of(END_FAR);

	STAILQ_INIT(&wire->to_engine);
	STAILQ_INIT(&wire->from_engine);
	STAILQ_INIT(&wire->unused);
	wire->counters = engine.counters;
	wire->settings = *engine.settings;
	plug(&wire->settings, END_ENGINE, END_FAR);
	engine.settings = &wire->settings;
	engine.ports[0] = traits_of(END_ENGINE);
	engine.output = (struct frame_output){wire, take_buffer, send_from_engine, NULL};
	wire->engine = allocated(engine_create(&engine));

	plug(&wire->far_settings, END_FAR, END_ENGINE);
	wire->far.counters = &wire->far_counters;
	wire->far.output = (struct frame_output){wire, take_buffer, send_to_engine, NULL};
	wire->far.settings = &wire->far_settings;
	network_init(&wire->far, &far_traits);
	wire->gateway.is_known = true;
	memcpy(wire->gateway.mac, engine.ports[0].mac, MAC_BYTES);
	if (!tcp_stack_init(&wire->tcp, &wire->far, engine.secret, FAR_TABLE_SLOTS,
			    FAR_BUFFER_BYTES))
		allocated(NULL);

	wire->far.now_ns = WIRE_START_NS;
	engine_advance(wire->engine, WIRE_START_NS);
	wire_settle(wire);
}

static void ignore(struct tcp_endpoint *endpoint)
{
	struct peer *peer = CONTAINER_OF(endpoint, struct peer, tcp);

	peer->is_ignored = true;
	peer->on_event(peer);
}

void wire_close(struct wire *wire)
{
	struct parcel *parcel;

	while (wire->tcp.endpoint_count > 0)
		for (uint32_t slot = 0; slot < wire->tcp.table_slots; slot++)
			while (wire->tcp.table[slot])
				ignore(wire->tcp.table[slot]);
	STAILQ_CONCAT(&wire->unused, &wire->to_engine);
	while ((parcel = take_first(&wire->unused)))
		deallocate(parcel);
	tcp_stack_free(&wire->tcp);
	engine_destroy(wire->engine);
}

static struct tcp_endpoint *endpoint_of(const struct wire *wire, const struct flow *flow)
{
	return tcp_find(&wire->tcp, flow, tcp_flow_hash(&wire->tcp, flow));
}

bool wire_connect(struct wire *wire, struct peer *peer, const struct address *client,
		  uint16_t service)
{
	struct socket_address listener = listener_of(service, address_is_ipv4(client));
	struct flow flow = {listener.address, *client, listener.port, 0};

	for (unsigned tries = FIRST_CLIENT_PORT; tries <= UINT16_MAX; tries++) {
		/* A port that came round in no time would get the cookie that it has spent. */
		if (++wire->last_port < FIRST_CLIENT_PORT) {
			wire->last_port = FIRST_CLIENT_PORT;
			wire->far.now_ns += SEQUENCE_STEP_NS;
		}
		flow.local_port = wire->last_port;
		if (!endpoint_of(wire, &flow)) {
			tcp_connect(&wire->tcp, &peer->tcp, &flow, &wire->gateway, UINT16_MAX);
			return true;
		}
	}
	return false;
}

static void accept_syn(struct wire *wire, const struct packet *packet, const struct segment *syn)
{
	struct syn_options offer = segment_read_syn_options(packet, syn);
	struct segment reply = {.acknowledgement = syn->sequence + 1,
				.window = UINT16_MAX,
				.flags = SEGMENT_SYN | SEGMENT_ACK};

	tcp_accept(&wire->tcp, &wire->accept(wire->accept_context)->tcp, packet,
		   &(struct segment){.sequence = syn->sequence + 1, .acknowledgement = 1}, &offer);
	segment_reply_to_syn(packet, reply, &offer);
}

static void deliver_far(struct wire *wire, struct frame *frame)
{
	struct packet packet;
	struct segment segment;

	count_event(wire->counters, EVENT_FRAMES_SENT);
	if (!packet_parse(&packet, frame, wire->far.interfaces, &(enum drop_reason){0}))
		return;
	if (packet.kind == PACKET_ARP) {
		arp_receive(&wire->far, &packet);
	} else if (packet.kind == PACKET_ICMP) {
		if (icmp_classify(&wire->far, &packet) == ICMP_KIND_NEIGHBOUR)
			ndp_receive(&wire->far, &packet);
	} else if (segment_parse(&packet, &segment)) {
		struct tcp_endpoint *endpoint = endpoint_of(wire, &packet.flow);

		if (endpoint)
			tcp_input(&wire->tcp, endpoint, &packet, &segment);
		else if (segment.flags == SEGMENT_SYN)
			accept_syn(wire, &packet, &segment);
	}
}

static uint64_t sources_dropped(const struct wire *wire)
{
	return wire->counters->drops[DROP_BLACKLISTED] + wire->counters->drops[DROP_BAD_SOURCE];
}

/* A real client would try for minutes. Ours learns at once that it is being ignored. */
static void deliver_to_engine(struct wire *wire, struct frame *frame)
{
	uint64_t dropped = sources_dropped(wire);
	struct recorded segment;

	count_event(wire->counters, EVENT_FRAMES_RECEIVED);
	wire->counters->lcores[0].frames++;
	engine_receive(wire->engine, frame, 1, wire_now_ns(wire));
	if (sources_dropped(wire) == dropped ||
	    decode_frame(DLT_EN10MB, (struct span){(char *)frame->data, frame->length}, 0,
			 &segment) != DECODED_TCP)
		return;

	struct flow flow = flow_reversed(&segment.flow);
	struct tcp_endpoint *endpoint = endpoint_of(wire, &flow);
	if (endpoint)
		ignore(endpoint);
}

static void deliver_all(struct wire *wire, struct parcel_queue *queue, struct parcel_queue *replies,
			void (*deliver)(struct wire *wire, struct frame *frame))
{
	struct parcel *parcel;

	while ((parcel = take_first(queue))) {
		deliver(wire, &parcel->frame);
		if (wire->observe)
			wire->observe(wire->observe_context);
		if (parcel->frame.fate == FRAME_REPLY)
			post(replies, &parcel->frame);
		else
			STAILQ_INSERT_HEAD(&wire->unused, parcel, link);
	}
}

void wire_settle(struct wire *wire)
{
	struct tcp_endpoint *endpoint;

	do {
		deliver_all(wire, &wire->to_engine, &wire->from_engine, deliver_to_engine);
		deliver_all(wire, &wire->from_engine, &wire->to_engine, deliver_far);
		while ((endpoint = tcp_next_event(&wire->tcp))) {
			struct peer *peer = CONTAINER_OF(endpoint, struct peer, tcp);

			peer->on_event(peer);
		}
		tcp_flush(&wire->tcp);
	} while (!STAILQ_EMPTY(&wire->to_engine));
}

static uint64_t next_deadline(const struct wire *wire)
{
	uint64_t engine_ns = engine_next_deadline(wire->engine);
	uint64_t far_ns = tcp_next_deadline(&wire->tcp);
	uint64_t alarm_ns = timer_wheel_next_ns(&wire->alarms);

	return MIN(engine_ns, MIN(far_ns, alarm_ns));
}

void wire_run_until(struct wire *wire, uint64_t until_ns)
{
	uint64_t skip_at_ns = wire_now_ns(wire) + LONGEST_PAUSE_NS, due_ns;
	struct timer *timer;

	while ((due_ns = next_deadline(wire)) <= until_ns) {
		wire->far.now_ns = MAX(wire_now_ns(wire), due_ns < skip_at_ns ? due_ns : until_ns);
		engine_advance(wire->engine, wire_now_ns(wire));
		tcp_expire_timers(&wire->tcp);
		while ((timer = timer_wheel_expire(&wire->alarms, wire_now_ns(wire)))) {
			struct alarm *alarm = CONTAINER_OF(timer, struct alarm, timer);

			alarm->ring(alarm);
		}
		wire_settle(wire);
	}
	wire->far.now_ns = MAX(wire_now_ns(wire), until_ns);
}
