/* A response and its body: parsed whole and in pieces, forwarded, and parsed again. */
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct span input = {(const char *)data, size};

	abort_if(broken_by_response(input, cut_for(input)));
	return 0;
}
