/*
 * rushgate-load SOCKET ADDRESS_BITS: a crowd of clients on a memif link. For each line of input,
 * "WORK MILLISECONDS CONVERSATIONS", it plays until either bound and prints a line of JSON.
 *
 * It keeps the link until its input ends, because DPDK's memif driver unmaps the rings under a
 * polling server when the client leaves: stop the server first.
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "play.h"

#define LEAST_ADDRESS_BITS 8
#define MOST_ADDRESS_BITS 21 /* with the blacklisted, all of 100.64.0.0/10 */
#define MOST_MS 60000

/* bench/servers.py gives the gateway the matching policy. */
static const struct work works[] = {
	{.name = "bounce", .script = SCRIPT_ECHO},
	{.name = "blacklisted", .script = SCRIPT_IGNORED},
	{.name = "syn", .script = SCRIPT_SYN},
	{"sold_out", SCRIPT_REFUSED, "1001", "HTTP/1.1 410 ", "\r\n\r\n{\"error\":\"sold_out\"}"},
	{"rate_limited", SCRIPT_REFUSED, "2002", "HTTP/1.1 429 ",
	 "\r\n\r\n{\"error\":\"rate_limited\"}"},
	{.name = "admitted", .script = SCRIPT_ADMITTED, .item = "2002"},
};

static const struct work *find_work(const char *name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(works); i++)
		if (strcmp(works[i].name, name) == 0)
			return &works[i];
	errx(2, "there is no work named %s", name);
}

static void print_score(const struct score *score)
{
	printf("{\"conversations\": %" PRIu64 ", \"packets\": %" PRIu64 ", \"replies\": %" PRIu64
	       ", \"elapsed_ns\": %" PRIu64 ", \"top_ups\": %" PRIu64 ", \"late_top_ups\": %" PRIu64
	       "}\n",
	       score->conversations, score->packets, score->replies, score->elapsed_ns,
	       score->top_ups, score->late_top_ups);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	struct crowd crowd = {.address_bits = argc == 3 ? strtoul(argv[2], NULL, 10) : 0};
	struct memif link;
	char line[128];

	if (crowd.address_bits < LEAST_ADDRESS_BITS || crowd.address_bits > MOST_ADDRESS_BITS)
		errx(2, "usage: rushgate-load SOCKET ADDRESS_BITS, with %d to %d bits",
		     LEAST_ADDRESS_BITS, MOST_ADDRESS_BITS);
	memif_connect(&link, argv[1]);
	while (fgets(line, sizeof(line), stdin)) {
		uint64_t most_ms;
		uint64_t most_conversations;
		char name[32];

		if (sscanf(line, "%31s %" SCNu64 " %" SCNu64, name, &most_ms,
			   &most_conversations) != 3 ||
		    most_ms > MOST_MS || most_conversations == 0)
			errx(2, "write WORK MILLISECONDS CONVERSATIONS, for at most %d ms",
			     MOST_MS);
		struct score score = play(&link, &crowd, find_work(name), most_ms * NS_PER_MS,
					  most_conversations);
		print_score(&score);
	}
	return 0;
}
