#include "xdp/kernel_lists.h"

#include <stdlib.h>

#define MOST_FRIENDS \
	(2 * POLICY_MAX_SERVERS + POLICY_MAX_PROXIES + SETTINGS_MAX_PORTS * SETTINGS_MAX_GATEWAYS)
#define KEYS_PER_LINE 4 /* at capacity, so that few lines overflow */

_Static_assert(sizeof(struct gate_line) == sizeof(struct key_line) &&
		       offsetof(struct gate_line, passed) == offsetof(struct key_line, passed),
	       "the gate reads what key_set writes");
_Static_assert((int)GATE_BLACKLIST == LIST_BLACKLIST && (int)GATE_ALLOWLIST == LIST_ALLOWLIST,
	       "a list has one number");

void kernel_lists_plan(struct gate_rules *rules, const struct table_sizes *sizes)
{
	/* Room for all that the engine's own tables can hold. */
	const uint32_t capacities[GATE_LIST_COUNT] = {
		[GATE_BLACKLIST] = sizes->blacklist_addresses + sizes->blacklist_cidrs,
		[GATE_ALLOWLIST] = 2 * sizes->allowlist_entries,
		[GATE_FRIENDS] = MOST_FRIENDS,
	};
	uint32_t lines = 0;

	arc4random_buf(rules->list_secrets, sizeof(rules->list_secrets));
	for (enum gate_list list = 0; list < GATE_LIST_COUNT; list++) {
		rules->tables[list] =
			(struct gate_table){lines, howmany(capacities[list], KEYS_PER_LINE)};
		lines += 2 * rules->tables[list].line_count;
	}
	rules->line_count = lines;
}

void kernel_lists_init(struct kernel_lists *lists, const struct gate_rules *rules,
		       struct gate_state *state, struct gate_line *lines,
		       struct gate_region *regions, uint64_t *blocks)
{
	*lists = (struct kernel_lists){
		.secrets = {rules->list_secrets[0], rules->list_secrets[1]},
		.state = state,
		.regions = regions,
		.blocks = blocks,
	};
	for (enum gate_list list = 0; list < GATE_LIST_COUNT; list++) {
		struct gate_table table = rules->tables[list];

		for (unsigned edition = 0; edition < 2; edition++)
			lists->editions[list][edition] = (struct key_set){
				.lines = (void *)&lines[table.first_line +
							edition * table.line_count],
				.line_count = table.line_count,
				.capacity = table.line_count * KEYS_PER_LINE,
			};
	}
}

static uint64_t fingerprint_of(const struct kernel_lists *lists, const struct prefix *prefix)
{
	return gate_fingerprint(lists->secrets[0], lists->secrets[1],
				gate_address_of(&prefix->address), prefix->length);
}

static void note_cidr(struct kernel_lists *lists, unsigned list, unsigned edition,
		      const struct prefix *prefix)
{
	struct address network = address_masked(&prefix->address, prefix->length);
	unsigned bits = prefix->length - (address_is_ipv4(&network) ? PREFIX_IPV4_BASE : 0);
	unsigned count = 1u << (GATE_REGION_BITS - MIN(bits, GATE_REGION_BITS));
	struct gate_region *first =
		&lists->regions[gate_region_index(list, edition, gate_address_of(&network))];
	uint64_t fingerprint = fingerprint_of(lists, prefix);

	for (unsigned i = 0; i < count; i++) {
		first[i].lengths[prefix->length / 64] |= UINT64_C(1) << prefix->length % 64;
		first[i].filter[gate_filter_word(fingerprint)] |= gate_filter_bits(fingerprint);
	}
	lists->state->editions[list][edition].has_cidrs = true;
}

static void note_blocks(struct kernel_lists *lists, unsigned edition, const struct prefix *prefix)
{
	struct address network = address_masked(&prefix->address, prefix->length);
	unsigned bits = prefix->length - PREFIX_IPV4_BASE;
	uint32_t count = 1u << (GATE_BLOCK_BITS - MIN(bits, GATE_BLOCK_BITS));
	uint32_t first = gate_block_index(edition, gate_address_of(&network));

	if (count < 64)
		lists->blocks[first / 64] |= ((UINT64_C(1) << count) - 1) << first % 64;
	else
		memset(&lists->blocks[first / 64], 0xff, count / 8);
}

static void add(struct kernel_lists *lists, unsigned list, unsigned edition,
		const struct prefix *prefix)
{
	key_set_add(&lists->editions[list][edition], fingerprint_of(lists, prefix));
	if (list == GATE_BLACKLIST && address_is_ipv4(&prefix->address))
		note_blocks(lists, edition, prefix);
	if (prefix->length < PREFIX_HOST_LENGTH)
		note_cidr(lists, list, edition, prefix);
	else
		lists->state->editions[list][edition].has_singles = true;
}

/* Voids the searches under way, which could miss both an entry's old place and its new one. */
static void begin_taking_away(struct kernel_lists *lists)
{
	lists->state->turns++;
	atomic_signal_fence(memory_order_seq_cst); /* x86 keeps stores in order */
}

void kernel_lists_edit(struct kernel_lists *lists, enum list_id list, enum list_edit edit,
		       const struct prefix *prefix)
{
	unsigned edition = lists->state->live[list] ^ list_edit_is_of_spare(edit);

	if (list_edit_removes(edit)) {
		begin_taking_away(lists);
		key_set_remove(&lists->editions[list][edition], fingerprint_of(lists, prefix));
	} else {
		add(lists, list, edition, prefix);
	}
}

void kernel_lists_clear_spare(struct kernel_lists *lists, enum list_id list)
{
	unsigned spare = !lists->state->live[list];

	begin_taking_away(lists);
	key_set_clear(&lists->editions[list][spare]);
	if (lists->state->editions[list][spare].has_cidrs)
		memset(&lists->regions[gate_region_index(list, spare, (struct gate_address){0})], 0,
		       GATE_REGIONS_PER_EDITION * sizeof(struct gate_region));
	if (list == LIST_BLACKLIST)
		memset(&lists->blocks[spare * GATE_BLOCK_WORDS_PER_EDITION], 0,
		       GATE_BLOCK_WORDS_PER_EDITION * sizeof(*lists->blocks));
	lists->state->editions[list][spare] = (struct gate_edition){0};
}

void kernel_lists_publish_spare(struct kernel_lists *lists, enum list_id list)
{
	begin_taking_away(lists);
	lists->state->live[list] ^= 1;
}

static void befriend(struct kernel_lists *lists, const struct address *address, uint8_t length)
{
	add(lists, GATE_FRIENDS, !lists->state->live[GATE_FRIENDS],
	    &(struct prefix){*address, length});
}

void kernel_lists_befriend(struct kernel_lists *lists, const struct settings *settings,
			   const struct policy *policy, const struct departed *departed)
{
	kernel_lists_clear_spare(lists, (enum list_id)GATE_FRIENDS);
	for (unsigned i = 0; i < policy->proxy_count; i++)
		befriend(lists, &policy->proxies[i].address, policy->proxies[i].length);
	for (unsigned i = 0; i < policy->server_count; i++)
		befriend(lists, &policy->servers[i].address, PREFIX_HOST_LENGTH);
	for (unsigned i = 0; departed && i < departed->server_count; i++)
		befriend(lists, &departed->servers[i].address, PREFIX_HOST_LENGTH);
	for (unsigned port = 0; port < settings->port_count; port++)
		for (unsigned i = 0; i < settings->ports[port].gateway_count; i++)
			befriend(lists, &settings->ports[port].gateways[i], PREFIX_HOST_LENGTH);
	kernel_lists_publish_spare(lists, (enum list_id)GATE_FRIENDS);
}

void kernel_lists_enforce(struct kernel_lists *lists)
{
	lists->state->is_serving = true;
}

void kernel_lists_watch(struct kernel_lists *lists, const struct prefix *watched)
{
	if (watched) {
		struct address ones = {.halves = {UINT64_MAX, UINT64_MAX}};
		struct address mask = address_masked(&ones, watched->length);

		lists->state->watched = gate_address_of(&watched->address);
		lists->state->watched_mask = gate_address_of(&mask);
	}
	lists->state->is_watching = watched != NULL;
}

void kernel_lists_stand_down(struct kernel_lists *lists)
{
	lists->state->is_serving = false;
}
