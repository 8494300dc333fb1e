#include "harness/peer.h"

#define FIRST_CLIENT_PORT 20000
#define MOST_READ_BYTES (4 << 20)

static struct peer peer_with(struct packet header, uint32_t first_sequence)
{
	header.tcp.mss = address_is_ipv4(&header.source) ? 1460 : 1440;
	header.tcp.sack_permitted = true;
	header.tcp.has_scale = true;
	header.tcp.scale = 4;
	return (struct peer){
		.header = header,
		.first = first_sequence,
		.next = first_sequence,
		.window = UINT16_MAX,
	};
}

struct peer peer_client(unsigned number, bool is_ipv6, uint32_t first_sequence)
{
	struct socket_address self = {network_client(number, is_ipv6),
				      FIRST_CLIENT_PORT + number % 40000};
	struct socket_address service = {network_address(is_ipv6 ? BOX_IPV6 : BOX_IPV4),
					 SERVICE_PORT};

	return peer_with(network_segment(&self, &service), first_sequence);
}

static void learn_box(struct peer *peer, const struct packet *syn)
{
	peer->box_first = syn->tcp.sequence;
	peer->expected = syn->tcp.sequence + 1;
	peer->box_mss = syn->tcp.mss;
	peer->box_scale = syn->tcp.scale;
	peer->box_acknowledged = peer->first + 1;
	peer->box_edge = peer->first + 1 + syn->tcp.window;
}

static bool calls_server(const struct packet *packet, const void *context)
{
	(void)context;
	return packet->kind == PACKET_TCP && packet->tcp.flags == SYN;
}

static bool notes_call(const struct packet *packet, const void *found)
{
	*(bool *)found |= calls_server(packet, NULL);
	return false;
}

bool peer_server_is_called(void)
{
	bool found = false;

	scene_take_if(notes_call, &found);
	return found;
}

struct peer peer_server(uint32_t first_sequence)
{
	const struct packet *syn = scene_take_if(calls_server, NULL);

	CHECK(syn, "the box has called no server");
	struct socket_address self = {syn->destination, syn->tcp.destination_port};
	struct socket_address box = {syn->source, syn->tcp.source_port};
	struct peer server = peer_with(network_segment(&self, &box), first_sequence);

	server.header.port = syn->port;
	server.header.vlan = syn->vlan;
	server.header.source_mac = syn->destination_mac;
	server.header.destination_mac = syn->source_mac;
	learn_box(&server, syn);
	return server;
}

struct packet peer_segment(struct peer *peer, uint8_t flags, struct span payload)
{
	struct packet packet = peer->header;

	if (!(flags & SYN))
		packet.tcp = (struct packet_tcp){.source_port = packet.tcp.source_port,
						 .destination_port = packet.tcp.destination_port};
	packet.tcp.flags = flags;
	packet.tcp.sequence = peer->next;
	packet.tcp.ack = flags & ACK ? peer->expected : 0;
	packet.tcp.window = peer->window;
	packet.payload = payload;
	peer->next += packet_sequence_length(&packet);
	return packet;
}

struct packet peer_syn(struct peer *peer)
{
	peer->next = peer->first;
	peer->got_fin = peer->got_reset = false;
	return peer_segment(peer, SYN, SPAN(""));
}

void peer_signal(struct peer *peer, uint8_t flags)
{
	struct packet packet = peer_segment(peer, flags, SPAN(""));

	scene_send(&packet);
}

const struct packet *peer_knock(struct peer *client)
{
	struct packet syn = peer_syn(client);

	scene_send(&syn);
	const struct packet *answer = peer_take(client);
	CHECK(answer && answer->tcp.flags == (SYN | ACK) && answer->tcp.ack == client->next,
	      "a SYN got no SYN-ACK");
	learn_box(client, answer);
	return answer;
}

void peer_connect(struct peer *client)
{
	peer_knock(client);
	peer_signal(client, ACK);
}

void peer_accept(struct peer *server)
{
	peer_signal(server, SYN | ACK);
}

static bool is_for(const struct packet *packet, const void *context)
{
	const struct packet *header = &((const struct peer *)context)->header;

	return packet->kind == PACKET_TCP &&
	       packet->tcp.destination_port == header->tcp.source_port &&
	       packet->tcp.source_port == header->tcp.destination_port &&
	       address_equal(&packet->destination, &header->source) &&
	       address_equal(&packet->source, &header->destination);
}

static bool is_bare_ack_for(const struct packet *packet, const void *context)
{
	return is_for(packet, context) && packet->tcp.flags == ACK && !packet->payload.length;
}

static const struct packet *note(struct peer *peer, const struct packet *packet)
{
	const struct packet_tcp *offer = &peer->header.tcp;

	if (!packet || packet->tcp.flags & (SYN | RST))
		return packet;
	size_t length = packet->payload.length;
	CHECK(!length || length + packet->tcp.raw_options.length <= (offer->mss ?: 536u),
	      "a segment of %zu bytes exceeds the MSS", length);
	if ((int32_t)(packet->tcp.ack - peer->box_acknowledged) >= 0) {
		peer->box_acknowledged = packet->tcp.ack;
		peer->box_edge = packet->tcp.ack +
				 (packet->tcp.window << (offer->has_scale ? peer->box_scale : 0));
	}
	return packet;
}

const struct packet *peer_take(struct peer *peer)
{
	return note(peer, scene_take_if(is_for, peer));
}

const struct packet *peer_take_content(struct peer *peer)
{
	const struct packet *packet;

	do
		packet = peer_take(peer);
	while (packet && is_bare_ack_for(packet, peer));
	return packet;
}

const struct packet *peer_await(struct peer *peer, uint64_t longest_ns)
{
	uint64_t limit_ns = scene_now() + longest_ns;
	const struct packet *packet;

	while (!(packet = peer_take_content(peer)) && scene_step(limit_ns))
		continue;
	return packet;
}

size_t peer_write(struct peer *peer, struct span data)
{
	size_t written = 0;

	for (;;) {
		while (note(peer, scene_take_if(is_bare_ack_for, peer)))
			continue;
		size_t room = MAX((int32_t)(peer->box_edge - peer->next), 0);
		size_t length = MIN(MIN(data.length - written, room), peer->box_mss);
		if (length == 0)
			return written;

		struct packet packet =
			peer_segment(peer, ACK, (struct span){data.data + written, length});
		scene_send(&packet);
		written += length;
	}
}

void peer_send(struct peer *peer, const char *text)
{
	size_t length = strlen(text);

	if (length <= peer->box_mss) { /* leaves the box's ACK for the test to look at */
		struct packet packet = peer_segment(peer, ACK, span_of(text));

		scene_send(&packet);
	} else {
		CHECK(peer_write(peer, span_of(text)) == length, "the box's window is too small");
	}
}

struct span peer_receive(struct peer *peer, const struct packet *segment)
{
	CHECK(segment, "the box sent nothing");
	uint32_t known = peer->expected - segment->tcp.sequence;

	if (segment->tcp.flags & RST)
		peer->got_reset = true;
	if (known >= packet_sequence_length(segment))
		return SPAN("");
	peer->expected = segment->tcp.sequence + packet_sequence_length(segment);
	peer->got_fin |= segment->tcp.flags & FIN;
	return span_after(segment->payload, known);
}

const char *peer_read(struct peer *peer)
{
	static char text[MOST_READ_BYTES];
	char *end = text;

	for (const struct packet *segment; (segment = peer_take_content(peer));) {
		CHECK(end + segment->payload.length < text + sizeof(text), "too much to read");
		end = span_put(end, peer_receive(peer, segment));
		if (!peer->got_reset)
			peer_signal(peer, ACK);
	}
	*end = '\0';
	return text;
}
