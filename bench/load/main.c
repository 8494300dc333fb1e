/*
 * rushgate-load ADDRESS_BITS print blacklist|sold_out|request: what a server or wrk needs to match.
 * rushgate-load ADDRESS_BITS memif SOCKET
 * rushgate-load ADDRESS_BITS veth INTERFACE
 *
 * A crowd of clients on a link. It prints "ready". Then for each line of input,
 * "WORK MILLISECONDS CONVERSATIONS PER_SECOND", it plays until either bound and prints its score as
 * a line of JSON.
 *
 * It keeps the link until its input ends, because DPDK's memif driver unmaps the rings under a
 * polling server when the client leaves: stop the server first.
 */
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

#include "lossy.h"
#include "works.h"

#define MOST_PER_SECOND 10000000

static struct crowd crowd;
static struct memif memif;
static struct backend backend;
static struct veth veth;

static bool is(const char *word, const char *wanted)
{
	return strcmp(word, wanted) == 0;
}

static struct score play_on_memif(const char *work, const struct order *order)
{
	return work_play(work, &memif, &crowd, &backend, order);
}

static struct score play_on_veth(const char *work, const struct order *order)
{
	if (!is(work, order->per_second > 0 ? "flood" : "refused"))
		errx(2, "the work on a veth is `refused`, or `flood` with a rate");
	return lossy_play(&veth, &crowd, order);
}

static void print_score(struct score score)
{
	printf("{\"started\": %" PRIu64 ", \"conversations\": %" PRIu64 ", \"packets\": %" PRIu64
	       ", \"replies\": %" PRIu64 ", \"elapsed_ns\": %" PRIu64 ", \"was_the_limit\": %s}\n",
	       score.started, score.conversations, score.packets, score.replies, score.elapsed_ns,
	       score.was_the_limit ? "true" : "false");
}

static void take_orders(struct score (*play)(const char *work, const struct order *order))
{
	char line[128];

	setlinebuf(stdout);
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		struct order order;
		uint64_t most_ms;
		char work[32];

		if (sscanf(line, "%31s %" SCNu64 " %" SCNu64 " %" SCNu64, work, &most_ms,
			   &order.most_conversations, &order.per_second) != 4 ||
		    most_ms > PLAY_MOST_MS || order.most_conversations == 0 ||
		    order.per_second > MOST_PER_SECOND)
			errx(2,
			     "write WORK MILLISECONDS CONVERSATIONS PER_SECOND, for at most %d ms"
			     " and %d a second",
			     PLAY_MOST_MS, MOST_PER_SECOND);
		order.most_ns = most_ms * NS_PER_MS;
		print_score(play(work, &order));
	}
}

static _Noreturn void explain_usage(void)
{
	errx(2,
	     "usage: rushgate-load ADDRESS_BITS, from %d to %d, and then\n"
	     "  memif SOCKET, veth INTERFACE, or print blacklist|sold_out|request",
	     CROWD_LEAST_BITS, CROWD_MOST_BITS);
}

static void print(const char *what)
{
	if (is(what, "blacklist"))
		crowd_print_blacklist(&crowd, stdout);
	else if (is(what, "sold_out"))
		crowd_print_sold_out(&crowd, stdout);
	else if (is(what, "request"))
		fputs(REQUEST, stdout);
	else
		explain_usage();
}

int main(int argc, char **argv)
{
	unsigned long bits = argc == 4 ? strtoul(argv[1], NULL, 10) : 0;

	if (bits < CROWD_LEAST_BITS || bits > CROWD_MOST_BITS)
		explain_usage();
	crowd_gather(&crowd, 1U << bits);
	if (is(argv[2], "print")) {
		print(argv[3]);
	} else if (is(argv[2], "memif")) {
		memif_connect(&memif, argv[3]);
		take_orders(play_on_memif);
	} else if (is(argv[2], "veth")) {
		veth_open(&veth, argv[3], (const uint8_t[]){ROUTER_MAC});
		take_orders(play_on_veth);
	} else {
		explain_usage();
	}
	return 0;
}
