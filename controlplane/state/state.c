#include "controlplane/state/state.h"

#include "controlplane/text.h"

void state_start(struct saved_state *state, struct event_base *loop, int directory,
		 const char *directory_path, struct list lists[LIST_COUNT],
		 struct redis_sync *redis)
{
	*state = (struct saved_state){0};
	for (enum list_id list = 0; list < LIST_COUNT; list++) {
		/* No command could remove what a former Redis had put on these. */
		if ((list == LIST_ALLOWLIST || list_is_per_item(list)) && !redis)
			continue;
		state->savers[list] = (struct saver){&lists[list], redis, directory,
						     .directory_path = directory_path};
		state->was_restored |= saver_start(&state->savers[list], loop);
	}
	if (redis)
		redis_sync_adopt_saved(redis);
}

void state_finish(struct saved_state *state)
{
	for (unsigned i = 0; i < LIST_COUNT; i++)
		if (state->savers[lists_by_urgency[i]].list)
			saver_finish(&state->savers[lists_by_urgency[i]]);
}

bool state_is_saved(const struct saved_state *state)
{
	for (enum list_id list = 0; list < LIST_COUNT; list++)
		if (state->savers[list].problem[0])
			return false;
	return true;
}

void state_add_warnings(const struct saved_state *state, json_t *warnings)
{
	for (enum list_id list = 0; list < LIST_COUNT; list++) {
		const struct saver *saver = &state->savers[list];

		if (saver->damage[0])
			json_array_append_new(warnings, text_json(span_of(saver->damage)));
		if (saver->problem[0])
			json_array_append_new(warnings, text_json(span_of(saver->problem)));
	}
}
