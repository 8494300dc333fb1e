/*
 * A bucket is GCRA's one word: the time at which it will be full again. A full bucket and an
 * absent one mean the same, so a full one may be overwritten and nothing needs sweeping.
 *
 * A key belongs to one group, whose lock covers finding, creating and spending its bucket. In the
 * group it prefers one cache line, which is where a refusal nearly always finds it.
 */
#include "admit/buckets.h"

#include "admit/spin_lock.h"
#include "common/hash.h"
#include "common/memory.h"

#define LINE_SLOTS 4
#define OPEN_LINES 12
#define OPEN_SLOTS (OPEN_LINES * LINE_SLOTS)
#define RESERVED_SLOTS 8 /* for each of BUCKET_ITEM and BUCKET_ADDRESS */
#define GROUP_SLOTS (OPEN_SLOTS + 2 * RESERVED_SLOTS)

/* Keys a group at the stated capacity. One group in about 3,000 is then full. */
#define GROUP_LOAD 28

#define SAMPLED_GROUPS 128

#define GROUPS_PER_CONVERSION 32
/* A group's epoch is odd while it is being converted. */
#define EPOCH_STEP 2

struct bucket {
	_Atomic uint64_t key;
	_Atomic uint64_t full_at_ns;
};

struct bucket_group {
	/*
	 * The time of the latest spending. An lcore whose clock is behind uses this one: by its
	 * own, the last token of a burst would seem to lie in the future.
	 */
	_Atomic uint64_t clock_ns;
	atomic_bool locked;
	_Atomic uint8_t epoch;
	_Atomic uint8_t strays[OPEN_LINES]; /* keys that prefer this line and lie in another */
	_Alignas(CACHE_LINE_BYTES) struct bucket slots[GROUP_SLOTS];
};

bool buckets_init(struct buckets *buckets, uint32_t capacity)
{
	*buckets = (struct buckets){.group_count = capacity / GROUP_LOAD + 1};
	buckets->groups = table_allocate(buckets->group_count, sizeof(struct bucket_group));
	return buckets->groups != NULL;
}

void buckets_release(struct buckets *buckets)
{
	table_free(buckets->groups);
}

/* Keys are hashed, so the first groups stand for all. */
uint64_t buckets_estimate_live(const struct buckets *buckets, uint64_t now_ns)
{
	uint32_t sampled = MIN(buckets->group_count, SAMPLED_GROUPS);
	uint64_t live = 0;

	for (uint32_t group = 0; group < sampled; group++)
		for (unsigned slot = 0; slot < GROUP_SLOTS; slot++)
			live += buckets->groups[group].slots[slot].full_at_ns > now_ns;
	return sampled ? live * buckets->group_count / sampled : 0;
}

static struct bucket_group *group_of(const struct buckets *buckets, uint64_t key)
{
	return &buckets->groups[hash_reduce(key, buckets->group_count)];
}

static unsigned home_line(uint64_t key)
{
	return hash_reduce(key << 32, OPEN_LINES);
}

void buckets_prefetch(const struct buckets *buckets, uint64_t key)
{
	const struct bucket_group *group = group_of(buckets, key);

	__builtin_prefetch(group);
	__builtin_prefetch(&group->slots[home_line(key) * LINE_SLOTS]);
}

static inline struct bucket *find_among(struct bucket *slots, unsigned count, uint64_t key)
{
	for (unsigned i = 0; i < count; i++)
		if (slots[i].key == key)
			return &slots[i];
	return NULL;
}

static inline struct bucket *find_bucket(struct bucket_group *group, uint64_t key)
{
	unsigned home = home_line(key);
	struct bucket *bucket = find_among(&group->slots[home * LINE_SLOTS], LINE_SLOTS, key);

	if (bucket || group->strays[home] == 0)
		return bucket;
	return find_among(group->slots, GROUP_SLOTS, key);
}

static uint64_t group_time(const struct bucket_group *group, uint64_t now_ns)
{
	uint64_t clock_ns = group->clock_ns;

	return MAX(now_ns, clock_ns);
}

/* Without the lock this may miss a spending in progress, but it never refuses wrongly. */
static inline uint64_t wait_for(struct bucket_group *group, const struct bucket_claim *claim,
				uint64_t now_ns)
{
	const struct bucket *bucket = find_bucket(group, claim->key);

	if (!bucket)
		return 0;
	uint64_t full_at_ns = bucket->full_at_ns;
	if (UNLIKELY(bucket->key != claim->key))
		return 0; /* just evicted: that time was another key's */

	uint64_t latest_ns =
		group_time(group, now_ns) + (claim->limit->burst - 1) * claim->limit->interval_ns;
	return full_at_ns > latest_ns ? full_at_ns - latest_ns : 0;
}

static unsigned mark_of(uint64_t key)
{
	return key >> BUCKET_MARK_SHIFT & (BUCKET_MARKS - 1);
}

/* The limit in whose terms the claim's bucket counts, while its group has this epoch. */
static const struct policy_limit *limit_at(const struct buckets *buckets, uint8_t epoch,
					   const struct bucket_claim *claim)
{
	if (LIKELY(epoch == buckets->epoch))
		return claim->limit;
	return buckets->changes->by_mark[mark_of(claim->key)].from ?: claim->limit;
}

OUT_OF_LINE static uint64_t wait_in_former_terms(const struct buckets *buckets,
						 struct bucket_group *group,
						 const struct bucket_claim *claim, uint64_t now_ns)
{
	uint8_t epoch = group->epoch;
	uint64_t wait_ns = wait_for(
		group, &(struct bucket_claim){claim->key, limit_at(buckets, epoch, claim)}, now_ns);

	return epoch % EPOCH_STEP == 0 && epoch == group->epoch ? wait_ns : 0;
}

uint64_t buckets_check(const struct buckets *buckets, const struct bucket_claim *claims,
		       unsigned count, uint64_t now_ns)
{
	uint64_t longest_ns = 0;

	for (unsigned i = 0; i < count; i++) {
		struct bucket_group *group = group_of(buckets, claims[i].key);
		uint64_t wait_ns =
			LIKELY(group->epoch == buckets->epoch)
				? wait_for(group, &claims[i], now_ns)
				: wait_in_former_terms(buckets, group, &claims[i], now_ns);

		longest_ns = MAX(longest_ns, wait_ns);
	}
	return longest_ns;
}

/* Each group once, in address order, so that two spenders cannot deadlock. Returns how many. */
static unsigned lock_groups(const struct buckets *buckets, const struct bucket_claim *claims,
			    unsigned count, struct bucket_group **held)
{
	for (unsigned held_count = 0;; held_count++) {
		struct bucket_group *lowest = NULL;

		for (unsigned i = 0; i < count; i++) {
			struct bucket_group *group = group_of(buckets, claims[i].key);

			if ((held_count == 0 || group > held[held_count - 1]) &&
			    (!lowest || group < lowest))
				lowest = group;
		}
		if (!lowest)
			return held_count;
		spin_lock(&lowest->locked);
		held[held_count] = lowest;
	}
}

static struct bucket *find_refilled(struct bucket *slots, unsigned count, uint64_t now_ns)
{
	for (unsigned i = 0; i < count; i++)
		if (slots[i].full_at_ns <= now_ns)
			return &slots[i];
	return NULL;
}

static struct bucket *find_room(struct bucket_group *group, uint64_t key)
{
	uint64_t now_ns = group->clock_ns;
	enum bucket_kind kind = key & BUCKET_KIND_MASK;
	struct bucket *slot =
		find_refilled(&group->slots[home_line(key) * LINE_SLOTS], LINE_SLOTS, now_ns);

	if (!slot)
		slot = find_refilled(group->slots, OPEN_SLOTS, now_ns);
	if (!slot && kind != BUCKET_OTHER)
		slot = find_refilled(
			&group->slots[OPEN_SLOTS + (kind - BUCKET_ITEM) * RESERVED_SLOTS],
			RESERVED_SLOTS, now_ns);
	return slot;
}

/* Dry limits leave half of the open slots free, lest they crowd out limits that are enforced. */
OUT_OF_LINE static bool has_room_to_spare(const struct bucket_group *group)
{
	unsigned refilled = 0;

	for (unsigned i = 0; i < OPEN_SLOTS; i++)
		refilled += group->slots[i].full_at_ns <= group->clock_ns;
	return refilled > OPEN_SLOTS / 2;
}

static struct bucket *create_bucket(struct bucket_group *group, uint64_t key)
{
	struct bucket *slot = find_room(group, key);

	if (!slot)
		return NULL;

	unsigned line = (unsigned)(slot - group->slots) / LINE_SLOTS;
	uint64_t evicted = slot->key;
	if (evicted != 0 && home_line(evicted) != line)
		group->strays[home_line(evicted)]--;
	if (home_line(key) != line)
		group->strays[home_line(key)]++;
	atomic_store_explicit(&slot->key, key, memory_order_release);
	return slot;
}

static void take_token(const struct bucket_group *group, struct bucket *bucket,
		       const struct policy_limit *limit)
{
	uint64_t full_at_ns = group_time(group, bucket->full_at_ns) + limit->interval_ns;

	atomic_store_explicit(&bucket->full_at_ns, full_at_ns, memory_order_release);
}

/* Buckets that exist go first, lest a new one evict a refilled bucket of the same request. */
static unsigned take_tokens(const struct buckets *buckets, const struct bucket_claim *claims,
			    unsigned count, uint64_t now_ns)
{
	const struct bucket_claim *absent[POLICY_MAX_REQUEST_LIMITS];
	unsigned absent_count = 0, skipped = 0;

	for (unsigned i = 0; i < count; i++) {
		struct bucket_group *group = group_of(buckets, claims[i].key);
		struct bucket *bucket = find_bucket(group, claims[i].key);

		atomic_store_explicit(&group->clock_ns, group_time(group, now_ns),
				      memory_order_release);
		if (bucket)
			take_token(group, bucket, limit_at(buckets, group->epoch, &claims[i]));
		else
			absent[absent_count++] = &claims[i];
	}
	for (unsigned i = 0; i < absent_count; i++) {
		struct bucket_group *group = group_of(buckets, absent[i]->key);
		bool may_create = LIKELY(!absent[i]->limit->dry_run) || has_room_to_spare(group);
		struct bucket *bucket = may_create ? create_bucket(group, absent[i]->key) : NULL;

		if (bucket)
			take_token(group, bucket, limit_at(buckets, group->epoch, absent[i]));
		else
			skipped++;
	}
	return skipped;
}

struct bucket_spending buckets_spend(struct buckets *buckets, const struct bucket_claim *claims,
				     unsigned count, uint64_t now_ns)
{
	struct bucket_group *held[POLICY_MAX_REQUEST_LIMITS];
	unsigned held_count = lock_groups(buckets, claims, count, held);
	struct bucket_spending result = {.wait_ns = buckets_check(buckets, claims, count, now_ns)};

	if (result.wait_ns == 0)
		result.skipped = take_tokens(buckets, claims, count, now_ns);
	for (unsigned i = 0; i < held_count; i++)
		spin_unlock(&held[i]->locked);
	return result;
}

void buckets_begin_conversion(struct buckets *buckets, struct bucket_changes *changes)
{
	buckets->epoch += EPOCH_STEP;
	buckets->changes = changes;
}

/* Rounded against the client, so that no reload makes a token out of a part of one. */
static uint64_t converted_lack_ns(uint64_t lack_ns, const struct policy_limit *from,
				  const struct policy_limit *to)
{
	uint64_t held_ns = from->burst * from->interval_ns;
	uint64_t capacity_ns = to->burst * to->interval_ns;

	held_ns -= MIN(held_ns, lack_ns);

	unsigned __int128 kept_ns =
		(unsigned __int128)held_ns * to->interval_ns / from->interval_ns;
	return capacity_ns - (uint64_t)MIN(kept_ns, capacity_ns);
}

static void convert_group(const struct buckets *buckets, struct bucket_group *group,
			  uint64_t now_ns)
{
	spin_lock(&group->locked);
	group->epoch++;
	now_ns = group_time(group, now_ns);
	atomic_store_explicit(&group->clock_ns, now_ns, memory_order_release);
	for (struct bucket *bucket = group->slots; bucket < group->slots + GROUP_SLOTS; bucket++) {
		uint64_t full_at_ns = bucket->full_at_ns;
		unsigned mark = mark_of(bucket->key);

		if (full_at_ns > now_ns && buckets->changes->by_mark[mark].from)
			bucket->full_at_ns =
				now_ns + converted_lack_ns(full_at_ns - now_ns,
							   buckets->changes->by_mark[mark].from,
							   buckets->changes->by_mark[mark].to);
	}
	group->epoch++;
	spin_unlock(&group->locked);
}

bool buckets_convert_some(struct buckets *buckets, uint64_t now_ns)
{
	if (!buckets->changes)
		return false;

	uint32_t first = atomic_fetch_add(&buckets->changes->next_group, GROUPS_PER_CONVERSION);
	for (uint32_t i = first; i < MIN(first + GROUPS_PER_CONVERSION, buckets->group_count); i++)
		convert_group(buckets, &buckets->groups[i], now_ns);
	return first < buckets->group_count;
}
