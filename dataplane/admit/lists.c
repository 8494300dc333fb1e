#include "admit/lists.h"

#include "admit/ban_queue.h"
#include "admit/fingerprint.h"
#include "admit/level_table.h"
#include "admit/prefix_set.h"
#include "admit/sieve.h"
#include "common/memory.h"

/* A list's content: the live one or the spare. */
struct edition {
	/* Rises between an addition and a removal. See edition_search. */
	_Atomic uint32_t turns;
	bool last_edit_added;
	struct key_set singles; /* addresses, items, users or pairs of these */
	struct prefix_set cidrs;
	struct sieve sieve; /* of both */
	struct level_table levels;
};

struct list {
	struct edition *_Atomic live;
	struct edition editions[2];
	uint64_t rejected;
};

struct lists {
	struct hash_key key;
	uint64_t ipv4_secrets[2];
	_Atomic uint64_t slot_mask;
	atomic_bool missing_is_sold_out;
	struct ban_queue *bans;
	struct list by_id[LIST_COUNT];
};

static bool list_init(struct list *list, uint32_t singles, uint32_t cidrs,
		      const struct hash_key *key)
{
	list->live = &list->editions[0];
	for (size_t i = 0; i < ARRAY_LENGTH(list->editions); i++) {
		struct edition *edition = &list->editions[i];

		if (!key_set_init(&edition->singles, singles) ||
		    !sieve_init(&edition->sieve, cidrs > 0 ? singles : 0) ||
		    (cidrs > 0 && !prefix_set_init(&edition->cidrs, cidrs, key)))
			return false;
	}
	return true;
}

/* For the lists that many shops never use. */
static bool list_reserve(struct list *list, uint32_t singles)
{
	list->live = &list->editions[0];
	return key_set_reserve(&list->editions[0].singles, singles) &&
	       key_set_reserve(&list->editions[1].singles, singles);
}

static bool list_init_levels(struct list *list, uint32_t keys)
{
	list->live = &list->editions[0];
	return level_table_init(&list->editions[0].levels, keys) &&
	       level_table_init(&list->editions[1].levels, keys);
}

struct lists *lists_create(const struct table_sizes *sizes, const struct hash_key *key)
{
	struct lists *lists = table_allocate(1, sizeof(*lists));

	if (!lists)
		return NULL;
	hash_key_derive(&lists->key, key, "lists");
	for (size_t i = 0; i < ARRAY_LENGTH(lists->ipv4_secrets); i++)
		lists->ipv4_secrets[i] = hash_bytes(key, i, "ipv4", 4) | 1;
	lists->bans = table_allocate(1, sizeof(*lists->bans));
	if (lists->bans &&
	    list_init(&lists->by_id[LIST_BLACKLIST], sizes->blacklist_addresses,
		      sizes->blacklist_cidrs, &lists->key) &&
	    list_init(&lists->by_id[LIST_ALLOWLIST], sizes->allowlist_entries,
		      sizes->allowlist_entries, &lists->key) &&
	    list_init(&lists->by_id[LIST_SOLD_OUT], sizes->sold_out_items, 0, &lists->key) &&
	    list_reserve(&lists->by_id[LIST_BLOCKED_USERS], sizes->blocked_users) &&
	    list_reserve(&lists->by_id[LIST_RESERVED], sizes->reservations) &&
	    list_reserve(&lists->by_id[LIST_BOUGHT], sizes->purchases) &&
	    list_init_levels(&lists->by_id[LIST_STOCK], sizes->stock_keys))
		return lists;
	lists_destroy(lists);
	return NULL;
}

void lists_destroy(struct lists *lists)
{
	if (!lists)
		return;
	for (struct list *list = lists->by_id; list < lists->by_id + LIST_COUNT; list++) {
		for (size_t i = 0; i < ARRAY_LENGTH(list->editions); i++) {
			key_set_release(&list->editions[i].singles);
			prefix_set_release(&list->editions[i].cidrs);
			sieve_release(&list->editions[i].sieve);
			level_table_release(&list->editions[i].levels);
		}
	}
	table_free(lists->bans);
	table_free(lists);
}

/*
 * Every frame pays this, so IPv4 gets a keyed permutation rather than AES: a secret odd multiplier
 * is a universal hash, and no result is ever shown.
 */
static inline uint64_t address_key(const struct lists *lists, const struct address *address)
{
	if (!address_is_ipv4(address))
		return hash_pair(&lists->key, address->halves[0], address->halves[1]);

	uint64_t key = (address->words[3] ^ lists->ipv4_secrets[0]) * lists->ipv4_secrets[1];
	return fingerprint_join(0, key ^ key >> 32);
}

static bool has_singles(const struct edition *edition)
{
	return key_set_count(&edition->singles) > 0;
}

static bool has_cidrs(const struct edition *edition)
{
	return key_set_count(&edition->cidrs.prefixes) > 0;
}

static bool is_empty(const struct edition *edition)
{
	uint32_t turns = edition->turns;

	return !has_singles(edition) && !has_cidrs(edition) && turns == edition->turns;
}

/*
 * A search reads several places. If the writer adds an entry to one already read, and then removes
 * the old entry from one not yet read, an address that was covered throughout is missed. So a miss
 * counts only if no such turn came meanwhile. A stalled writer holds nobody up.
 */
static inline bool edition_search(const struct lists *lists, const struct edition *edition,
				  const struct address *address)
{
	uint32_t turns;

	if (!sieve_may_cover(&edition->sieve, address))
		return false;
	do {
		turns = edition->turns;
		if (has_singles(edition) &&
		    key_set_contains(&edition->singles, address_key(lists, address)))
			return true;
		if (has_cidrs(edition) && prefix_set_covers(&edition->cidrs, address))
			return true;
	} while (UNLIKELY(turns != edition->turns));
	return false;
}

bool lists_allows(const struct lists *lists, const struct address *address)
{
	const struct edition *edition = lists->by_id[LIST_ALLOWLIST].live;

	return !is_empty(edition) && edition_search(lists, edition, address);
}

OUT_OF_LINE bool lists_blocks(const struct lists *lists, const struct address *address)
{
	return edition_search(lists, lists->by_id[LIST_BLACKLIST].live, address) &&
	       !lists_allows(lists, address);
}

/* In the searches of many addresses, `among` and the result have a bit for each. */
#define FOR_EACH_AMONG(index, among)                                                       \
	for (uint64_t left = (among), index; left && ((index) = __builtin_ctzll(left), 1); \
	     left &= left - 1)

static uint64_t sift(const struct sieve *sieve, const struct address *const *addresses,
		     unsigned count)
{
	uint64_t suspects = 0;

	for (unsigned i = 0; i < count; i++)
		sieve_prefetch(sieve, addresses[i]);
	for (unsigned i = 0; i < count; i++)
		suspects |= (uint64_t)sieve_may_cover(sieve, addresses[i]) << i;
	return suspects;
}

static uint64_t search_singles(const struct lists *lists, const struct key_set *singles,
			       const struct address *const *addresses, uint64_t among)
{
	uint64_t keys[64], found = 0;

	FOR_EACH_AMONG (i, among) {
		keys[i] = address_key(lists, addresses[i]);
		key_set_prefetch(singles, keys[i]);
	}
	FOR_EACH_AMONG (i, among)
		found |= (uint64_t)key_set_contains(singles, keys[i]) << i;
	return found;
}

static uint64_t search_cidrs(const struct prefix_set *cidrs, const struct address *const *addresses,
			     uint64_t among)
{
	uint64_t found = 0;

	FOR_EACH_AMONG (i, among)
		prefix_set_prefetch(cidrs, addresses[i]);
	FOR_EACH_AMONG (i, among)
		found |= (uint64_t)prefix_set_covers(cidrs, addresses[i]) << i;
	return found;
}

/* As edition_search, for many addresses. */
static uint64_t edition_search_all(const struct lists *lists, const struct edition *edition,
				   const struct address *const *addresses, uint64_t among)
{
	uint32_t turns = edition->turns;
	uint64_t found = 0;

	if (has_singles(edition))
		found = search_singles(lists, &edition->singles, addresses, among);
	if (has_cidrs(edition))
		found |= search_cidrs(&edition->cidrs, addresses, among & ~found);
	if (LIKELY(turns == edition->turns))
		return found;

	/* One at a time, which a busy writer cannot keep overtaking. */
	FOR_EACH_AMONG (i, among & ~found)
		found |= (uint64_t)edition_search(lists, edition, addresses[i]) << i;
	return found;
}

uint64_t lists_block_which(const struct lists *lists, const struct address *const *addresses,
			   unsigned count, bool expects_most)
{
	const struct edition *blacklist = lists->by_id[LIST_BLACKLIST].live;

	if (count == 0 || is_empty(blacklist))
		return 0;

	uint64_t listed = expects_most ? UINT64_MAX >> (64 - count)
				       : sift(&blacklist->sieve, addresses, count);
	if (listed == 0)
		return 0;
	listed = edition_search_all(lists, blacklist, addresses, listed);
	return listed &
	       ~edition_search_all(lists, lists->by_id[LIST_ALLOWLIST].live, addresses, listed);
}

uint64_t lists_item_key(const struct lists *lists, struct span item)
{
	return fingerprint_text(&lists->key, item);
}

void lists_prefetch_item(const struct lists *lists, uint64_t item_key)
{
	const struct level_table *levels = &lists->by_id[LIST_STOCK].live->levels;

	key_set_prefetch(&lists->by_id[LIST_SOLD_OUT].live->singles, item_key);
	if (levels->count > 0)
		level_table_prefetch(levels, fingerprint_join(item_key, 0));
}

static inline bool holds(const struct lists *lists, enum list_id list, uint64_t key)
{
	const struct edition *edition = lists->by_id[list].live;

	return has_singles(edition) && key_set_contains(&edition->singles, key);
}

bool lists_sold_out(const struct lists *lists, uint64_t item_key)
{
	return holds(lists, LIST_SOLD_OUT, item_key);
}

uint64_t lists_user_key(const struct lists *lists, struct span user)
{
	return fingerprint_text(&lists->key, user);
}

bool lists_blocks_any_user(const struct lists *lists)
{
	return has_singles(lists->by_id[LIST_BLOCKED_USERS].live);
}

bool lists_blocks_user(const struct lists *lists, uint64_t user_key)
{
	return holds(lists, LIST_BLOCKED_USERS, user_key);
}

bool lists_reserved(const struct lists *lists, uint64_t item_key, uint64_t user_key)
{
	return holds(lists, LIST_RESERVED, fingerprint_join(item_key, user_key));
}

bool lists_bought(const struct lists *lists, uint64_t item_key, uint64_t user_key)
{
	return holds(lists, LIST_BOUGHT, fingerprint_join(item_key, user_key));
}

bool lists_know_any_stock(const struct lists *lists)
{
	return lists->by_id[LIST_STOCK].live->levels.count > 0 || lists->missing_is_sold_out;
}

struct stock_level lists_stock(const struct lists *lists, uint64_t item_key,
			       int64_t opening_local_s)
{
	const struct level_table *levels = &lists->by_id[LIST_STOCK].live->levels;
	uint64_t slot = lists->slot_mask;
	uint32_t units;

	if (slot && opening_local_s < 0)
		return (struct stock_level){0};
	if (slot)
		slot &= slot_of_local_time((uint64_t)opening_local_s);
	if (levels->count > 0 && level_table_get(levels, fingerprint_join(item_key, slot), &units))
		return (struct stock_level){.is_known = true, .units = units};

	bool is_sold_out = lists->missing_is_sold_out;
	return (struct stock_level){.is_known = is_sold_out, .is_missing = is_sold_out};
}

bool lists_ban_address(const struct lists *lists, const struct address *client,
		       uint64_t duration_ms)
{
	uint8_t length = address_is_ipv4(client) ? PREFIX_HOST_LENGTH : 64;
	struct ban ban = {duration_ms, .prefix = {address_masked(client, length), length}};

	return ban_queue_put(lists->bans, &ban);
}

bool lists_ban_user(const struct lists *lists, struct span user, uint64_t duration_ms)
{
	struct ban ban = {duration_ms, .user_length = (uint8_t)user.length};

	if (user.length == 0 || user.length > sizeof(ban.user))
		return false;
	span_put(ban.user, user);
	return ban_queue_put(lists->bans, &ban);
}

bool lists_take_ban(struct lists *lists, struct ban *ban)
{
	return ban_queue_take(lists->bans, ban);
}

uint64_t lists_dropped_bans(const struct lists *lists)
{
	return lists->bans->dropped;
}

static struct edition *spare_of(struct list *list)
{
	return &list->editions[list->live == &list->editions[0]];
}

static struct edition *begin_edit(struct list *list, enum list_edit edit)
{
	struct edition *edition = list_edit_is_of_spare(edit) ? spare_of(list) : list->live;

	if (list_edit_removes(edit) && edition->last_edit_added)
		edition->turns++;
	edition->last_edit_added = !list_edit_removes(edit);
	return edition;
}

static void edit_single(struct list *list, enum list_edit edit, uint64_t key)
{
	struct key_set *singles = &begin_edit(list, edit)->singles;

	if (list_edit_removes(edit))
		key_set_remove(singles, key);
	else if (key_set_add(singles, key) == SET_FULL)
		list->rejected++;
}

static void edit_cidr(struct list *list, enum list_edit edit, const struct prefix *prefix)
{
	struct prefix_set *cidrs = &begin_edit(list, edit)->cidrs;

	if (list_edit_removes(edit))
		prefix_set_remove(cidrs, prefix);
	else if (prefix_set_add(cidrs, prefix) == SET_FULL)
		list->rejected++;
}

void lists_edit_prefix(struct lists *lists, enum list_id list, enum list_edit edit,
		       const struct prefix *prefix)
{
	if (!list_edit_removes(edit))
		sieve_add(&begin_edit(&lists->by_id[list], edit)->sieve, prefix);
	if (prefix->length >= PREFIX_HOST_LENGTH)
		edit_single(&lists->by_id[list], edit, address_key(lists, &prefix->address));
	else
		edit_cidr(&lists->by_id[list], edit, prefix);
}

void lists_edit_item(struct lists *lists, enum list_id list, enum list_edit edit, struct span item)
{
	edit_single(&lists->by_id[list], edit, fingerprint_text(&lists->key, item));
}

void lists_edit_pair(struct lists *lists, enum list_id list, enum list_edit edit, struct span item,
		     struct span user)
{
	edit_single(&lists->by_id[list], edit,
		    fingerprint_join(lists_item_key(lists, item), lists_user_key(lists, user)));
}

void lists_edit_stock(struct lists *lists, enum list_edit edit, struct span item, uint64_t slot,
		      uint32_t units)
{
	struct list *list = &lists->by_id[LIST_STOCK];
	struct level_table *levels = &begin_edit(list, edit)->levels;
	uint64_t key = fingerprint_join(lists_item_key(lists, item), slot);

	if (list_edit_removes(edit))
		level_table_remove(levels, key);
	else if (!level_table_set(levels, key, units))
		list->rejected++;
}

void lists_set_stock_rules(struct lists *lists, const struct stock_rules *rules)
{
	lists->slot_mask = rules->slot_mask;
	lists->missing_is_sold_out = rules->missing_is_sold_out;
}

void lists_clear_spare(struct lists *lists, enum list_id list)
{
	struct edition *spare = spare_of(&lists->by_id[list]);

	key_set_clear(&spare->singles);
	prefix_set_clear(&spare->cidrs);
	if (list_holds_prefixes(list))
		sieve_clear(&spare->sieve);
	level_table_clear(&spare->levels);
}

void lists_publish_spare(struct lists *lists, enum list_id list)
{
	lists->by_id[list].live = spare_of(&lists->by_id[list]);
}

struct list_state lists_state(const struct lists *lists, enum list_id list)
{
	const struct edition *live = lists->by_id[list].live;

	return (struct list_state){
		.entries = key_set_count(&live->singles) + key_set_count(&live->cidrs.prefixes) +
			   live->levels.count,
		.cidrs = key_set_count(&live->cidrs.prefixes),
		.rejected = lists->by_id[list].rejected,
	};
}
