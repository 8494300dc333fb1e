#include "pool/places.h"
#include "pool/servers.h"
#include "proxy/internal.h"

/* Nothing tells an lcore that another has given a place back, so one that sleeps must look. */
#define LOOK_AGAIN_NS (NS_PER_MS / 4)

static struct session *session_of(struct waiter *waiter)
{
	return CONTAINER_OF(waiter, struct session, exchange.waiter);
}

static struct waiter_list *list_of(struct queues *queues, uint16_t pool)
{
	return pool == INDEX_GONE ? &queues->of_removed_pools : &queues->by_pool[pool];
}

void queues_init(struct queues *queues)
{
	for (unsigned i = 0; i < POLICY_MAX_POOLS; i++)
		TAILQ_INIT(&queues->by_pool[i]);
	TAILQ_INIT(&queues->of_removed_pools);
}

void queues_switch_policy(struct proxy *proxy, const struct succession *succession)
{
	struct queues *queues = &proxy->pooling.queues;
	struct waiter_list all = TAILQ_HEAD_INITIALIZER(all);
	struct waiter *waiter;

	for (unsigned i = 0; i < POLICY_MAX_POOLS; i++)
		TAILQ_CONCAT(&all, &queues->by_pool[i], link);
	while ((waiter = TAILQ_FIRST(&all))) {
		TAILQ_REMOVE(&all, waiter, link);
		waiter->pool = renumbered(&succession->pools, waiter->pool);
		TAILQ_INSERT_TAIL(list_of(queues, waiter->pool), waiter, link);
	}
}

static void announce_first(struct proxy *proxy, uint16_t pool)
{
	const struct waiter *first = TAILQ_FIRST(&proxy->pooling.queues.by_pool[pool]);

	places_announce_first(proxy->pooling.pools, pool, proxy->network->lcore,
			      first ? first->since_ns : 0);
}

void queue_leave(struct proxy *proxy, struct session *session)
{
	struct queues *queues = &proxy->pooling.queues;
	struct waiter *waiter = &session->exchange.waiter;

	if (!waiter->is_waiting)
		return;
	waiter->is_waiting = false;
	queues->waiter_count--;
	TAILQ_REMOVE(list_of(queues, waiter->pool), waiter, link);
	if (waiter->pool != INDEX_GONE) {
		places_leave_queue(proxy->pooling.pools, waiter->pool);
		announce_first(proxy, waiter->pool);
	}
}

/* Its head is still in the connection, or else a passage makes one up again. */
static bool judge_again(struct session *session)
{
	if (session->protocol == PROTOCOL_TCP)
		session->opening.stage = OPENING_NEW;
	return session_enter(session, PHASE_HEAD);
}

bool queue_turn_away(struct proxy *proxy, struct session *session)
{
	struct waiter *waiter = &session->exchange.waiter;

	queue_leave(proxy, session);
	if (waiter->is_admitted) {
		count_event(proxy->network->counters, EVENT_QUEUE_REFUSALS);
		return answer_begin(proxy, session, REPLY_OVERLOADED, 0);
	}
	waiter->is_turned_away = true;
	return judge_again(session);
}

static bool join(struct proxy *proxy, struct session *session, uint16_t pool, bool is_admitted)
{
	struct queues *queues = &proxy->pooling.queues;
	struct waiter *waiter = &session->exchange.waiter;
	/* Every other lcore may have admitted a request for the same last place. */
	uint32_t extra = is_admitted ? proxy->network->settings->lcore_count - 1u : 0;

	*waiter = (struct waiter){
		.since_ns = proxy->network->now_ns, .pool = pool, .is_admitted = is_admitted};
	if (!places_join_queue(proxy->pooling.pools, pool, extra))
		return queue_turn_away(proxy, session);
	waiter->is_waiting = true;
	queues->waiter_count++;
	TAILQ_INSERT_TAIL(&queues->by_pool[pool], waiter, link);
	announce_first(proxy, pool);
	count_event(proxy->network->counters, EVENT_REQUESTS_QUEUED);
	session->owes_reply = true; /* so it is not evicted, and a stop waits for it */
	return session_enter(session, PHASE_QUEUED);
}

bool queue_await_verdict(struct proxy *proxy, struct session *session)
{
	return join(proxy, session, dispatch_choose_pool(proxy, session), false);
}

bool queue_await_place(struct proxy *proxy, struct session *session)
{
	return join(proxy, session, session->exchange.pool, true);
}

/* A place has been taken for it, unless `pool` is INDEX_GONE. */
static void give_turn(struct proxy *proxy, struct session *session, uint16_t pool)
{
	struct turn *turn = &proxy->pooling.queues.turn;
	struct waiter *waiter = &session->exchange.waiter;

	*turn = (struct turn){pool == INDEX_GONE ? NULL : session, pool};
	queue_leave(proxy, session);
	/* If the last server has gone meanwhile, the judge is to find that before it spends. */
	waiter->has_turn = turn->session &&
			   servers_can_take_one(proxy->pooling.pools, pool, proxy->network->now_ns);
	if (waiter->is_admitted)
		backend_seek_place(proxy, session);
	else
		judge_again(session);
	session_advance(proxy, session);

	waiter->has_turn = false;
	if (turn->session)
		places_give_back(proxy->pooling.pools, pool);
	turn->session = NULL;
}

/* False if it has to wait on. */
static bool serve_first(struct proxy *proxy, struct waiter *waiter)
{
	const struct network *network = proxy->network;
	struct session *session = session_of(waiter);
	uint16_t pool = waiter->pool;

	session_follow_policy(proxy, session);
	if (!waiter->is_waiting) /* its listener is gone, and the sweep will end it */
		return true;
	if (pool == INDEX_GONE || places_take_turn(proxy->pooling.pools, pool, network->lcore,
						   network->settings->lcore_count)) {
		give_turn(proxy, session, pool);
		return true;
	}
	if (network->now_ns - waiter->since_ns <
	    proxy->policy->pools[pool].queue_timeout_ms * NS_PER_MS)
		return false;
	queue_turn_away(proxy, session);
	session_advance(proxy, session);
	return true;
}

static void serve_list(struct proxy *proxy, struct waiter_list *list)
{
	while (!TAILQ_EMPTY(list) && serve_first(proxy, TAILQ_FIRST(list)))
		;
}

void queues_serve(struct proxy *proxy)
{
	struct queues *queues = &proxy->pooling.queues;

	if (LIKELY(queues->waiter_count == 0))
		return;
	serve_list(proxy, &queues->of_removed_pools);
	for (uint16_t pool = 0; pool < proxy->policy->pool_count; pool++)
		serve_list(proxy, &queues->by_pool[pool]);
}

uint64_t queues_next_deadline(const struct proxy *proxy)
{
	return proxy->pooling.queues.waiter_count ? proxy->network->now_ns + LOOK_AGAIN_NS
						  : NEVER_NS;
}
