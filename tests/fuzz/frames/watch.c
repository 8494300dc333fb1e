#include "fuzz/frames/watch.h"

static struct address trusted[1024];
static unsigned trusted_count;
static uint64_t frames_answered;

void watch_trust(const struct address *client)
{
	CHECK(trusted_count < ARRAY_LENGTH(trusted), "a script has too many clients");
	trusted[trusted_count++] = *client;
}

static bool is_trusted(const struct address *client)
{
	for (unsigned i = trusted_count; i > 0; i--)
		if (address_equal(&trusted[i - 1], client))
			return true;
	return false;
}

/* Promise 8. A damaged frame can still guess a cookie, once in 2^24. */
static void check_answer_to_stranger(const struct packet *packet)
{
	CHECK(++frames_answered <= box_frames_offered(scene.box),
	      "an unproved address got more packets than it sent");
	CHECK(packet->kind != PACKET_TCP || packet->payload.length == 0,
	      "an unproved address got data");
}

static void check(const struct packet *packet)
{
	bool is_for_server = packet->kind == PACKET_TCP &&
			     packet->tcp.source_port != SERVICE_PORT && !(packet->tcp.flags & RST);
	struct address neighbour;

	if (network_asks_for(packet, &neighbour))
		return;
	if (is_for_server)
		CHECK(box_requests(scene.box, VERDICT_ADMITTED) > 0,
		      "a server heard from the box before any request was admitted");
	else if (packet->tcp.destination_port != SERVER_PORT && !is_trusted(&packet->destination))
		check_answer_to_stranger(packet);
}

void watch_settle(void)
{
	frames_answered = box_frames_offered(scene.box);
}

void watch_begin(void)
{
	scene.watch = check;
	trusted_count = 0;
	watch_settle();
}
