#include "admit/purse_table.h"
#include "common/memory.h"

/* Keys a group at the stated capacity. One group in about 2,000 is then full. */
#define GROUP_LOAD 6

static struct purses *create_table(uint32_t capacity, const struct hash_key *key)
{
	struct purses *purses = table_allocate(1, sizeof(*purses));

	if (!purses)
		return NULL;
	hash_key_derive(&purses->key, key, "purses");
	purses->boxes = 1;
	purses->group_count = capacity / GROUP_LOAD + 1;
	purses->groups = table_allocate(purses->group_count, sizeof(struct purse_group));
	if (purses->groups)
		return purses;
	table_free(purses);
	return NULL;
}

bool purses_provide(struct purses **table, uint32_t capacity, const struct hash_key *key)
{
	if (!*table)
		*table = create_table(capacity, key);
	return *table != NULL;
}

void purses_destroy(struct purses *purses)
{
	if (purses)
		table_free(purses->groups);
	table_free(purses);
}

struct purse_tally *purses_issue_tally(struct purses *purses)
{
	return &purses->tallies[purses->tallies_issued++ % ARRAY_LENGTH(purses->tallies)];
}

static void earn_share(struct purse *purse, uint32_t boxes, uint64_t now_ns)
{
	uint32_t share = even_share(purse->terms.size, boxes);
	uint64_t interval_ns = share_interval_ns(&purse->terms, boxes);
	uint64_t from_ns = purse->refill_from_ns;
	uint64_t earned = now_ns > from_ns ? (now_ns - from_ns) / interval_ns : 0;

	if (purse->tokens + earned >= share) {
		purse->tokens = share;
		purse->refill_from_ns = MAX(now_ns, from_ns);
	} else if (earned > 0) {
		purse->tokens += (uint32_t)earned;
		purse->refill_from_ns = from_ns + earned * interval_ns;
	}
}

void purse_settle(struct purse *purse, uint32_t boxes, uint64_t now_ns)
{
	if (now_ns < purse->until_ns)
		return;
	purse->is_leased = false;
	purse->until_ns = 0;
	if (purse->terms.is_window) {
		purse->tokens = 0;
		purse->spent = 0;
	} else {
		earn_share(purse, boxes, now_ns);
	}
}

/* One that is no different from a new one. */
static bool is_disposable(struct purse *purse, uint32_t boxes, uint64_t now_ns)
{
	if (purse->seat != NO_SEAT || now_ns < purse->until_ns)
		return false;
	purse_settle(purse, boxes, now_ns);
	return purse->terms.is_window || purse->tokens == even_share(purse->terms.size, boxes);
}

static struct purse *create(struct purse_group *group, uint64_t key,
			    const struct purse_claim *claim, uint32_t boxes, uint64_t now_ns)
{
	for (unsigned i = 0; i < GROUP_PURSES; i++) {
		struct purse *purse = &group->purses[i];

		if (group->keys[i] != 0 && !is_disposable(purse, boxes, now_ns))
			continue;
		purse->tokens = even_share(claim->terms.size, boxes);
		purse->seat = NO_SEAT;
		purse->spent = 0;
		purse->name = claim->name;
		purse->terms = claim->terms;
		group->keys[i] = key;
		return purse;
	}
	return NULL;
}

struct purse *purse_open(const struct purses *purses, uint64_t key, const struct purse_claim *claim,
			 uint64_t now_ns)
{
	struct purse_group *group = purse_group(purses, key);
	uint32_t boxes = purses->boxes;
	struct purse *purse = purse_find(group, key) ?: create(group, key, claim, boxes, now_ns);

	if (!purse)
		return NULL;
	/* A reload may have changed them. A window keeps those that it opened with. */
	if (!claim->terms.is_window || now_ns >= purse->until_ns)
		purse->terms = claim->terms;
	purse_settle(purse, boxes, now_ns);
	return purse;
}

static uint64_t wait_for(const struct purse *purse, const struct purse_terms *terms, uint32_t boxes,
			 uint64_t now_ns)
{
	if (purse->tokens > 0)
		return 0;

	uint64_t until_ns = purse->until_ns;
	if (now_ns < until_ns)
		return terms->is_window ? until_ns - now_ns : terms->period_ns;
	if (terms->is_window)
		return 0;

	uint64_t next_ns = purse->refill_from_ns + share_interval_ns(terms, boxes);
	return now_ns < next_ns ? next_ns - now_ns : 0;
}

static void plead(struct purse_tally *tally, uint64_t key)
{
	atomic_store_explicit(&tally->pleas[(key >> 1) % TALLY_PLEAS], key, memory_order_relaxed);
}

static void note_refusal(struct purse_tally *tally, const struct purse *purse, uint64_t key)
{
	uint8_t seat = purse->seat;

	if (seat == NO_SEAT)
		plead(tally, key);
	else
		atomic_store_explicit(&tally->refused[seat], tally->refused[seat] + 1,
				      memory_order_relaxed);
}

uint64_t purses_check(const struct purses *purses, struct purse_tally *tally,
		      const struct purse_claim *claim, uint64_t now_ns)
{
	uint64_t key = purse_key(purses, claim->name);
	struct purse_group *group = purse_group(purses, key);
	const struct purse *purse = purse_find(group, key);
	uint64_t wait_ns = purse ? wait_for(purse, &claim->terms, purses->boxes, now_ns) : 0;

	/* If it has just been evicted, that wait was another key's. */
	if (wait_ns == 0 || group->keys[purse - group->purses] != key)
		return 0;
	if (tally)
		note_refusal(tally, purse, key);
	return wait_ns;
}

static struct purse_taking take(struct purse *purse, struct purse_tally *tally, uint64_t key,
				uint32_t boxes, uint64_t now_ns)
{
	uint32_t share = even_share(purse->terms.size, boxes);

	if (purse->terms.is_window && purse->until_ns == 0) {
		if (share == 0)
			return (struct purse_taking){0}; /* unknown stock opens no window */
		purse->tokens = share;
		purse->until_ns = now_ns + purse->terms.period_ns;
	}
	if (purse->tokens == 0) {
		note_refusal(tally, purse, key);
		return (struct purse_taking){
			.wait_ns = MAX(wait_for(purse, &purse->terms, boxes, now_ns), 1)};
	}
	purse->tokens--;
	purse->spent++;
	/* Early enough for a lease to come before the rest is gone. */
	if (purse->seat == NO_SEAT && purse->tokens <= share / 2)
		plead(tally, key);
	return (struct purse_taking){.took_token = true};
}

struct purse_taking purses_take(struct purses *purses, struct purse_tally *tally,
				const struct purse_claim *claim, uint64_t now_ns)
{
	uint64_t key = purse_key(purses, claim->name);
	struct purse_group *group = purse_group(purses, key);
	struct purse_taking taking = {.found_no_room = true};

	spin_lock(&group->locked);

	struct purse *purse = purse_open(purses, key, claim, now_ns);
	if (purse)
		taking = take(purse, tally, key, purses->boxes, now_ns);
	spin_unlock(&group->locked);
	return taking;
}

void purses_give_back(struct purses *purses, const struct purse_claim *claim)
{
	uint64_t key = purse_key(purses, claim->name);
	struct purse_group *group = purse_group(purses, key);

	spin_lock(&group->locked);

	struct purse *purse = purse_find(group, key);
	if (purse) {
		purse->tokens++;
		purse->spent--;
	}
	spin_unlock(&group->locked);
}

struct purse_view purses_view(struct purses *purses, const struct purse_claim *claim,
			      uint64_t now_ns)
{
	uint64_t key = purse_key(purses, claim->name);
	struct purse_group *group = purse_group(purses, key);
	uint32_t boxes = purses->boxes, share = even_share(claim->terms.size, boxes);
	struct purse copy = {.tokens = share};

	spin_lock(&group->locked);

	const struct purse *purse = purse_find(group, key);
	if (purse)
		copy = *purse;
	spin_unlock(&group->locked);
	copy.terms = claim->terms;
	purse_settle(&copy, boxes, now_ns);

	bool awaits_window = claim->terms.is_window && copy.until_ns == 0;
	return (struct purse_view){boxes, awaits_window ? share : copy.tokens, copy.is_leased};
}
