#include "net/spent.h"

#include "common/hash.h"
#include "common/memory.h"

/*
 * A chain is chosen by the flow and the cookie's upper bits. A busy port then spreads over many
 * chains, while an acknowledgement, which lies just past its cookie, still leads to one of two.
 */
#define GROUP_BITS 11

/* Only a client that picks its cookies on purpose puts this many into one group. */
#define MOST_IN_GROUP 8

/* An entry's age wraps after 17 years. Epochs begin on a tick, so none dies before its cookie. */
#define TICKS_PER_S 8
#define LIFETIME_TICKS (COOKIE_LIFETIME_S * TICKS_PER_S)
/* One more, since the entry may have come late in its tick. */
#define REFUSAL_MEMORY_TICKS (REFUSAL_MEMORY_S * TICKS_PER_S + 1)

static struct spent_log log_create(uint32_t capacity, uint8_t first_chain, uint8_t chain_count)
{
	return (struct spent_log){
		.first_chain = first_chain,
		.chain_count = chain_count,
		.entries = table_allocate(capacity, sizeof(struct spent_cookie)),
		.capacity = capacity,
		.next_number = capacity + 1, /* so that number 0 is already too old */
	};
}

bool spent_cookies_init(struct spent_cookies *spent, uint32_t refusals_per_second,
			uint32_t admissions_per_second)
{
	uint32_t refusals = refusals_per_second * REFUSAL_MEMORY_S;
	uint32_t admissions = admissions_per_second * COOKIE_LIFETIME_S;
	/* A fair share of each line, and lines enough for a chain an entry. */
	uint8_t share = 1 + (SPENT_LINE_CHAINS - 1) * refusals / ((uint64_t)refusals + admissions);
	uint8_t rest = SPENT_LINE_CHAINS - share;
	uint32_t line_count = MAX(howmany(refusals, share), howmany(admissions, rest));

	spent->refused = log_create(refusals, 0, share);
	spent->admitted = log_create(admissions, share, rest);
	spent->refused.line_count = spent->admitted.line_count = line_count;
	spent->refused.lines = spent->admitted.lines =
		table_allocate(line_count, sizeof(struct spent_line));
	return spent->refused.lines && spent->refused.entries && spent->admitted.entries;
}

void spent_cookies_free(struct spent_cookies *spent)
{
	table_free(spent->refused.lines);
	table_free(spent->refused.entries);
	table_free(spent->admitted.entries);
}

/* The flow's hash is secret, which makes it a safe multiplier for the client's own cookie. */
static inline uint64_t group_hash(uint64_t flow_hash, uint32_t cookie)
{
	return (flow_hash | 1) * (((uint64_t)(cookie >> GROUP_BITS) << 1 | 1) * HASH_SCATTER);
}

static inline struct spent_line *line_of(const struct spent_log *log, uint64_t group)
{
	return &log->lines[hash_reduce(group, log->line_count)];
}

static inline struct spent_chain *chain_of(const struct spent_log *log, uint64_t group)
{
	return &line_of(log, group)
			->chains[log->first_chain + hash_reduce(group << 37, log->chain_count)];
}

static inline uint32_t filter_bit(uint64_t group)
{
	return 1u << (group >> 27 & 31);
}

static inline uint32_t tick_of(uint64_t now_ns)
{
	return (uint32_t)(now_ns / (NS_PER_S / TICKS_PER_S));
}

static inline bool is_within(const struct spent_cookie *entry, uint64_t now_ns, uint32_t ticks)
{
	return tick_of(now_ns) - entry->tick < ticks;
}

/* Walks from newer to older. `age` counts entries back from the newest in the log. */
static inline const struct spent_cookie *follow(const struct spent_log *log, uint32_t number,
						uint32_t *age, uint64_t now_ns)
{
	uint32_t older = log->next_number - number;

	if (older <= *age || older > log->capacity)
		return NULL;
	*age = older;

	uint32_t slot = log->next_slot - older + (older > log->next_slot ? log->capacity : 0);
	const struct spent_cookie *entry = &log->entries[slot];
	return is_within(entry, now_ns, LIFETIME_TICKS) ? entry : NULL;
}

static inline const struct spent_cookie *newest_in_group(const struct spent_log *log,
							 uint64_t flow_hash, uint32_t cookie,
							 uint32_t *age, uint64_t now_ns)
{
	uint64_t group = group_hash(flow_hash, cookie);
	const struct spent_chain *chain = chain_of(log, group);

	*age = 0;
	return chain->filter & filter_bit(group) ? follow(log, chain->newest, age, now_ns) : NULL;
}

void spent_prefetch(const struct spent_cookies *spent, uint64_t flow_hash, uint32_t cookie)
{
	__builtin_prefetch(line_of(&spent->refused, group_hash(flow_hash, cookie)));
}

const struct spent_cookie *spent_find(const struct spent_log *log, uint64_t flow_hash,
				      uint32_t cookie, uint64_t now_ns)
{
	static const struct spent_cookie crowded = {.reply = SPENT_ON_CONNECTION};
	unsigned in_group = 0;
	uint32_t age;

	for (const struct spent_cookie *entry =
		     newest_in_group(log, flow_hash, cookie, &age, now_ns);
	     entry; entry = follow(log, entry->previous, &age, now_ns)) {
		if (entry->flow_tag != (uint32_t)flow_hash)
			continue;
		if (entry->cookie == cookie)
			return entry;
		in_group += entry->cookie >> GROUP_BITS == cookie >> GROUP_BITS;
	}
	/* Calling the rest of a crowded group spent keeps its chain short. */
	return in_group >= MOST_IN_GROUP ? &crowded : NULL;
}

static bool group_is_acknowledged(const struct spent_log *log, uint64_t flow_hash, uint32_t cookie,
				  uint32_t acknowledgement, uint64_t now_ns)
{
	uint32_t age;

	for (const struct spent_cookie *entry =
		     newest_in_group(log, flow_hash, cookie, &age, now_ns);
	     entry; entry = follow(log, entry->previous, &age, now_ns))
		if (entry->flow_tag == (uint32_t)flow_hash && entry->sequence_span != 0 &&
		    entry->cookie + 1 + entry->sequence_span == acknowledgement)
			return true;
	return false;
}

bool spent_is_acknowledged(const struct spent_log *log, uint64_t flow_hash,
			   uint32_t acknowledgement, uint64_t now_ns)
{
	uint32_t latest_cookie = acknowledgement - 2;

	return group_is_acknowledged(log, flow_hash, latest_cookie, acknowledgement, now_ns) ||
	       group_is_acknowledged(log, flow_hash, latest_cookie - (1u << GROUP_BITS),
				     acknowledgement, now_ns);
}

static bool oldest_is_within(const struct spent_log *log, uint64_t now_ns, uint32_t ticks)
{
	return log->has_wrapped && is_within(&log->entries[log->next_slot], now_ns, ticks);
}

static void append(struct spent_log *log, uint64_t flow_hash, struct spent_cookie entry,
		   uint64_t now_ns)
{
	uint64_t group = group_hash(flow_hash, entry.cookie);
	struct spent_chain *chain = chain_of(log, group);
	bool is_empty = log->next_number - chain->newest > log->capacity;

	entry.flow_tag = (uint32_t)flow_hash;
	entry.previous = chain->newest;
	entry.tick = tick_of(now_ns);
	log->entries[log->next_slot] = entry;

	chain->filter = (is_empty ? 0 : chain->filter) | filter_bit(group);
	chain->newest = log->next_number++;
	if (++log->next_slot == log->capacity) {
		log->next_slot = 0;
		log->has_wrapped = true;
	}
	__builtin_prefetch(&log->entries[MIN(log->next_slot + 16, log->capacity - 1)], 1);
}

void spent_record_refusal(struct spent_cookies *spent, uint64_t flow_hash,
			  const struct spent_cookie *entry, uint64_t now_ns,
			  struct counters *counters)
{
	if (oldest_is_within(&spent->refused, now_ns, REFUSAL_MEMORY_TICKS))
		count_event(counters, EVENT_REFUSALS_FORGOTTEN);
	append(&spent->refused, flow_hash, *entry, now_ns);
}

/* Filed under the inverse of the flow's hash, where no search for a cookie finds it. */
void spent_record_reset(struct spent_cookies *spent, uint64_t flow_hash, uint32_t client_sequence,
			uint64_t now_ns, struct counters *counters)
{
	struct spent_cookie entry = {.cookie = client_sequence, .reply = SPENT_ON_CONNECTION};

	/* The client chooses the number, and repeats of it would make one long chain. */
	if (!spent_find(&spent->refused, ~flow_hash, client_sequence, now_ns))
		spent_record_refusal(spent, ~flow_hash, &entry, now_ns, counters);
}

/* A keep-alive probe is numbered one short. */
OUT_OF_LINE bool spent_was_reset(const struct spent_cookies *spent, uint64_t flow_hash,
				 uint32_t client_sequence, uint64_t now_ns)
{
	return spent_find(&spent->refused, ~flow_hash, client_sequence, now_ns) ||
	       spent_find(&spent->refused, ~flow_hash, client_sequence + 1, now_ns);
}

bool spent_admissions_are_half_full(const struct spent_cookies *spent, uint64_t now_ns)
{
	const struct spent_log *log = &spent->admitted;
	uint32_t half = log->capacity / 2;

	if (log->next_slot >= half)
		return is_within(&log->entries[log->next_slot - half], now_ns, LIFETIME_TICKS);
	return log->has_wrapped && is_within(&log->entries[log->next_slot + log->capacity - half],
					     now_ns, LIFETIME_TICKS);
}

bool spent_has_room_to_admit(const struct spent_cookies *spent, uint64_t now_ns)
{
	return !oldest_is_within(&spent->admitted, now_ns, LIFETIME_TICKS);
}

void spent_record_admission(struct spent_cookies *spent, uint64_t flow_hash, uint32_t cookie,
			    uint64_t now_ns)
{
	append(&spent->admitted, flow_hash,
	       (struct spent_cookie){.cookie = cookie, .reply = SPENT_ON_CONNECTION}, now_ns);
}
