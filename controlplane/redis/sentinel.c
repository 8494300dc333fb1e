/*
 * Asks every sentinel for the master, and believes the one that knows of the latest failover: one
 * that was cut off still names the old master, which may still take itself for one.
 */
#include "controlplane/redis/atlas.h"

#define POLL_MS 100
#define MASTER_SILENCE_MS 3000

struct sentinel {
	struct connection connection;
	struct sentinels *all;
	bool is_asked;
	long long coming_epoch; /* of the answer under way */
	long long epoch;
	struct redis_address master; /* nowhere, while it has not told */
	char refusal[REDIS_PROBLEM_BYTES];
};

struct sentinels {
	struct atlas *atlas;
	struct event *timer;
	struct redis_address master;
	long long epoch; /* in which it was chosen */
	struct sentinel each[REDIS_MAX_SEEDS];
	unsigned count;
};

static const char *trouble_with(const struct sentinel *sentinel)
{
	return sentinel->connection.open ? sentinel->refusal : sentinel->connection.problem;
}

static void complain(struct sentinels *all)
{
	const struct sentinel *first = &all->each[0];
	char name[REDIS_ADDRESS_TEXT_BYTES];

	for (unsigned i = 0; i < all->count; i++)
		if (!*trouble_with(&all->each[i]))
			return;
	problem_note(all->atlas->problem,
		     "no sentinel names the Redis master, so a failover would be missed (%.100s: "
		     "%.150s); check the sentinels and redis.url",
		     redis_address_format(&first->connection.target, name), trouble_with(first));
}

static void choose(struct sentinels *all)
{
	const struct sentinel *best = NULL;
	char name[REDIS_ADDRESS_TEXT_BYTES];

	for (const struct sentinel *each = all->each; each < all->each + all->count; each++)
		if (each->master.host[0] && (!best || each->epoch > best->epoch ||
					     (each->epoch == best->epoch &&
					      redis_address_equal(&each->master, &all->master))))
			best = each;
	if (!best) {
		complain(all);
		return;
	}
	all->atlas->problem[0] = '\0';
	/* Not for ever, since sentinels that are set up afresh count from 0 again. */
	if (best->epoch < all->epoch &&
	    monotonic_ms() - all->atlas->setup.master_heard_ms < MASTER_SILENCE_MS)
		return;
	all->epoch = best->epoch;
	if (redis_address_equal(&best->master, &all->master))
		return;
	all->master = best->master;
	log_info("the Redis master is at %s", redis_address_format(&all->master, name));
	atlas_assign(all->atlas, 0, CLUSTER_SLOTS - 1, &all->master);
	atlas_drop_idle_masters(all->atlas);
}

static void on_description(redisAsyncContext *context, void *reply, void *owner)
{
	struct sentinel *sentinel = owner;

	if (!connection_heard(context, reply))
		return;

	const redisReply *epoch = reply_field(reply, "config-epoch");
	sentinel->coming_epoch = epoch ? strtoll(epoch->str, NULL, 10) : 0;
}

static bool read_master(const redisReply *reply, struct sentinel *sentinel)
{
	return reply_is_texts(reply) && reply->elements == 2 &&
	       node_address_make(reply_span(reply->element[0]),
				 strtoll(reply->element[1]->str, NULL, 10),
				 &sentinel->connection.target, &sentinel->master);
}

static void on_address(redisAsyncContext *context, void *answer, void *owner)
{
	const redisReply *reply = answer;
	struct sentinel *sentinel = owner;

	if (!connection_heard(context, reply))
		return;
	sentinel->is_asked = false;
	sentinel->epoch = sentinel->coming_epoch;
	sentinel->refusal[0] = '\0';
	if (!read_master(reply, sentinel)) {
		sentinel->master = (struct redis_address){0};
		snprintf(sentinel->refusal, sizeof(sentinel->refusal), "%s",
			 reply->type == REDIS_REPLY_NIL ? "it knows no master of that name"
							: reply_cause(reply));
	}
	choose(sentinel->all);
}

/* During a failover the description still has the old address, beside the new epoch. */
static void ask(struct connection *connection)
{
	struct sentinel *sentinel = CONTAINER_OF(connection, struct sentinel, connection);
	const char *name = connection->setup->config->master_name;

	if (!connection->open || sentinel->is_asked)
		return;
	sentinel->is_asked = true;
	redisAsyncCommand(connection->context, on_description, sentinel, "SENTINEL MASTER %s",
			  name);
	redisAsyncCommand(connection->context, on_address, sentinel,
			  "SENTINEL GET-MASTER-ADDR-BY-NAME %s", name);
}

static void ask_all(struct sentinels *all)
{
	for (unsigned i = 0; i < all->count; i++)
		ask(&all->each[i].connection);
}
TIMER_CALLBACK(on_timer, ask_all)

static void forget(struct connection *connection)
{
	struct sentinel *sentinel = CONTAINER_OF(connection, struct sentinel, connection);

	sentinel->is_asked = false;
	sentinel->master = (struct redis_address){0};
	choose(sentinel->all);
}

void sentinels_start(struct atlas *atlas)
{
	static const struct connection_role role = {ask, forget, ask, .retry_ms = 250,
						    .is_guide = true};
	const struct redis_config *config = atlas->setup.config;
	struct sentinels *all = NEW(struct sentinels);

	all->atlas = atlas;
	all->count = config->seed_count;
	all->timer = must_have(event_new(atlas->setup.loop, -1, EV_PERSIST, on_timer, all));
	timer_start(all->timer, POLL_MS);
	for (unsigned i = 0; i < all->count; i++) {
		all->each[i].all = all;
		connection_init(&all->each[i].connection, &atlas->setup, &role, NULL);
		connection_aim(&all->each[i].connection, &config->seeds[i]);
	}
}
