/* Does for a replay's lists what the control plane does: the operator's edits, and bans. */
#pragma once

#include "common/replay.h"
#include "replay/wire.h"

struct changes {
	struct lists *lists;
	struct wire *wire;
	struct replay_tally *tally;
	struct span pending; /* each `struct replay_change`, with its texts */
	LIST_HEAD(, sentence) sentences;
};

/* Moves the wire's clock to a time after the first frame, and makes each change on the way. */
void changes_run_until(struct changes *changes, uint64_t elapsed_ns);
void changes_finish(struct changes *changes);
