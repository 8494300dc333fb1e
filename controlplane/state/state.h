/* What outlives a control plane: a file in `control.state_dir` for each list. */
#pragma once

#include "controlplane/state/saver.h"

struct saved_state {
	struct saver savers[LIST_COUNT]; /* one without a list is not in use */
	bool was_restored;
};

/* Restores the lists, and saves them from then on. Call it before the loop runs. */
void state_start(struct saved_state *state, struct event_base *loop, int directory,
		 const char *directory_path, struct list lists[LIST_COUNT],
		 struct redis_sync *redis);
/* Blocks until all is saved that can be. */
void state_finish(struct saved_state *state);

/* False while saving any list fails. */
bool state_is_saved(const struct saved_state *state);
void state_add_warnings(const struct saved_state *state, json_t *warnings);
