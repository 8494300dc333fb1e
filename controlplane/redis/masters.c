#include "controlplane/redis/masters.h"

#include <event2/buffer.h>

#define OUTAGE_LOG_MS 10000 /* between two causes of one outage */
#define MAX_REDIRECTIONS 4

struct command {
	struct master *master;
	redis_reply_handler *handler;
	void *context;
	unsigned redirections;
	struct evbuffer *bytes;
};

static bool transmit(struct command *command, struct master *master, bool is_asking);

static bool follow(struct command *command, const struct redirection *redirection)
{
	struct masters *masters = command->master->all;
	uint16_t index = atlas_follow(masters->atlas, redirection);

	return index < masters->count &&
	       redis_address_equal(&masters->each[index]->worker.target, &redirection->node) &&
	       transmit(command, masters->each[index], !redirection->is_lasting);
}

static void on_reply(redisAsyncContext *context, void *answer, void *owner)
{
	const redisReply *reply = connection_heard(context, answer) ? answer : NULL;
	struct command *command = owner;
	struct master *master = command->master;
	struct redirection redirection;

	if (reply && master->worker.expects_cluster && command->redirections++ < MAX_REDIRECTIONS &&
	    redirection_read(reply, &master->worker.target, &redirection)) {
		if (follow(command, &redirection))
			return;
		reply = NULL;
	}
	master->all->answering = master;
	command->handler(command->context, reply);
	evbuffer_free(command->bytes);
	free(command);
}

static bool transmit(struct command *command, struct master *master, bool is_asking)
{
	redisAsyncContext *context = master->worker.context;

	if (!master->is_ready)
		return false;
	/* A demoted master empties itself before it copies the new one. Once for each batch. */
	if (master->role_checked_ms != monotonic_ms())
		connection_require_master(&master->worker);
	master->role_checked_ms = monotonic_ms();
	if (is_asking)
		redisAsyncCommand(context, NULL, NULL, "ASKING");
	command->master = master;
	return redisAsyncFormattedCommand(context, on_reply, command,
					  (const char *)evbuffer_pullup(command->bytes, -1),
					  evbuffer_get_length(command->bytes)) == REDIS_OK;
}

bool master_ask(struct master *master, const struct span *words, size_t count,
		redis_reply_handler *handler, void *context)
{
	struct command *command = NEW(struct command);

	*command = (struct command){master, handler, context, .bytes = must_have(evbuffer_new())};
	evbuffer_add_printf(command->bytes, "*%zu\r\n", count);
	for (size_t i = 0; i < count; i++) {
		evbuffer_add_printf(command->bytes, "$%zu\r\n", words[i].length);
		evbuffer_add(command->bytes, words[i].data, words[i].length);
		evbuffer_add(command->bytes, "\r\n", 2);
	}
	if (transmit(command, master, false))
		return true;
	evbuffer_free(command->bytes);
	free(command);
	return false;
}

bool masters_ask(struct masters *masters, struct span key, const struct span *words, size_t count,
		 redis_reply_handler *handler, void *context)
{
	uint16_t index = atlas_owner(masters->atlas, key);

	return index < masters->count &&
	       master_ask(masters->each[index], words, count, handler, context);
}

/* The start of a line's value in the reply to INFO, as a number. 0 if it is not there. */
static uint32_t info_number(const char *info, const char *name)
{
	const char *line = strstr(info, name);
	char digits[9] = "";

	if (line)
		snprintf(digits, sizeof(digits), "%.8s", line + strlen(name));
	return (uint32_t)strtoul(digits, NULL, 16);
}

static void on_info(redisAsyncContext *context, void *answer, void *owner)
{
	const redisReply *reply = answer;
	struct master *master = owner;

	if (!connection_heard(context, reply))
		return;
	if (reply_is_passing_error(reply)) {
		connection_drop(&master->worker, "%s", reply->str);
		return;
	}

	const char *info = reply->type == REDIS_REPLY_STRING ? reply->str : "";
	if (master->logged_cause[0])
		log_info("connected to Redis");
	master->logged_cause[0] = '\0';
	/* Where INFO is refused, no two connections are known to reach the same server. */
	master->id = (info_number(info, "\nrun_id:") ?: arc4random()) | 1;
	master->inherited = info_number(info, "\nloading:") ||
			    info_number(info, "\nrdb_last_load_keys_loaded:") ||
			    info_number(info, "\naof_base_size:") ||
			    info_number(info, "\nmaster_replid2:");
	master->visit = ++master->all->visits;
	master->is_ready = true;
	tracker_follow_leader(&master->tracker);
	master->all->changed(master->all->context, true);
}

static void opened(struct connection *worker)
{
	struct master *master = CONTAINER_OF(worker, struct master, worker);

	redisAsyncCommand(worker->context, on_info, master, "INFO");
}

static void log_outage(struct master *master)
{
	const char *cause = master->worker.problem;
	char outage[REDIS_OUTAGE_BYTES];
	bool is_news =
		!master->logged_cause[0] || (strcmp(master->logged_cause, cause) != 0 &&
					     monotonic_ms() - master->logged_ms >= OUTAGE_LOG_MS);

	if (!is_news || !connection_describe_outage(&master->worker, outage))
		return;
	log_warning("%s", outage);
	memcpy(master->logged_cause, cause, sizeof(master->logged_cause));
	master->logged_ms = monotonic_ms();
}

static void lost(struct connection *worker)
{
	struct master *master = CONTAINER_OF(worker, struct master, worker);
	bool was_ready = master->is_ready;

	master->is_ready = false;
	log_outage(master);
	tracker_follow_leader(&master->tracker);
	if (was_ready)
		master->all->changed(master->all->context, false);
}

static void heartbeat(struct connection *worker)
{
	connection_require_master(worker);
	connection_ping(worker);
}

static void on_tracking_switched(void *context)
{
	struct master *master = context;

	master->all->changed(master->all->context, false);
}

static void on_notice(void *context, const redisReply *changed)
{
	struct master *master = context;

	master->all->answering = master;
	master->all->noticed(master->all->context, changed);
}

static void track(struct master *master)
{
	struct masters *masters = master->all;

	master->tracker = (struct tracker){on_tracking_switched, on_notice, master,
					   .prefix_count = masters->prefix_count};
	memcpy(master->tracker.prefixes, masters->prefixes, sizeof(masters->prefixes));
	tracker_start(&master->tracker, &master->worker);
}

void masters_track(struct masters *masters, const char *const *prefixes, unsigned count)
{
	if (masters->prefix_count)
		return;
	memcpy(masters->prefixes, prefixes, count * sizeof(*prefixes));
	masters->prefix_count = count;
	for (uint16_t i = 0; i < masters->count; i++)
		track(masters->each[i]);
}

void masters_aim(struct masters *masters)
{
	static const struct connection_role role = {opened, lost, heartbeat, .retry_ms = 100};
	struct atlas *atlas = masters->atlas;

	while (masters->count < atlas->master_count) {
		struct master *master = NEW(struct master);

		master->all = masters;
		connection_init(&master->worker, &atlas->setup, &role, NULL);
		if (masters->prefix_count)
			track(master);
		masters->each[masters->count++] = master;
	}
	for (uint16_t i = 0; i < masters->count; i++)
		connection_aim(&masters->each[i]->worker, &atlas->masters[i].address);
}

static bool all_are(const struct masters *masters, bool tracked)
{
	bool any = false;

	for (uint16_t i = 0; i < masters->count; i++) {
		const struct master *master = masters->each[i];

		if (master_is_in_use(master) &&
		    !(tracked ? master->tracker.is_on : master->is_ready))
			return false;
		any |= master_is_in_use(master);
	}
	return any;
}

bool masters_are_ready(const struct masters *masters)
{
	return all_are(masters, false);
}

bool masters_are_tracked(const struct masters *masters)
{
	return all_are(masters, true);
}
