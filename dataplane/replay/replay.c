#include "replay/replay.h"

#include "pool/pools.h"
#include "proxy/pages.h"
#include "replay/allocate.h"
#include "replay/changes.h"
#include "replay/conversations.h"
#include "replay/shop.h"
#include "replay/survey.h"

#define MOST_CONVERSATIONS (1u << 20)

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
};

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
	wire_open(&replay->wire, (struct engine_settings){
					 .settings = &order->settings,
					 .policy = policy,
					 .lists = replay->changes.lists,
					 .judge = replay->judge,
					 .pages = replay->pages,
					 .secret = &replay->secret,
					 .counters = &replay->outcome->counters,
				 });
}

static void hear(struct conversations *conversations, struct replay_outcome *outcome,
		 const struct recorded *segment)
{
	struct flow reversed = flow_reversed(&segment->flow);
	uint16_t service = survey_service(outcome, &segment->flow);
	bool answers_syn = segment->flags & SEGMENT_SYN && segment->flags & SEGMENT_ACK;

	if (service != REPLAY_NO_SERVICE && !answers_syn)
		conversations_hear_client(conversations, segment, service);
	else if (survey_service(outcome, &reversed) != REPLAY_NO_SERVICE)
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

static void play(struct replay *replay, struct capture *capture, const struct policy *policy)
{
	struct replay_outcome *outcome = replay->outcome;
	struct conversations *conversations =
		conversations_create(&replay->crowd, policy, MOST_CONVERSATIONS);
	struct recorded segment;

	outcome->tally = (struct replay_tally){0};
	outcome->duration_ns = 0;
	changes_run_until(&replay->changes, 0);
	while (capture_next(capture, &segment)) {
		changes_run_until(&replay->changes, outcome->duration_ns);
		hear(conversations, outcome, &segment);
		wire_settle(&replay->wire);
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
	play(replay, &capture, policy);
	capture_close(&capture);

	pools_count(judge_pools(replay->judge), wire_now_ns(&replay->wire), &outcome->counters);
	changes_finish(&replay->changes);
	wire_close(&replay->wire);
	pages_destroy(replay->pages);
	judge_destroy(replay->judge);
	lists_destroy(replay->changes.lists);
	free(replay);
}
