#include "admit/ledger.h"

#include "admit/spin_lock.h"
#include "common/hash.h"
#include "common/memory.h"

#define GROUP_SLOTS 31
/* Keys a group at the stated capacity. One group in about 5,000 is then full. */
#define GROUP_LOAD 15

/* A new key takes the first free slot, so a table with few keys is read in its first lines. */
struct ledger_group {
	_Alignas(CACHE_LINE_BYTES) atomic_bool locked;
	_Atomic uint8_t slots_used; /* no later one has ever held a key */
	_Atomic uint64_t keys[GROUP_SLOTS];
	_Atomic uint64_t until_ns[GROUP_SLOTS];
	_Atomic uint32_t left[GROUP_SLOTS];
};

bool ledger_provide(struct ledger *ledger, uint32_t capacity)
{
	if (!ledger->groups) {
		ledger->group_count = capacity / GROUP_LOAD + 1;
		ledger->groups = table_allocate(ledger->group_count, sizeof(struct ledger_group));
	}
	return ledger->groups != NULL;
}

void ledger_release(struct ledger *ledger)
{
	table_free(ledger->groups);
}

static struct ledger_group *group_of(const struct ledger *ledger, uint64_t key)
{
	return &ledger->groups[hash_reduce(key, ledger->group_count)];
}

/* GROUP_SLOTS if the key has none. */
static unsigned find_slot(const struct ledger_group *group, uint64_t key)
{
	for (unsigned slot = 0, used = group->slots_used; slot < used; slot++)
		if (group->keys[slot] == key)
			return slot;
	return GROUP_SLOTS;
}

/* Reads in the reverse of ledger_write's order, so that the three values belong together. */
static struct allowance read_slot(const struct ledger_group *group, unsigned slot, uint64_t key,
				  uint64_t now_ns)
{
	if (slot == GROUP_SLOTS)
		return (struct allowance){0};

	uint64_t until_ns = group->until_ns[slot];
	uint32_t left = group->left[slot];
	if (until_ns <= now_ns || group->keys[slot] != key)
		return (struct allowance){0};
	return (struct allowance){until_ns, left};
}

struct allowance ledger_look(const struct ledger *ledger, uint64_t key, uint64_t now_ns)
{
	const struct ledger_group *group = group_of(ledger, key);

	return read_slot(group, find_slot(group, key), key, now_ns);
}

struct ledger_hold ledger_lock(const struct ledger *ledger, uint64_t key, uint64_t now_ns)
{
	struct ledger_hold hold = {.group = group_of(ledger, key), .key = key};

	spin_lock(&hold.group->locked);
	hold.slot = find_slot(hold.group, key);
	hold.allowance = read_slot(hold.group, hold.slot, key, now_ns);
	for (unsigned slot = 0; slot < GROUP_SLOTS && hold.slot == GROUP_SLOTS; slot++)
		if (hold.group->until_ns[slot] <= now_ns)
			hold.slot = slot;
	hold.has_room = hold.slot < GROUP_SLOTS;
	return hold;
}

void ledger_write(const struct ledger_hold *hold, struct allowance allowance)
{
	struct ledger_group *group = hold->group;

	if (group->keys[hold->slot] != hold->key) {
		atomic_store_explicit(&group->until_ns[hold->slot], 0, memory_order_release);
		atomic_store_explicit(&group->keys[hold->slot], hold->key, memory_order_release);
	}
	atomic_store_explicit(&group->left[hold->slot], allowance.left, memory_order_release);
	atomic_store_explicit(&group->until_ns[hold->slot], allowance.until_ns,
			      memory_order_release);
	if (hold->slot >= group->slots_used)
		group->slots_used = (uint8_t)(hold->slot + 1);
}

void ledger_unlock(const struct ledger_hold *hold)
{
	if (hold->group)
		spin_unlock(&hold->group->locked);
}
