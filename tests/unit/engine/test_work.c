/*
 * Work is linear in the input even at a byte a segment: a byte near the end of a long message costs
 * what one near its start does. The cost is counted in instructions, by the CPU's single-step trap,
 * so it does not depend on the machine's speed.
 */
#include <signal.h>
#include <x86intrin.h>

#include "unit/engine/story.h"

#define TRAP_FLAG 0x100
#define FORM "Content-Type: application/x-www-form-urlencoded\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n"
#define ORDER "POST /order HTTP/1.1\r\nHost: shop\r\n" FORM

static volatile uint64_t instructions;

static void count_instruction(int signal_number)
{
	(void)signal_number;
	instructions++;
}

static uint64_t cost_of(struct peer *peer, const char *bytes)
{
	instructions = 0;
	signal(SIGTRAP, count_instruction);
	for (; *bytes; bytes++) {
		struct packet packet = peer_segment(peer, ACK, (struct span){bytes, 1});

		box_offer(scene.box, &packet);
		__writeeflags(__readeflags() | TRAP_FLAG);
		box_poll(scene.box);
		__writeeflags(__readeflags() & ~TRAP_FLAG);
	}
	return instructions;
}

static void repeat(struct peer *peer, const char *unit, size_t total_bytes)
{
	for (size_t sent = 0; sent < total_bytes; sent += strlen(unit))
		assert_int_equal(peer_write(peer, span_of(unit)), strlen(unit));
}

static void assert_cost_is_flat(struct peer *peer, const char *unit, size_t total_bytes)
{
	repeat(peer, unit, 20);
	uint64_t early = cost_of(peer, unit);
	repeat(peer, unit, total_bytes);
	uint64_t late = cost_of(peer, unit);

	assert_true(early > 100); /* the trap does count */
	assert_in_range(late, 0, early + early / 4);
	assert_null(peer_take_content(peer)); /* the message was still being read */
}

static void in_one_long_field(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_asking("GET / HTTP/1.1\r\nCookie: ");

	assert_cost_is_flat(&client, "ab", 32000);
}

static void in_many_fields(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_asking(text("GET / HTTP/1.1\r\nCookie: %s\r\n", filler(10)));

	repeat(&client, "A:\r\n", 4);
	uint64_t early = cost_of(&client, "A:\r\n");
	peer_send(&client, text("B: %s\r\n", filler(32000)));
	assert_in_range(cost_of(&client, "A:\r\n"), 0, early + early / 4);
}

static void in_an_inspected_body(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_asking(ORDER "Content-Length: 65000\r\n\r\n");

	assert_cost_is_flat(&client, "a&", 64000);
}

static void in_an_inspected_body_of_tiny_chunks(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_asking(ORDER CHUNKED "\r\n");

	assert_cost_is_flat(&client, "1\r\na\r\n", 60000);
}

static void in_a_body_after_a_long_head(void **state)
{
	(void)state;
	BEGIN();
	struct peer brief = client_asking(ORDER CHUNKED "\r\nff\r\nab");
	struct peer lengthy =
		client_asking(text(ORDER CHUNKED "A: %s\r\n\r\nff\r\nab", filler(32000)));

	repeat(&brief, "ab", 2);
	repeat(&lengthy, "ab", 2);
	uint64_t usual = cost_of(&brief, "ab");
	assert_in_range(cost_of(&lengthy, "ab"), 0, usual + usual / 4);
}

static void in_a_trailer(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = exchange_of(new_client(),
					 "POST / HTTP/1.1\r\nHost: shop\r\n" CHUNKED "\r\n0\r\nA: ")
				     .client;

	assert_cost_is_flat(&client, "ab", 30000);
}

static void in_a_replys_head(void **state)
{
	(void)state;
	BEGIN();
	struct peer server = exchange_of(new_client(), ADMITTED).server;

	peer_send(&server, "HTTP/1.1 200 OK\r\nSet-Cookie: ");
	assert_cost_is_flat(&server, "ab", 30000);
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(in_one_long_field),
		STORY(in_many_fields),
		STORY(in_an_inspected_body),
		STORY(in_an_inspected_body_of_tiny_chunks),
		STORY(in_a_body_after_a_long_head),
		STORY(in_a_trailer),
		STORY(in_a_replys_head),
	};

	return TELL_ONCE(stories);
}
