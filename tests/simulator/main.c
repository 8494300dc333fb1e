/*
 * Runs seeded sales on virtual time: 100,000 conversations, or 5,000,000 with RUSHGATE_LONG=1.
 * Given a seed, it replays that one sale and prints every packet.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "simulator/world.h"

#define QUICK_SALES 200
#define LONG_SALES 10000
#define MOST_FAILURES_SHOWN 10

static void fail_quietly(void)
{
	_exit(EXIT_FAILURE);
}

/* In a child, so that a crash or a sanitizer's report is also traced to its seed. */
static bool sale_succeeds(uint64_t seed, bool traces, struct tallies *totals)
{
	pid_t child = fork();
	int status;

	CHECK(child >= 0, "cannot fork: %m");
	if (child == 0) {
		world_run(seed, traces);
#define X(name) totals->name += world.tallies.name;
		TALLIES(X)
#undef X
		fflush(stdout);
		_exit(EXIT_SUCCESS);
	}
	return waitpid(child, &status, 0) == child && status == 0;
}

static void report(const char *name, uint64_t total)
{
	printf("%-20s %" PRIu64 "\n", name, total);
	CHECK(total > 0, "the sales never came to any %s", name);
}

static int run_sales(const char *program, uint64_t count, struct tallies *totals)
{
	unsigned failures = 0;

	for (uint64_t seed = 1; seed <= count && failures < MOST_FAILURES_SHOWN; seed++) {
		if (sale_succeeds(seed, false, totals))
			continue;
		failures++;
		fprintf(stderr, "seed %" PRIu64 " failed; for its packets, run: %s %" PRIu64 "\n",
			seed, program, seed);
	}
	if (failures)
		return EXIT_FAILURE;
#define X(name) report(#name, totals->name);
	TALLIES(X)
#undef X
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	struct tallies *totals = mmap(NULL, sizeof(*totals), PROT_READ | PROT_WRITE,
				      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	bool is_long = strcmp(getenv("RUSHGATE_LONG") ?: "", "1") == 0;
	char *end;

	check_failure_handler = fail_quietly;
	CHECK(totals != MAP_FAILED, "cannot map memory: %m");
	if (argc == 1)
		return run_sales(argv[0], is_long ? LONG_SALES : QUICK_SALES, totals);

	uint64_t seed = strtoull(argv[1], &end, 10);
	CHECK(argc == 2 && end > argv[1] && !*end, "usage: %s [SEED]", argv[0]);
	return sale_succeeds(seed, true, totals) ? EXIT_SUCCESS : EXIT_FAILURE;
}
