/* rushgate-replay: the half of `rushgate replay` that holds the engine. See common/replay.h. */
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/log.h"
#include "replay/allocate.h"
#include "replay/replay.h"

/* NULL unless the file holds an order of this build's. */
static struct replay_order *map_order(int descriptor, size_t *bytes)
{
	struct stat file;

	if (fstat(descriptor, &file) != 0 ||
	    (size_t)file.st_size < sizeof(struct replay_order) + sizeof(struct policy))
		return NULL;
	*bytes = file.st_size;

	struct replay_order *order =
		mmap(NULL, *bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, descriptor, 0);
	if (order == MAP_FAILED || order->policy_bytes != policy_bytes((void *)(order + 1)) ||
	    order->policy_bytes > *bytes - sizeof(*order))
		return NULL;
	return order;
}

int main(int argc, char **argv)
{
	static struct replay_outcome outcome;
	size_t bytes;
	struct replay_order *order = argc == 2 ? map_order(atoi(argv[1]), &bytes) : NULL;

	if (!order) {
		log_error("this program is started by the rushgate of its own build; run `rushgate "
			  "replay -c FILE PCAP`");
		return EXIT_FAILURE;
	}

	struct span changes = span_after((struct span){(char *)order, bytes},
					 sizeof(*order) + order->policy_bytes);
	replay_capture(STDIN_FILENO, order, (struct policy *)(order + 1), changes, &outcome);
	return fwrite(&outcome, sizeof(outcome), 1, stdout) == 1 && fflush(stdout) == 0
		       ? EXIT_SUCCESS
		       : EXIT_FAILURE;
}
