#include "replay/replay.h"

#include "pool/pools.h"
#include "proxy/pages.h"
#include "replay/allocate.h"
#include "replay/changes.h"
#include "replay/conversations.h"
#include "replay/shop.h"
#include "replay/survey.h"
#include "replay/till.h"

/* An idle conversation takes less, which leaves room for bytes that wait. */
#define BYTES_PER_CONVERSATION 1000
#define MOST_CONVERSATIONS (1u << 30)

/* No slot has this field, so one figure serves them all, and a route without `open` has none. */
#define ONE_SLOT_MASK SLOT_FIELD(SLOT_CENTURY + 1, UINT8_MAX)

/* After the capture's end, waiting clients are given up once nothing has happened for this long. */
#define MOST_QUIET_SECONDS 3600

struct replay {
	struct replay_outcome *outcome;
	struct hash_key secret;
	struct judge *judge;
	struct pages *pages;
	struct wire wire;
	struct shop shop;
	struct crowd crowd;
	struct changes changes;
	struct till *till; /* NULL if no route takes stock */
};

static void open_till(struct replay *replay, const struct replay_order *order,
		      const struct policy *policy)
{
	struct lists *lists = replay->changes.lists;

	lists_set_stock_rules(lists,
			      &(struct stock_rules){order->stock_has_slots ? ONE_SLOT_MASK : 0,
						    order->missing_stock_is_sold_out});
	if (!memchr(order->takes_stock, true, sizeof(order->takes_stock)))
		return;

	struct till *till = allocated(aligned_alloc(_Alignof(struct till), sizeof(*till)));
	memset(till, 0, sizeof(*till));
	till->order = order;
	till->policy = policy;
	till->lists = lists;
	till->wire = &replay->wire;
	till->tally = &replay->outcome->tally;
	replay->wire.observe = till_take_orders;
	replay->wire.observe_context = replay->till = till;
}

static void build_gateway(struct replay *replay, const struct replay_order *order,
			  const struct policy *policy)
{
	const struct table_sizes *sizes = &order->settings.tables;

	/* Not random, so that even a full table behaves the same in every run. */
	hash_key_init(&replay->secret, hash_fastest_kind(), (uint8_t[HASH_SECRET_BYTES]){0});
	replay->changes.lists = allocated(lists_create(sizes, &replay->secret));
	replay->judge = allocated(
		judge_create(policy, replay->changes.lists, sizes->buckets, &replay->secret));
	replay->pages = allocated(pages_create(sizes->cache_megabytes));

	uint64_t start_ns = order->start_unix_s ? order->start_unix_s * NS_PER_S
						: replay->outcome->first_unix_ns;
	judge_set_unix_offset(replay->judge, (int64_t)(start_ns - WIRE_START_NS));

	replay->shop = (struct shop){&replay->wire, order->backend_delay_ms * NS_PER_MS};
	replay->wire.accept = shop_accept;
	replay->wire.accept_context = &replay->shop;
	open_till(replay, order, policy);
	wire_open(&replay->wire,
		  (struct engine_settings){
			  .settings = &order->settings,
			  .policy = policy,
			  .lists = replay->changes.lists,
			  .judge = replay->judge,
			  .pages = replay->pages,
			  .secret = &replay->secret,
			  .counters = &replay->outcome->counters,
			  .sample_rings = replay->till ? &replay->till->samples : NULL,
			  .samples_every_request = replay->till != NULL,
		  });
}

static void hear(struct conversations *conversations, struct replay_outcome *outcome,
		 const struct recorded *segment)
{
	struct flow reversed = flow_reversed(&segment->flow);
	const struct replay_server *server = survey_server(outcome, &segment->flow);

	if (server && !recorded_answers_syn(segment))
		conversations_hear_client(conversations, segment, server);
	else if (survey_server(outcome, &reversed))
		conversations_hear_server(conversations, segment);
	else
		outcome->tally.foreign_frames++;
}

static void await_last_answers(struct replay *replay)
{
	uint64_t elapsed_ns = replay->outcome->duration_ns;
	uint64_t requests = 0;

	for (unsigned quiet_s = 0; replay->crowd.client_count && quiet_s < MOST_QUIET_SECONDS;
	     quiet_s++) {
		if (requests != replay->outcome->tally.requests)
			quiet_s = 0;
		requests = replay->outcome->tally.requests;
		elapsed_ns += NS_PER_S;
		changes_run_until(&replay->changes, elapsed_ns);
	}
}

static void play(struct replay *replay, struct capture *capture, const struct policy *policy,
		 uint64_t memory_bytes)
{
	struct replay_outcome *outcome = replay->outcome;
	size_t fixed_bytes = allocated_bytes();
	struct conversations *conversations = conversations_create(
		&replay->crowd, policy,
		MIN(memory_bytes / BYTES_PER_CONVERSATION + 1, MOST_CONVERSATIONS));
	struct recorded segment;

	outcome->tally = (struct replay_tally){0};
	outcome->duration_ns = 0;
	changes_run_until(&replay->changes, 0);
	while (!outcome->ran_out_of_memory && capture_next(capture, &segment)) {
		changes_run_until(&replay->changes, outcome->duration_ns);
		hear(conversations, outcome, &segment);
		wire_settle(&replay->wire);
		outcome->ran_out_of_memory = allocated_bytes() > fixed_bytes + memory_bytes;
	}
	conversations_destroy(conversations);
	await_last_answers(replay);
}

void replay_capture(int descriptor, const struct replay_order *order, struct policy *policy,
		    struct span changes, struct replay_outcome *outcome)
{
	struct capture capture;

	if (!capture_open(&capture, descriptor, outcome))
		return;
	survey_capture(&capture, order, policy);
	capture_close(&capture);
	if (!capture_open(&capture, descriptor, outcome))
		return;

	struct replay *replay = ALLOCATE(struct replay, 0);
	replay->outcome = outcome;
	replay->crowd = (struct crowd){&replay->wire, &outcome->tally, 0};
	replay->changes = (struct changes){
		.wire = &replay->wire, .tally = &outcome->tally, .pending = changes};
	wire_adapt_policy(policy);
	shop_adapt_policy(policy);
	build_gateway(replay, order, policy);
	play(replay, &capture, policy, order->memory_bytes);
	capture_close(&capture);

	pools_count(judge_pools(replay->judge), wire_now_ns(&replay->wire), &outcome->counters);
	if (replay->till)
		till_finish(replay->till);
	changes_finish(&replay->changes);
	wire_close(&replay->wire);
	pages_destroy(replay->pages);
	judge_destroy(replay->judge);
	lists_destroy(replay->changes.lists);
	free(replay->till);
	deallocate(replay);
}
