#include "replay/allocate.h"

#include "common/log.h"

void *allocated(void *memory)
{
	if (!memory) {
		log_error("the replay is out of memory; lower the sizes under `dataplane.tables`");
		exit(EXIT_FAILURE);
	}
	return memory;
}
