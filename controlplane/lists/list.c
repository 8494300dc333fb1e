#include "controlplane/lists/list.h"

#define USUAL_TEXT_KEY_BYTES 41 /* an entry then fills a cache line */
#define RUN_SLOTS 64            /* runs of slots are dealt out to the expiry groups in turn */

const char *const list_names[LIST_COUNT] = {
	[LIST_BLACKLIST] = "blacklist", [LIST_ALLOWLIST] = "allowlist",
	[LIST_SOLD_OUT] = "sold_out",   [LIST_BLOCKED_USERS] = "blocked_users",
	[LIST_RESERVED] = "reserved",   [LIST_BOUGHT] = "bought",
	[LIST_STOCK] = "stock",
};

const enum list_id lists_by_urgency[LIST_COUNT] = {
	LIST_SOLD_OUT,  LIST_STOCK,  LIST_ALLOWLIST, LIST_BLOCKED_USERS,
	LIST_BLACKLIST, LIST_BOUGHT, LIST_RESERVED,
};

const char *const origin_names[ORIGIN_COUNT] = {
	[ORIGIN_SET] = "set",
	[ORIGIN_BAN] = "ban",
	[ORIGIN_CONFIG] = "config",
	[ORIGIN_FILE] = "file",
};

void list_init(struct list *list, enum list_id id, const struct table_sizes *sizes)
{
	const uint32_t capacities[LIST_COUNT] = {
		[LIST_BLACKLIST] = sizes->blacklist_addresses + sizes->blacklist_cidrs,
		[LIST_ALLOWLIST] = sizes->allowlist_entries,
		[LIST_SOLD_OUT] = sizes->sold_out_items,
		[LIST_BLOCKED_USERS] = sizes->blocked_users,
		[LIST_RESERVED] = sizes->reservations,
		[LIST_BOUGHT] = sizes->purchases,
		[LIST_STOCK] = sizes->stock_keys,
	};

	*list = (struct list){.id = id, .capacity = capacities[id], .next_expiry_ms = INT64_MAX};
	for (size_t group = 0; group < EXPIRY_GROUPS; group++)
		list->group_expiry_ms[group] = INT64_MAX;
	table_init(&list->table, list_holds_prefixes(id) ? PREFIX_KEY_BYTES : USUAL_TEXT_KEY_BYTES,
		   capacities[id]);
}

void list_release(struct list *list)
{
	table_release(&list->table);
}

static void announce(struct list *list, const struct entry *entry, bool present)
{
	list->count += present ? 1 : -1;
	if (list->observer)
		list->observer(list->observer_context, list, entry_key(entry), present);
}

static bool scan_has_met(const struct list *list, const struct entry *entry, enum origin origin)
{
	return entry_has(entry, origin) && entry->last_scan[origin] == list->scans[origin].number;
}

/* A scan under way counts the entry as found. */
static void give_origin(struct list *list, struct entry *entry, enum origin origin)
{
	bool joins = !entry->origins;

	if (origin < MIRRORED_ORIGINS) {
		list->revision += !entry_has(entry, origin);
		list->scans[origin].held += !entry_has(entry, origin);
		list->scans[origin].found += !scan_has_met(list, entry, origin);
		entry->last_scan[origin] = list->scans[origin].number;
	}
	entry->origins |= 1u << origin;
	if (joins)
		announce(list, entry, true);
}

static void free_if_unused(struct list *list, struct entry *entry)
{
	if (!entry->origins && !entry->pins[ORIGIN_SET] && !entry->pins[ORIGIN_BAN])
		table_remove(&list->table, entry);
}

static void take_origin(struct list *list, struct entry *entry, enum origin origin)
{
	if (origin < MIRRORED_ORIGINS) {
		list->revision++;
		list->scans[origin].held--;
		list->scans[origin].found -= scan_has_met(list, entry, origin);
	}
	entry->origins &= ~(1u << origin);
	if (!entry->origins)
		announce(list, entry, false);
	free_if_unused(list, entry);
}

static void expect_expiry(struct list *list, const struct entry *entry)
{
	uint32_t slot = table_slot_of(&list->table, entry);
	int64_t *of_group = &list->group_expiry_ms[slot / RUN_SLOTS % EXPIRY_GROUPS];

	*of_group = MIN(*of_group, entry->banned_until_ms);
	list->next_expiry_ms = MIN(list->next_expiry_ms, entry->banned_until_ms);
}

static void set_ban(struct list *list, struct entry *entry, int64_t until_ms, bool only_longer)
{
	if (only_longer)
		until_ms = MAX(entry->banned_until_ms, until_ms);
	list->revision += until_ms != entry->banned_until_ms;
	entry->banned_until_ms = until_ms;
	expect_expiry(list, entry);
	give_origin(list, entry, ORIGIN_BAN);
}

struct entry *list_add(struct list *list, struct span key, enum origin origin)
{
	struct entry *entry = table_obtain(&list->table, key);

	give_origin(list, entry, origin);
	return entry;
}

void list_set_units(struct list *list, struct span key, uint32_t units)
{
	struct entry *entry = table_obtain(&list->table, key);
	bool changes = entry->origins && entry->units != units;

	entry->units = units;
	give_origin(list, entry, ORIGIN_SET);
	list->revision += changes;
	if (changes && list->observer)
		list->observer(list->observer_context, list, key, true);
}

void list_ban(struct list *list, struct span key, int64_t until_ms)
{
	struct entry *entry = table_obtain(&list->table, key);

	set_ban(list, entry, until_ms, entry_has(entry, ORIGIN_BAN));
}

void list_remove(struct list *list, struct span key, enum origin origin)
{
	struct entry *entry = table_find(&list->table, key);

	if (entry && entry_has(entry, origin))
		take_origin(list, entry, origin);
}

static void expire_run(struct list *list, uint32_t first, int64_t now_ms)
{
	for (uint32_t slot = first; slot < MIN(first + RUN_SLOTS, list->table.slot_count); slot++) {
		struct entry *entry = table_at(&list->table, slot);

		if (!entry_has(entry, ORIGIN_BAN))
			continue;
		if (entry->banned_until_ms <= now_ms)
			take_origin(list, entry, ORIGIN_BAN);
		else
			expect_expiry(list, entry);
	}
}

void list_expire(struct list *list, int64_t now_ms)
{
	if (now_ms < list->next_expiry_ms)
		return;
	list->next_expiry_ms = INT64_MAX;
	for (uint32_t group = 0; group < EXPIRY_GROUPS; group++) {
		if (list->group_expiry_ms[group] > now_ms) {
			list->next_expiry_ms =
				MIN(list->next_expiry_ms, list->group_expiry_ms[group]);
			continue;
		}
		list->group_expiry_ms[group] = INT64_MAX;
		for (uint32_t first = group * RUN_SLOTS; first < list->table.slot_count;
		     first += EXPIRY_GROUPS * RUN_SLOTS)
			expire_run(list, first, now_ms);
	}
}

const struct entry *list_find(const struct list *list, struct span key)
{
	const struct entry *entry = table_find(&list->table, key);

	return entry && entry->origins ? entry : NULL;
}

const struct entry *list_find_cover(const struct list *list, const struct prefix *prefix)
{
	int shortest = address_is_ipv4(&prefix->address) ? PREFIX_IPV4_BASE : 0;

	for (int length = prefix->length; length >= shortest; length--) {
		struct prefix wider = {address_masked(&prefix->address, length), (uint8_t)length};
		const struct entry *entry = list_find(list, prefix_key(&wider));

		if (entry)
			return entry;
	}
	return NULL;
}

const struct entry *list_next(const struct list *list, uint32_t *slot)
{
	while (*slot < list->table.slot_count) {
		const struct entry *entry = table_at(&list->table, (*slot)++);

		if (entry->origins)
			return entry;
	}
	return NULL;
}

void list_scan_begin(struct list *list, enum origin origin)
{
	list->scans[origin].number++;
	list->scans[origin].found = 0;
}

void list_scan_found(struct list *list, enum origin origin, struct span key, int64_t until_ms)
{
	struct entry *entry = table_obtain(&list->table, key);

	if (entry->pins[origin])
		return;
	/* Redis may shorten a ban, but two spellings of one address are two bans. */
	if (origin == ORIGIN_BAN)
		set_ban(list, entry, until_ms, scan_has_met(list, entry, origin));
	else
		give_origin(list, entry, origin);
}

bool list_scan_sweep(struct list *list, enum origin origin, uint32_t *slot, uint32_t most_slots)
{
	/* The counts spare a walk over millions of entries when nothing was removed. */
	while (*slot < list->table.slot_count &&
	       list->scans[origin].found != list->scans[origin].held) {
		if (most_slots-- == 0)
			return false;

		struct entry *entry = table_at(&list->table, (*slot)++);
		if (entry_has(entry, origin) && !scan_has_met(list, entry, origin) &&
		    !entry->pins[origin])
			take_origin(list, entry, origin);
	}
	return true;
}

void list_scan_end(struct list *list, enum origin origin)
{
	list_scan_sweep(list, origin, &(uint32_t){0}, UINT32_MAX);
}

void list_pin(struct list *list, struct span key, enum origin origin)
{
	table_obtain(&list->table, key)->pins[origin]++;
	list->revision++;
}

void list_unpin(struct list *list, struct span key, enum origin origin)
{
	struct entry *entry = table_find(&list->table, key);

	entry->pins[origin]--;
	list->revision++;
	/* The scan under way may have passed its place before Redis had it. */
	if (entry_has(entry, origin))
		give_origin(list, entry, origin);
	free_if_unused(list, entry);
}
