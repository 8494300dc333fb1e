/*
 * Asks one node at a time for the cluster's slots. A node that fails, or finds the cluster down and
 * so may be the one that is cut off, is left for the next of the seeds and masters.
 */
#include "controlplane/redis/atlas.h"

#define NEXT_NODE_MS 100

struct guide {
	struct connection connection;
	struct atlas *atlas;
	struct event *timer; /* for going on to the next node */
	unsigned turn;
	unsigned failures; /* in a row */
	bool is_doubtful;
	bool has_map;
};

static unsigned node_count(const struct guide *guide)
{
	return guide->atlas->setup.config->seed_count + guide->atlas->master_count;
}

static void try_next_node(struct guide *guide)
{
	const struct redis_config *config = guide->atlas->setup.config;
	const struct redis_address *node;

	do {
		unsigned index = guide->turn++ % node_count(guide);

		node = index < config->seed_count
			       ? &config->seeds[index]
			       : &guide->atlas->masters[index - config->seed_count].address;
	} while (!node->host[0]);
	connection_aim(&guide->connection, node);
}
TIMER_CALLBACK(on_timer, try_next_node)

static void give_up_on_node(struct guide *guide, const char *cause)
{
	char name[REDIS_ADDRESS_TEXT_BYTES];

	if (++guide->failures >= node_count(guide) && !guide->atlas->problem[0])
		problem_note(guide->atlas->problem,
			     "no node of the Redis cluster tells where its keys are (%.100s: "
			     "%.150s); check the cluster and redis.url",
			     redis_address_format(&guide->connection.target, name), cause);
	if (!evtimer_pending(guide->timer, NULL))
		timer_start(guide->timer, NEXT_NODE_MS);
}

static bool is_number_below(const redisReply *reply, long long limit)
{
	return reply->type == REDIS_REPLY_INTEGER && reply->integer >= 0 && reply->integer < limit;
}

/* [first, last, [host, port, ...], replicas...] */
static void read_range(struct guide *guide, const redisReply *range)
{
	struct redis_address master;

	if (range->elements < 3 || !is_number_below(range->element[0], CLUSTER_SLOTS) ||
	    !is_number_below(range->element[1], CLUSTER_SLOTS) || range->element[2]->elements < 2)
		return;

	redisReply *const *node = range->element[2]->element;
	if (node_address_make(reply_span(node[0]), node[1]->integer, &guide->connection.target,
			      &master))
		atlas_assign(guide->atlas, (uint16_t)range->element[0]->integer,
			     (uint16_t)range->element[1]->integer, &master);
}

static void on_slots(redisAsyncContext *context, void *answer, void *owner)
{
	const redisReply *reply = answer;
	struct guide *guide = owner;

	if (!connection_heard(context, reply))
		return;
	if (!guide->is_doubtful || !guide->has_map) {
		for (size_t i = 0; i < reply->elements; i++)
			read_range(guide, reply->element[i]);
		atlas_drop_idle_masters(guide->atlas);
		guide->has_map |= reply->elements > 0;
	}
	if (reply->type != REDIS_REPLY_ARRAY) {
		give_up_on_node(guide, reply_cause(reply));
	} else if (guide->is_doubtful || reply->elements == 0) {
		give_up_on_node(guide, "it finds the cluster down");
	} else {
		guide->failures = 0;
		guide->atlas->problem[0] = '\0';
	}
}

static void on_info(redisAsyncContext *context, void *answer, void *owner)
{
	const redisReply *reply = answer;
	struct guide *guide = owner;

	if (connection_heard(context, reply))
		guide->is_doubtful = reply->str && strstr(reply->str, "cluster_state:fail");
}

static void ask(struct connection *connection)
{
	struct guide *guide = CONTAINER_OF(connection, struct guide, connection);

	redisAsyncCommand(connection->context, on_info, guide, "CLUSTER INFO");
	redisAsyncCommand(connection->context, on_slots, guide, "CLUSTER SLOTS");
}

static void on_lost(struct connection *connection)
{
	if (connection->problem[0])
		give_up_on_node(CONTAINER_OF(connection, struct guide, connection),
				connection->problem);
}

void cluster_start(struct atlas *atlas)
{
	static const struct connection_role role = {ask, on_lost, ask, .retry_ms = 250,
						    .is_guide = true};
	struct guide *guide = NEW(struct guide);

	guide->atlas = atlas;
	guide->timer = must_have(evtimer_new(atlas->setup.loop, on_timer, guide));
	connection_init(&guide->connection, &atlas->setup, &role, NULL);
	try_next_node(guide);
}
