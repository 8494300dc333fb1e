#include "control.h"

#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "admit/leases.h"
#include "common/log.h"
#include "observer.h"
#include "pool/validate.h"
#include "validate.h"

enum outcome {
	CARRY_ON,
	PEER_GONE,
	BAD_MESSAGE,
	TOLD_TO_STOP,
	BOX_FAILED,
};

/* One control plane's connection. */
struct peer {
	struct box *box;
	int socket;
	int stop;
	bool filling_spare[LIST_COUNT];
};

/* All waiting happens here, so a control plane that hangs in mid-message cannot delay a stop. */
static enum outcome wait_for(struct box *box, int stop, int socket, short events)
{
	for (;;) {
		struct pollfd watched[] = {{stop, POLLIN, 0}, {socket, events, 0}};

		poll(watched, ARRAY_LENGTH(watched), BOX_WATCH_INTERVAL_MS);
		if (watched[0].revents)
			return TOLD_TO_STOP;
		box_watch(box);
		if (watched[1].revents)
			return CARRY_ON;
	}
}

/* Reads all the bytes for POLLIN, and writes them for POLLOUT. */
static enum outcome transfer(const struct peer *peer, short direction, void *data, size_t length)
{
	for (size_t done = 0; done < length;) {
		enum outcome outcome = wait_for(peer->box, peer->stop, peer->socket, direction);
		char *rest = (char *)data + done;

		if (outcome != CARRY_ON)
			return outcome;
		ssize_t moved = direction == POLLIN
					? recv(peer->socket, rest, length - done, 0)
					: send(peer->socket, rest, length - done, MSG_NOSIGNAL);
		if (moved > 0)
			done += moved;
		else if (moved == 0 || errno != EAGAIN)
			return PEER_GONE;
	}
	return CARRY_ON;
}

static enum outcome answer(const struct peer *peer, enum message_type type, void *body,
			   uint32_t length)
{
	struct message_header header = {.version = MESSAGE_VERSION, .type = type, .length = length};
	enum outcome outcome = transfer(peer, POLLOUT, &header, sizeof(header));

	return outcome == CARRY_ON ? transfer(peer, POLLOUT, body, length) : outcome;
}

/* For the caller to free. NULL for a bad one. */
static struct policy *copy_policy(struct span body)
{
	struct policy *policy = body.length >= sizeof(*policy) ? malloc(body.length) : NULL;

	if (policy && validate_policy(memcpy(policy, body.data, body.length), body.length))
		return policy;
	free(policy);
	return NULL;
}

static enum outcome configure(struct box *box, struct span body)
{
	char problem[MESSAGE_PROBLEM_BYTES];
	struct settings settings;

	if (body.length < sizeof(settings))
		return BAD_MESSAGE;
	memcpy(&settings, body.data, sizeof(settings));

	struct policy *policy = validate_settings(&settings)
					? copy_policy(span_after(body, sizeof(settings)))
					: NULL;
	if (!policy)
		return BAD_MESSAGE;
	if (!box->policy)
		return box_configure(box, &settings, policy) ? CARRY_ON : BOX_FAILED;
	/* The policies differ if the last control plane ended in the middle of a reload. */
	if (!box_reload(box, policy, problem))
		log_error("keeping the policy that is in force: %s", problem);
	return CARRY_ON;
}

static enum outcome reload(const struct peer *peer, struct span body)
{
	struct policy *policy = peer->box->policy ? copy_policy(body) : NULL;
	struct reload_outcome outcome = {0};

	if (!policy)
		return BAD_MESSAGE;
	box_reload(peer->box, policy, outcome.problem);
	return answer(peer, MESSAGE_RELOADED, &outcome, sizeof(outcome));
}

static enum outcome edit_prefixes(struct box *box, enum list_id list, enum list_edit edit,
				  struct span body)
{
	const struct prefix *prefixes = (const void *)body.data;
	size_t count = body.length / sizeof(*prefixes);

	if (body.length % sizeof(*prefixes) != 0)
		return BAD_MESSAGE;
	for (size_t i = 0; i < count; i++)
		if (!validate_list_prefix(&prefixes[i]))
			return BAD_MESSAGE;
	for (size_t i = 0; i < count; i++)
		box_edit_prefix(box, list, edit, &prefixes[i]);
	return CARRY_ON;
}

/* An entry of a list that does not hold prefixes. */
struct text_entry {
	struct span first, second;
	uint64_t slot;
	uint32_t units;
};

static bool take_entry(enum list_id list, struct span *rest, struct text_entry *entry)
{
	if (!message_take_text(rest, &entry->first) ||
	    (list_is_per_item(list) && !message_take_text(rest, &entry->second)))
		return false;
	if (list != LIST_STOCK)
		return true;
	if (entry->second.length != sizeof(entry->slot) || rest->length < sizeof(entry->units))
		return false;
	memcpy(&entry->slot, entry->second.data, sizeof(entry->slot));
	entry->slot = be64toh(entry->slot);
	memcpy(&entry->units, rest->data, sizeof(entry->units));
	*rest = span_after(*rest, sizeof(entry->units));
	return true;
}

static enum outcome edit_texts(struct lists *lists, enum list_id list, enum list_edit edit,
			       struct span body)
{
	struct text_entry entry = {0};

	for (struct span rest = body; rest.length > 0;)
		if (!take_entry(list, &rest, &entry))
			return BAD_MESSAGE;
	while (take_entry(list, &body, &entry)) {
		if (list == LIST_STOCK)
			lists_edit_stock(lists, edit, entry.first, entry.slot, entry.units);
		else if (list_is_per_item(list))
			lists_edit_pair(lists, list, edit, entry.first, entry.second);
		else
			lists_edit_item(lists, list, edit, entry.first);
	}
	return CARRY_ON;
}

/* A message with one bad entry changes nothing. */
static enum outcome edit_list(struct box *box, enum list_id list, enum list_edit edit,
			      struct span body)
{
	if (list_holds_prefixes(list))
		return edit_prefixes(box, list, edit, body);
	return edit_texts(box->lists, list, edit, body);
}

static enum outcome apply_delta(const struct peer *peer, enum list_id list, bool adds,
				struct span body)
{
	enum outcome outcome = edit_list(peer->box, list, adds ? LIST_ADD : LIST_REMOVE, body);

	if (outcome != CARRY_ON || !peer->filling_spare[list])
		return outcome;
	return edit_list(peer->box, list, adds ? LIST_ADD_TO_SPARE : LIST_REMOVE_FROM_SPARE, body);
}

static enum outcome handle_list_message(struct peer *peer, enum message_type type, uint16_t list,
					struct span body)
{
	struct box *box = peer->box;

	if (!box->policy || list >= LIST_COUNT)
		return BAD_MESSAGE;
	if (type == MESSAGE_ADD || type == MESSAGE_REMOVE)
		return apply_delta(peer, list, type == MESSAGE_ADD, body);
	if (type == MESSAGE_SNAPSHOT_ENTRIES && peer->filling_spare[list])
		return edit_list(box, list, LIST_ADD_TO_SPARE, body);
	if (type == MESSAGE_SNAPSHOT_BEGIN && body.length == 0) {
		box_clear_spare(box, list);
		peer->filling_spare[list] = true;
		return CARRY_ON;
	}
	if (type == MESSAGE_SNAPSHOT_COMMIT && body.length == 0 && peer->filling_spare[list]) {
		box_publish_spare(box, list);
		peer->filling_spare[list] = false;
		return CARRY_ON;
	}
	return BAD_MESSAGE;
}

static enum outcome set_stock_rules(struct box *box, struct span body)
{
	struct stock_rules rules;

	if (!box->policy || body.length != sizeof(rules) ||
	    (uint8_t)body.data[offsetof(struct stock_rules, missing_is_sold_out)] > 1)
		return BAD_MESSAGE;
	memcpy(&rules, body.data, sizeof(rules));
	lists_set_stock_rules(box->lists, &rules);
	return CARRY_ON;
}

static enum outcome answer_bans(const struct peer *peer)
{
	static struct ban bans[MESSAGE_MAX_BANS];
	uint32_t count = 0;

	while (peer->box->lists && count < ARRAY_LENGTH(bans) &&
	       lists_take_ban(peer->box->lists, &bans[count]))
		count++;
	return answer(peer, MESSAGE_BANS, bans, count * sizeof(*bans));
}

static enum outcome take_orders(const struct peer *peer, struct span body)
{
	struct pool_orders orders;

	if (!peer->box->judge || !pool_orders_read(body, &orders))
		return BAD_MESSAGE;
	pools_obey(judge_pools(peer->box->judge), &orders, clock_now_ns());
	return answer(peer, MESSAGE_ORDERS_TAKEN, NULL, 0);
}

static enum outcome serve(struct box *box)
{
	if (!box->policy)
		return BAD_MESSAGE;
	return box_serve(box) ? CARRY_ON : BOX_FAILED;
}

static enum outcome answer_state(const struct peer *peer)
{
	struct dataplane_state state;

	if (peer->box->serving)
		crew_synchronize(peer->box->crew);
	box_describe(peer->box, &state);
	if (peer->box->lists)
		state.dropped_bans = lists_dropped_bans(peer->box->lists);
	return answer(peer, MESSAGE_STATE, &state, sizeof(state));
}

static enum outcome answer_counters(const struct peer *peer)
{
	struct counters counters;

	box_count(peer->box, &counters);
	return answer(peer, MESSAGE_COUNTERS, &counters, sizeof(counters));
}

static enum outcome answer_lease(const struct peer *peer, struct span body)
{
	struct purse_report reports[FLEET_SEATS] = {0};
	const struct judge *judge = peer->box->judge;
	int count = judge ? leases_obey(judge_purses(judge), body, clock_now_ns(), reports) : -1;

	return count < 0 ? BAD_MESSAGE
			 : answer(peer, MESSAGE_PURSES, reports, count * sizeof(*reports));
}

static enum outcome observe(const struct peer *peer, enum message_type question, struct span body)
{
	struct span result = observer_answer(peer->box, question, body);

	return result.data ? answer(peer, question + 1, (void *)result.data, result.length)
			   : BAD_MESSAGE;
}

static enum outcome handle(struct peer *peer, const struct message_header *header, struct span body)
{
	switch (header->type) {
	case MESSAGE_CONFIGURE:
		return configure(peer->box, body);
	case MESSAGE_RELOAD:
		return reload(peer, body);
	case MESSAGE_ADD:
	case MESSAGE_REMOVE:
	case MESSAGE_SNAPSHOT_BEGIN:
	case MESSAGE_SNAPSHOT_ENTRIES:
	case MESSAGE_SNAPSHOT_COMMIT:
		return handle_list_message(peer, header->type, header->list, body);
	case MESSAGE_SERVE:
		return body.length == 0 ? serve(peer->box) : BAD_MESSAGE;
	case MESSAGE_EXPLAIN:
	case MESSAGE_GET_SAMPLES:
	case MESSAGE_CAPTURE:
		return observe(peer, header->type, body);
	case MESSAGE_ORDERS:
		return take_orders(peer, body);
	case MESSAGE_LEASE:
		return answer_lease(peer, body);
	case MESSAGE_GET_STATE:
		return body.length == 0 ? answer_state(peer) : BAD_MESSAGE;
	case MESSAGE_GET_COUNTERS:
		return body.length == 0 ? answer_counters(peer) : BAD_MESSAGE;
	case MESSAGE_STOCK_RULES:
		return set_stock_rules(peer->box, body);
	case MESSAGE_GET_BANS:
		return body.length == 0 ? answer_bans(peer) : BAD_MESSAGE;
	default:
		return BAD_MESSAGE;
	}
}

static enum outcome take_message(struct peer *peer, struct message_header *header)
{
	enum outcome outcome = transfer(peer, POLLIN, header, sizeof(*header));

	if (outcome != CARRY_ON)
		return outcome;
	if (header->version != MESSAGE_VERSION || header->length > MESSAGE_MAX_BYTES)
		return BAD_MESSAGE;
	char *body = malloc(MAX(header->length, 1));
	if (!body)
		return BAD_MESSAGE;
	outcome = transfer(peer, POLLIN, body, header->length);
	if (outcome == CARRY_ON)
		outcome = handle(peer, header, (struct span){body, header->length});
	free(body);
	return outcome;
}

static enum outcome serve_peer(struct peer *peer)
{
	struct message_header header = {0};
	enum outcome outcome;

	do
		outcome = take_message(peer, &header);
	while (outcome == CARRY_ON);
	if (outcome == BAD_MESSAGE)
		log_warning(
			"hanging up on the control plane, which sent a bad message (version %u, "
			"type %u, %u bytes): both programs must come from one build",
			header.version, header.type, header.length);
	return outcome;
}

bool control_serve(struct box *box, int listener, int stop)
{
	while (wait_for(box, stop, listener, POLLIN) == CARRY_ON) {
		struct peer peer = {
			.box = box,
			.socket = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC),
			.stop = stop,
		};

		if (peer.socket < 0)
			continue;
		/* Left open on failure: the control plane should not complain before we have
		 * exited. */
		if (serve_peer(&peer) == BOX_FAILED)
			return false;
		close(peer.socket);
	}
	return true;
}
