/* A download through a slow link, whose queue slow start overruns by hundreds of segments. */
#include "unit/engine/story.h"

#define ROUND_TRIP_MS 40
#define MOST_ON_PATH 8192
#define MOST_BLOCKS 4096

/* Positions count from the reply's first byte, so they do not wrap. */
static struct path {
	struct exchange exchange;
	unsigned segments_per_ms, queue_segments;
	unsigned now_ms, dropped;

	/* A ring: those from `arrived` to `served` are on their way, and the rest are queued. */
	struct {
		struct sequence_range bytes;
		unsigned arrives_ms;
	} ring[MOST_ON_PATH];
	unsigned arrived, served, queued;

	struct sequence_range blocks[MOST_BLOCKS]; /* that the client has, in no order */
	unsigned block_count;
} path;

static uint32_t first_byte(void)
{
	return path.exchange.client.box_first + 1;
}

static void queue_what_the_box_sent(void)
{
	for (const struct packet *segment; (segment = peer_take_content(&path.exchange.client));) {
		uint32_t start = segment->tcp.sequence - first_byte();

		if (path.queued - path.served == path.queue_segments)
			path.dropped++;
		else
			path.ring[path.queued++ % MOST_ON_PATH].bytes =
				(struct sequence_range){start, start + segment->payload.length};
	}
}

/* Returns the block that the bytes have become part of. */
static struct sequence_range reassemble(struct sequence_range bytes)
{
	for (unsigned i = path.block_count; i-- > 0;) {
		struct sequence_range block = path.blocks[i];

		if (block.start <= bytes.end && bytes.start <= block.end) {
			bytes.start = MIN(bytes.start, block.start);
			bytes.end = MAX(bytes.end, block.end);
			path.blocks[i] = path.blocks[--path.block_count];
		}
	}
	assert_true(path.block_count < MOST_BLOCKS);
	return path.blocks[path.block_count++] = bytes;
}

static void acknowledge(struct sequence_range block)
{
	if (block.start == 0)
		path.exchange.client.expected = first_byte() + block.end;

	struct packet ack = peer_segment(&path.exchange.client, ACK, SPAN(""));
	ack.tcp.sack_count = block.start != 0;
	ack.tcp.sacks[0] =
		(struct sequence_range){first_byte() + block.start, first_byte() + block.end};
	scene_send(&ack);
}

static void pass_a_millisecond(void)
{
	static const char body[1 << 16];

	peer_write(&path.exchange.server, (struct span){body, sizeof(body)});
	queue_what_the_box_sent();
	for (unsigned i = 0; i < path.segments_per_ms && path.served < path.queued; i++)
		path.ring[path.served++ % MOST_ON_PATH].arrives_ms = path.now_ms + ROUND_TRIP_MS;

	scene_wait(MS);
	path.now_ms++;
	while (path.arrived < path.served &&
	       path.ring[path.arrived % MOST_ON_PATH].arrives_ms <= path.now_ms)
		acknowledge(reassemble(path.ring[path.arrived++ % MOST_ON_PATH].bytes));
}

static void assert_download_recovers(unsigned segments_per_ms, unsigned queue_ms,
				     unsigned duration_ms)
{
	struct peer client = new_client();

	client.header.tcp.scale = 9;
	path = (struct path){.exchange = exchange_of(client, ADMITTED),
			     .segments_per_ms = segments_per_ms,
			     .queue_segments = segments_per_ms * queue_ms};
	peer_send(&path.exchange.server, "HTTP/1.1 200 OK\r\nContent-Length: 999999999\r\n\r\n");
	while (path.now_ms < duration_ms)
		pass_a_millisecond();

	unsigned delivered = (path.exchange.client.expected - first_byte()) / full_mss();
	assert_true(path.dropped > 500);
	assert_int_equal(events(RETRANSMISSION_TIMEOUTS), 0);
	assert_true(events(RETRANSMISSIONS) <= path.dropped);
	assert_true(delivered > duration_ms * segments_per_ms * 3 / 4);
}

static void an_overrun_queue_is_not_overrun_again_by_the_repairs(void **state)
{
	(void)state;
	BEGIN(.tables.buffer_megabytes = 128);
	assert_download_recovers(16, ROUND_TRIP_MS, 1200);
}

static void more_holes_than_the_scoreboard_holds_are_repaired(void **state)
{
	(void)state;
	BEGIN(.tables.buffer_megabytes = 128);
	assert_download_recovers(2, 350, 4000);
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(an_overrun_queue_is_not_overrun_again_by_the_repairs),
		STORY(more_holes_than_the_scoreboard_holds_are_repaired),
	};

	return TELL_ONCE(stories);
}
