/* Connects as a control plane does, which logs why it cannot, but touches no key. */
#include "common/checkup.h"
#include "controlplane/doctor/checks.h"
#include "controlplane/redis/masters.h"

#define PATIENCE_S 4 /* a connection calls Redis silent after 3 s */

TIMER_CALLBACK(on_atlas_changed, masters_aim)

static void on_masters_changed(void *context, bool is_new_connection)
{
	const struct masters *masters = context;

	if (is_new_connection && masters_are_ready(masters))
		event_base_loopbreak(masters->atlas->setup.loop);
}

void check_redis(const struct redis_config *redis)
{
	static struct atlas atlas;
	static struct masters masters = {&atlas, on_masters_changed, .context = &masters};
	struct event_base *loop = must_have(event_base_new());

	checkup_begin("redis");
	atlas_start(&atlas, loop, redis, on_atlas_changed, &masters);
	event_base_loopexit(loop, &(struct timeval){.tv_sec = PATIENCE_S});
	event_base_dispatch(loop);
	if (masters_are_ready(&masters))
		checkup_pass("every master answers, and accepts the login");
	else
		log_error("there is no connection to Redis; start it, or correct the `redis` "
			  "section");
}
