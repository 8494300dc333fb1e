#include "fuzz/frames/steps.h"

#include "fuzz/frames/script.h"
#include "fuzz/frames/watch.h"
#include "harness/peer.h"

#define PEERS 4
#define FIRST_PROXY 0x8000 /* the first client number in trusted_proxies */
#define MOST_FILL_BYTES 70000

static struct peer peers[PEERS];
static unsigned client_count;

static void transmit(struct peer *peer, uint8_t flags, struct span payload)
{
	struct packet packet = peer_segment(peer, flags, payload);

	scene_send(&packet);
}

static void shake_hands_and_ask(struct peer *client)
{
	while (peer_take(client)) /* answers to what was sent from its port before */
		continue;
	client->header.tcp.mss = 536 + 4 * draw();
	peer_knock(client);
	watch_trust(&client->header.source);
	client->header.tcp.mss = UINT16_MAX; /* a later SYN may tell the box another */
	peer_signal(client, ACK);
	transmit(client, ACK, draw_phrase());
}

static void choose_options(struct peer *peer, unsigned choices)
{
	peer->header.tcp.sack_permitted = choices & 4;
	peer->header.tcp.has_scale = choices & 8;
	peer->header.tcp.scale = choices >> 4;
}

static void connect_client(struct peer *peer)
{
	unsigned choices = draw();

	*peer = peer_client(++client_count + (draw() & 1 ? FIRST_PROXY : 0), choices & 1,
			    choices & 2 ? UINT32_MAX - 50 : 0);
	choose_options(peer, choices);
	shake_hands_and_ask(peer);
}

static void reuse_port(struct peer *peer)
{
	if (peer->header.tcp.destination_port != SERVICE_PORT)
		return;
	peer->first += draw_distance();
	shake_hands_and_ask(peer);
}

static void repeat_first_segment(struct peer *peer)
{
	struct peer past = *peer;

	past.next = peer->first + 1;
	past.expected = peer->box_first + 1;
	transmit(&past, ACK, draw_phrase());
}

static void accept_server(struct peer *peer)
{
	unsigned choices = draw();

	if (!peer_server_is_called())
		return;
	*peer = peer_server(choices & 2 ? UINT32_MAX - 50 : 0);
	choose_options(peer, choices);
	peer->header.tcp.mss = 8 * draw();
	if (!(choices & 1)) /* or else a later step answers the SYN, in any way it likes */
		peer_accept(peer);
	peer->header.tcp.mss = UINT16_MAX;
}

static void send_phrase(struct peer *peer)
{
	transmit(peer, ACK, draw_phrase());
}

static void send_bytes(struct peer *peer)
{
	transmit(peer, ACK, draw_bytes());
}

static void send_fill(struct peer *peer)
{
	static char fill[MOST_FILL_BYTES];

	if (!fill[0])
		memset(fill, 'a', sizeof(fill));
	peer_write(peer, (struct span){fill, sizeof(fill) * draw() / UINT8_MAX});
}

static void send_flags(struct peer *peer)
{
	peer_signal(peer, draw());
}

static void offer_bent_segment(const struct peer *peer)
{
	struct peer bent = *peer;

	bent.next += draw_distance();
	bent.expected += draw_distance();
	uint8_t flags = draw() ^ ACK;
	struct packet packet =
		peer_segment(&bent, flags, draw() & 1 ? draw_phrase() : draw_bytes());
	packet.tcp.sack_count = flags & SYN ? 0 : draw() % (PACKET_MAX_SACKS + 1);
	for (unsigned i = 0; i < packet.tcp.sack_count; i++) {
		packet.tcp.sacks[i].start = peer->expected + draw_distance();
		packet.tcp.sacks[i].end = packet.tcp.sacks[i].start + draw_distance();
	}
	box_offer(scene.box, &packet);
}

static void send_bent_burst(struct peer *peer)
{
	offer_bent_segment(peer);
	for (unsigned left = draw() % 4; left > 0; left--)
		offer_bent_segment(&peers[draw() % PEERS]);
	scene_wait(0);
}

static void send_damaged(const struct packet *packet)
{
	uint8_t frame[FRAME_ROOM_BYTES] = {0};
	size_t length = packet_write(packet, frame);

	for (unsigned left = draw() % 8; left > 0; left--) {
		size_t offset = draw();

		frame[offset] = draw();
	}
	if (draw() % 4 == 3)
		length = draw();
	packet_mend_checksums(frame, length);
	scene_send_frame(0, frame, length);
}

static void send_damaged_segment(struct peer *peer)
{
	struct peer copy = *peer;
	struct packet packet = peer_segment(&copy, ACK, draw_bytes());

	packet.tcp.raw_options = draw_bytes();
	packet.tcp.raw_options.length %= 41;
	send_damaged(&packet);
}

static void send_damaged_ping(struct peer *peer)
{
	struct packet ping = peer->header;

	ping.kind = PACKET_ICMP;
	ping.icmp.type = address_is_ipv4(&ping.source) ? ICMP4_PING : ICMP6_PING;
	ping.payload = draw_bytes();
	send_damaged(&ping);
}

/* A server asks where the box is, or says where it is itself. */
static void send_damaged_neighbour_message(struct peer *peer)
{
	struct network_scratch scratch;
	bool is_ipv4 = address_is_ipv4(&peer->header.source), asks = draw() & 1;
	struct address server = network_address(is_ipv4 ? SERVER_IPV4 : SERVER_IPV6);
	const struct address *box = &peer->header.destination;
	struct packet message = {
		.kind = is_ipv4 ? PACKET_ARP : PACKET_ICMP,
		.source_mac = asks ? network_mac(&server) : network_box_mac(0),
		.destination_mac = network_box_mac(0),
		.source = asks ? server : *box,
		.destination = asks ? *box : server,
		.hop_limit = 255,
		.arp = {ARP_ASKS, .sender = network_mac(&server)},
		.icmp.type = ICMP6_SOLICITATION,
		.payload = {(const char *)(asks ? box : &server), sizeof(server)},
	};

	if (!asks)
		message = network_neighbour_answer(&message, network_mac(&server), &scratch);
	send_damaged(&message);
}

static void report_too_big(struct peer *peer)
{
	const struct packet *segment = peer_take_content(peer);
	struct network_scratch scratch;

	if (!segment)
		return;
	struct packet quoted = *segment;
	quoted.tcp.raw_options = SPAN("");
	struct packet error = network_too_big(&quoted, 8 * draw(), &scratch);
	send_damaged(&error);
}

/* Receives some segments, or loses them, and acknowledges with a new window. */
static void receive(struct peer *peer)
{
	unsigned choices = draw();
	const struct packet *segment;

	peer->window = draw() * 257;
	for (unsigned left = choices % 64; left > 0 && (segment = peer_take_content(peer)); left--)
		if (choices < 192)
			peer_receive(peer, segment);
	peer_signal(peer, ACK);
}

static void let_time_pass(struct peer *peer)
{
	uint64_t root = draw();

	(void)peer;
	if (root >= 192)
		box_oversleep(scene.box, (root - 191) * 2 * NS_PER_S);
	scene_wait(root < 192 ? root * root * NS_PER_MS : 0);
}

static void starve_or_feed(struct peer *peer)
{
	(void)peer;
	box_starve(scene.box, draw() & 1);
}

/* The seeds name steps by their place here. */
static void (*const steps[])(struct peer *) = {
	connect_client,    accept_server,  send_phrase,          send_bytes,
	send_fill,         send_flags,     send_bent_burst,      receive,
	report_too_big,    let_time_pass,  send_damaged_segment, send_damaged_neighbour_message,
	send_damaged_ping, starve_or_feed, reuse_port,           repeat_first_segment,
};

void steps_begin(void)
{
	client_count = 0;
	for (unsigned i = 0; i < PEERS; i++)
		peers[i] = peer_client(++client_count, i & 1, 0);
}

void steps_take_one(void)
{
	unsigned choice = draw();

	steps[choice / PEERS % ARRAY_LENGTH(steps)](&peers[choice % PEERS]);
}
