#include "simulator/endpoint.h"

#include "harness/check.h"

#define FIRST_TIMEOUT_NS (300 * NS_PER_MS)
#define MAX_BACKOFFS 3
#define MAX_UNANSWERED 30
#define KEEP_ALIVE_NS (40 * NS_PER_S)
#define CHALLENGE_INTERVAL_NS (500 * NS_PER_MS)
#define FLIGHT_SEGMENTS 12
#define OPENING_BYTES 100

static bool is_ipv4(const struct endpoint *endpoint)
{
	return address_is_ipv4(&endpoint->header.source);
}

static unsigned mss_or_default(const struct endpoint *endpoint, unsigned mss)
{
	return mss ?: is_ipv4(endpoint) ? 536 : 1220;
}

static int64_t received(const struct endpoint *endpoint)
{
	return (int64_t)endpoint->incoming.length + endpoint->peer_closed;
}

static int64_t written(const struct endpoint *endpoint)
{
	return (int64_t)endpoint->outgoing.length + endpoint->closing;
}

static uint16_t offer_window(struct endpoint *endpoint, unsigned scale)
{
	int64_t start = (int64_t)endpoint->incoming.length;
	int64_t room = MAX(endpoint->consumed + endpoint->traits.window_bytes - start, 0);
	int64_t window = MIN(room >> scale, UINT16_MAX);

	endpoint->offered_edge = MAX(endpoint->offered_edge, start + (window << scale));
	return (uint16_t)window;
}

static void send_segment(struct endpoint *endpoint, uint8_t flags, int64_t offset, size_t length)
{
	const struct endpoint_traits *traits = &endpoint->traits;
	uint32_t peer_base = endpoint->peer_first_sequence + 1;
	struct packet packet = endpoint->header;
	struct packet_tcp *tcp = &packet.tcp;

	tcp->flags = flags;
	tcp->sequence = traits->first_sequence + 1 + (uint32_t)offset;
	tcp->ack = flags & ACK ? peer_base + (uint32_t)received(endpoint) : 0;
	tcp->window = offer_window(endpoint, flags & SYN || !traits->scales ? 0 : traits->scale);
	if (flags & SYN) {
		tcp->mss = traits->mss;
		tcp->sack_permitted = traits->sack;
		tcp->has_scale = traits->scales;
		tcp->scale = traits->scale;
	}
	if (length)
		packet.payload = (struct span){endpoint->outgoing.data + offset, length};
	else if (traits->sack)
		tcp->sack_count = MIN(endpoint->ahead_count, PACKET_MAX_SACKS);
	for (unsigned i = 0; i < tcp->sack_count; i++)
		tcp->sacks[i] = (struct sequence_range){peer_base + endpoint->ahead[i].start,
							peer_base + endpoint->ahead[i].end};
	/* Data leaves no room for SACK blocks, so they follow on their own. */
	if (!length || !endpoint->ahead_count)
		endpoint->owes_ack = false;
	endpoint->transmit(&packet);
}

/* Sends one segment from `offset` towards `limit`, and returns where it ended. */
static int64_t send_data(struct endpoint *endpoint, int64_t offset, int64_t limit)
{
	int64_t data_end = (int64_t)endpoint->outgoing.length;
	int64_t end = MIN(limit, offset + endpoint->peer_mss);

	send_segment(endpoint, ACK | (end > data_end ? FIN : 0), offset,
		     MIN(end, data_end) - offset);
	return end;
}

static void arm_timer(struct endpoint *endpoint, uint64_t now_ns)
{
	bool is_waiting =
		endpoint->state != ENDPOINT_OPEN || endpoint->acknowledged < written(endpoint);
	uint64_t timeout_ns = FIRST_TIMEOUT_NS << MIN(endpoint->unanswered, MAX_BACKOFFS);

	endpoint->timer_ns = now_ns + (is_waiting ? timeout_ns : KEEP_ALIVE_NS);
}

static void send_syn(struct endpoint *endpoint)
{
	send_segment(endpoint, endpoint->state == ENDPOINT_CONNECTING ? SYN : SYN | ACK, -1, 0);
}

static void learn_peer(struct endpoint *endpoint, const struct packet_tcp *syn)
{
	unsigned own_mss = mss_or_default(endpoint, endpoint->traits.mss);

	if (syn->flags & ACK)
		CHECK(syn->sack_permitted <= endpoint->traits.sack &&
			      syn->has_scale <= endpoint->traits.scales,
		      "a SYN-ACK has an option that the SYN did not offer");
	endpoint->peer_first_sequence = syn->sequence;
	endpoint->peer_mss = MIN(mss_or_default(endpoint, syn->mss), own_mss);
	endpoint->traits.sack &= syn->sack_permitted;
	endpoint->traits.scales &= syn->has_scale;
	endpoint->peer_scale = endpoint->traits.scales ? syn->scale : 0;
	endpoint->peer_edge = syn->window;
}

void endpoint_connect(struct endpoint *endpoint, const struct packet *header,
		      const struct endpoint_traits *traits, uint64_t now_ns)
{
	endpoint->header = *header;
	endpoint->traits = *traits;
	endpoint->state = ENDPOINT_CONNECTING;
	endpoint->fin_offset = INT64_MAX;
	send_syn(endpoint);
	arm_timer(endpoint, now_ns);
}

static struct packet header_for_answer(const struct packet *packet)
{
	return (struct packet){
		.source_mac = packet->destination_mac,
		.destination_mac = packet->source_mac,
		.source = packet->destination,
		.destination = packet->source,
		.tcp = {.source_port = packet->tcp.destination_port,
			.destination_port = packet->tcp.source_port},
	};
}

void endpoint_accept(struct endpoint *endpoint, const struct packet *syn,
		     const struct endpoint_traits *traits, uint64_t now_ns)
{
	endpoint->header = header_for_answer(syn);
	endpoint->traits = *traits;
	endpoint->state = ENDPOINT_ACCEPTING;
	endpoint->fin_offset = INT64_MAX;
	learn_peer(endpoint, &syn->tcp);
	send_syn(endpoint);
	arm_timer(endpoint, now_ns);
}

void endpoint_free(struct endpoint *endpoint)
{
	bytes_free(&endpoint->outgoing);
	bytes_free(&endpoint->incoming);
}

bool endpoint_reset_for(const struct packet *packet, struct packet *reset)
{
	*reset = header_for_answer(packet);
	reset->tcp.flags = RST;
	if (packet->tcp.flags & ACK) {
		reset->tcp.sequence = packet->tcp.ack;
	} else {
		reset->tcp.flags |= ACK;
		reset->tcp.ack = packet->tcp.sequence + packet_sequence_length(packet);
	}
	return !(packet->tcp.flags & RST);
}

static void refuse(struct endpoint *endpoint, const struct packet *packet)
{
	struct packet reset;

	if (endpoint_reset_for(packet, &reset))
		endpoint->transmit(&reset);
}

static void end(struct endpoint *endpoint, enum endpoint_state state)
{
	endpoint->state = state;
	endpoint->timer_ns = NEVER_NS;
}

void endpoint_abort(struct endpoint *endpoint)
{
	if (endpoint->state == ENDPOINT_OPEN)
		send_segment(endpoint, RST | ACK, endpoint->sent, 0);
	end(endpoint, ENDPOINT_BROKEN);
}

/* Rationed, or two ends that disagree would answer each other for ever. */
static void challenge(struct endpoint *endpoint, uint64_t now_ns)
{
	if (now_ns < endpoint->next_challenge_ns)
		return;
	endpoint->next_challenge_ns = now_ns + CHALLENGE_INTERVAL_NS;
	endpoint->owes_ack = true;
}

static void take_ack(struct endpoint *endpoint, const struct packet *packet, int64_t ack,
		     uint64_t now_ns)
{
	if (ack < endpoint->acknowledged)
		return;
	endpoint->peer_edge = ack + ((int64_t)packet->tcp.window << endpoint->peer_scale);
	if (ack > endpoint->acknowledged) {
		endpoint->acknowledged = ack;
		endpoint->duplicate_acks = 0;
		arm_timer(endpoint, now_ns);
		if (ack < endpoint->recover)
			send_data(endpoint, ack, endpoint->sent);
	} else if (ack < endpoint->sent && !packet->payload.length &&
		   ++endpoint->duplicate_acks == 3) {
		endpoint->recover = endpoint->sent;
		send_data(endpoint, ack, endpoint->sent);
	}
}

static void check_repeated_bytes(const struct endpoint *endpoint, struct sequence_range known,
				 struct sequence_range range, const char *data)
{
	uint32_t start = MAX(known.start, range.start), stop = MIN(known.end, range.end);

	CHECK(start >= stop || memcmp(endpoint->incoming.data + start, data + (start - range.start),
				      stop - start) == 0,
	      "a retransmission has other bytes than the first time");
}

static void store(struct endpoint *endpoint, struct sequence_range range, const char *data)
{
	struct bytes *incoming = &endpoint->incoming;
	struct sequence_range merged = range, others[ENDPOINT_MAX_RANGES];
	unsigned other_count = 0;

	check_repeated_bytes(endpoint, (struct sequence_range){0, incoming->length}, range, data);
	for (unsigned i = 0; i < endpoint->ahead_count; i++) {
		struct sequence_range held = endpoint->ahead[i];

		check_repeated_bytes(endpoint, held, range, data);
		if (held.end < range.start || held.start > range.end)
			others[other_count++] = held;
		else
			merged = (struct sequence_range){MIN(merged.start, held.start),
							 MAX(merged.end, held.end)};
	}
	if (merged.start > incoming->length && other_count == ENDPOINT_MAX_RANGES)
		return;
	bytes_reserve(incoming, range.end);
	memcpy(incoming->data + range.start, data, range.end - range.start);
	endpoint->ahead_count = 0;
	if (merged.start <= incoming->length)
		incoming->length = MAX(incoming->length, merged.end);
	else
		endpoint->ahead[endpoint->ahead_count++] = merged;
	for (unsigned i = 0; i < other_count; i++)
		endpoint->ahead[endpoint->ahead_count++] = others[i];
}

static void take_data(struct endpoint *endpoint, const struct packet *packet, int64_t offset)
{
	int64_t length = (int64_t)packet->payload.length, stop = offset + length;
	unsigned mss = mss_or_default(endpoint, endpoint->traits.mss);

	CHECK(!length || length + packet->tcp.raw_options.length <= mss,
	      "a segment of %zu bytes exceeds the MSS of %u", packet->payload.length, mss);
	CHECK(length <= 1 || stop <= endpoint->offered_edge, "data goes past the window");
	CHECK(!length || stop <= endpoint->fin_offset, "data follows a FIN");
	CHECK(endpoint->traits.sack || !packet->tcp.sack_count, "SACK was never agreed");

	if (packet_sequence_length(packet) || offset == received(endpoint) - 1)
		endpoint->owes_ack = true;
	if (offset < 0 || stop > endpoint->offered_edge)
		return;
	if (length)
		store(endpoint, (struct sequence_range){offset, stop}, packet->payload.data);
	if (packet->tcp.flags & FIN) {
		CHECK(endpoint->fin_offset == INT64_MAX || endpoint->fin_offset == stop,
		      "a FIN has moved");
		endpoint->fin_offset = stop;
	}
	endpoint->peer_closed = endpoint->fin_offset == (int64_t)endpoint->incoming.length;
}

static void receive_while_open(struct endpoint *endpoint, const struct packet *packet, int64_t ack,
			       uint64_t now_ns)
{
	const struct packet_tcp *tcp = &packet->tcp;
	int64_t offset = (int32_t)(tcp->sequence - endpoint->peer_first_sequence - 1);
	bool is_near = offset >= -1 && offset <= endpoint->offered_edge + 1;

	if (tcp->flags & RST) {
		bool is_exact = offset == received(endpoint) || offset == endpoint->fin_offset;

		if (is_exact && endpoint->state == ENDPOINT_OPEN)
			end(endpoint, ENDPOINT_BROKEN);
		else if (is_near && offset > received(endpoint))
			challenge(endpoint, now_ns);
	} else if (tcp->flags & SYN || ack < 0 || ack > endpoint->sent) {
		challenge(endpoint, now_ns);
	} else {
		endpoint->unanswered = 0;
		take_data(endpoint, packet, offset);
		if (endpoint->state == ENDPOINT_OPEN)
			take_ack(endpoint, packet, ack, now_ns);
	}
}

static void receive_in_handshake(struct endpoint *endpoint, const struct packet *packet,
				 int64_t ack, uint64_t now_ns)
{
	const struct packet_tcp *tcp = &packet->tcp;
	bool is_client = endpoint->state == ENDPOINT_CONNECTING;

	if (tcp->flags & RST) {
		if (is_client ? tcp->flags & ACK && ack == 0
			      : tcp->sequence == endpoint->peer_first_sequence + 1)
			end(endpoint, ENDPOINT_BROKEN);
	} else if (!(tcp->flags & ACK)) {
		send_syn(endpoint);
	} else if (ack != 0) {
		refuse(endpoint, packet);
	} else if (is_client == !!(tcp->flags & SYN)) {
		endpoint->state = ENDPOINT_OPEN;
		endpoint->unanswered = 0;
		arm_timer(endpoint, now_ns);
		if (is_client) {
			learn_peer(endpoint, tcp);
			send_segment(endpoint, ACK, 0, 0);
		} else {
			receive_while_open(endpoint, packet, ack, now_ns);
		}
	}
}

void endpoint_receive(struct endpoint *endpoint, const struct packet *packet, uint64_t now_ns)
{
	int64_t ack = (int32_t)(packet->tcp.ack - endpoint->traits.first_sequence - 1);

	switch (endpoint->state) {
	case ENDPOINT_CONNECTING:
	case ENDPOINT_ACCEPTING:
		receive_in_handshake(endpoint, packet, ack, now_ns);
		break;
	case ENDPOINT_OPEN:
	case ENDPOINT_CLOSED:
		receive_while_open(endpoint, packet, ack, now_ns);
		break;
	case ENDPOINT_BROKEN:
		refuse(endpoint, packet);
		break;
	case ENDPOINT_VANISHED:
		break;
	}
}

void endpoint_consume(struct endpoint *endpoint)
{
	int64_t length = (int64_t)endpoint->incoming.length;

	if (endpoint->consumed < length &&
	    endpoint->offered_edge - length < endpoint->traits.window_bytes / 2)
		endpoint->owes_ack = true;
	endpoint->consumed = length;
}

static void expire(struct endpoint *endpoint, uint64_t now_ns)
{
	if (++endpoint->unanswered > MAX_UNANSWERED) {
		end(endpoint, ENDPOINT_BROKEN);
		return;
	}
	if (endpoint->state != ENDPOINT_OPEN) {
		send_syn(endpoint);
	} else if (endpoint->acknowledged < endpoint->sent) {
		endpoint->recover = endpoint->sent;
		send_data(endpoint, endpoint->acknowledged, endpoint->sent);
	} else if (endpoint->sent < written(endpoint) && endpoint->traits.probes_with_data) {
		endpoint->sent = send_data(endpoint, endpoint->sent, endpoint->sent + 1);
	} else {
		send_segment(endpoint, ACK, endpoint->acknowledged - 1, 0);
	}
	arm_timer(endpoint, now_ns);
}

static void send_new_data(struct endpoint *endpoint, uint64_t now_ns)
{
	int64_t limit = MIN(endpoint->peer_edge,
			    endpoint->acknowledged + FLIGHT_SEGMENTS * endpoint->peer_mss);
	uint32_t cut = endpoint->traits.opening_segment_bytes;

	limit = MIN(limit, written(endpoint));
	while (endpoint->sent < limit) {
		bool is_cut = cut && endpoint->sent < OPENING_BYTES;

		endpoint->sent = send_data(endpoint, endpoint->sent,
					   is_cut ? MIN(limit, endpoint->sent + cut) : limit);
	}
	/* Leaves the keep-alive wait as soon as there is something to wait for. */
	if (endpoint->acknowledged < written(endpoint) &&
	    endpoint->timer_ns > now_ns + (FIRST_TIMEOUT_NS << MAX_BACKOFFS))
		arm_timer(endpoint, now_ns);
}

void endpoint_run(struct endpoint *endpoint, uint64_t now_ns)
{
	if (endpoint->state == ENDPOINT_OPEN) {
		if (endpoint->closing && endpoint->peer_closed &&
		    endpoint->acknowledged == written(endpoint))
			end(endpoint, ENDPOINT_CLOSED);
		else
			send_new_data(endpoint, now_ns);
	}
	if (!endpoint_has_ended(endpoint) && endpoint->timer_ns <= now_ns)
		expire(endpoint, now_ns);
	if (endpoint->owes_ack &&
	    (endpoint->state == ENDPOINT_OPEN || endpoint->state == ENDPOINT_CLOSED))
		send_segment(endpoint, ACK, endpoint->sent, 0);
}
