#include "engine/reload.h"

#include <stdlib.h>

#include "door/refusal.h"
#include "engine/internal.h"

static bool is_held(const struct reload *reload)
{
	while (reload && reload->succession.holders == 0)
		reload = reload->earlier;
	return reload != NULL;
}

struct reload *reload_prepare(struct reload *earlier, struct policy *former, struct judge *judge,
			      const struct policy *policy, uint8_t lcore_count)
{
	struct reload *reload = calloc(1, sizeof(*reload));
	struct departed departed = {0};

	if (!reload)
		return NULL;
	if (earlier)
		departed = earlier->succession.departed;
	/* Every session at a removed listener holds a former policy. */
	if (!is_held(earlier))
		departed.listener_count = 0;
	succession_plan(&reload->succession, former, policy, &departed);
	reload->earlier = earlier;
	reload->lcore_count = lcore_count;
	reload->judge = judge_succeed(judge, &reload->succession);
	if (reload->judge)
		return reload;
	free(reload);
	return NULL;
}

static void free_one(struct reload *reload)
{
	free((struct policy *)reload->succession.former);
	free(reload);
}

bool reload_collect(struct reload *last)
{
	for (struct reload **link = &last->earlier; *link;) {
		struct reload *reload = *link;

		if (reload->succession.holders > 0) {
			link = &reload->earlier;
		} else {
			*link = reload->earlier;
			free_one(reload);
		}
	}
	return !is_held(last);
}

void reload_destroy(struct reload *last)
{
	while (last) {
		struct reload *earlier = last->earlier;

		free_one(last);
		last = earlier;
	}
}

static void switch_policy(struct engine *engine, struct reload *reload)
{
	struct succession *succession = &reload->succession;

	engine->reload = reload;
	engine->has_finished_reload = false;
	engine->policy = succession->policy;
	engine->departed = &succession->departed;
	engine_list_listeners(engine, engine->network.settings);
	counters_renumber(engine->network.counters, succession);

	refusal_forget_texts(&engine->door);
	engine->door.policy = succession->policy;
	engine->door.judge = reload->judge;
	proxy_switch_policy(engine->proxy, succession, reload->judge);
	reload->switched++;
}

bool engine_reload(struct engine *engine, struct reload *reload, uint64_t now_ns)
{
	engine->network.now_ns = now_ns;
	if (engine->reload != reload) {
		switch_policy(engine, reload);
		return true;
	}
	if (proxy_update_some_sessions(engine->proxy))
		return true;
	/* An engine that is still on the former policy could not read a converted bucket. */
	if (engine->has_finished_reload || reload->switched < reload->lcore_count)
		return false;
	if (!judge_convert_some_buckets(reload->judge, now_ns)) {
		engine->has_finished_reload = true;
		reload->finished++;
	}
	return true;
}
