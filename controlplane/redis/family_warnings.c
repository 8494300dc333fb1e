/* What `status` says of a family's keys. See family.h. */
#include <ctype.h>

#include "controlplane/redis/family.h"
#include "controlplane/text.h"

#define EXAMPLE_BYTES 100
#define MOST_CHECKED_SPELLINGS 1000

static const char *example_of(const struct family *family, enum key_condition condition,
			      char text[EXAMPLE_BYTES])
{
	const struct family_key *key;

	for (uint32_t slot = 0; (key = family_next_key(family, &slot));)
		if (key->conditions[condition])
			return text_printable(key->name, text, EXAMPLE_BYTES);
	return "";
}

static bool has_only_integer_items(const struct policy *policy)
{
	bool any = false;

	for (const struct policy_route *route = policy->routes;
	     route < policy->routes + policy->route_count; route++) {
		struct span path = policy_span(policy, route->path);

		if (route->item_format == ITEM_INTEGER)
			any = true;
		else if (route->item_sources.count || memmem(path.data, path.length, "{item}", 6))
			return false;
	}
	return any;
}

static bool is_padded_integer(struct span item)
{
	for (size_t i = 1; i < item.length; i++)
		if (!isdigit((unsigned char)item.data[i]))
			return false;
	return item.length > 1 && (item.data[0] == '0' || item.data[0] == '+');
}

/* A shop pads all of its keys or none, so a sample will do. */
static void check_spellings(const struct family *family, json_t *warnings)
{
	const struct family_key *key;
	char name[EXAMPLE_BYTES];

	for (uint32_t slot = 0;
	     slot < MOST_CHECKED_SPELLINGS && (key = family_next_key(family, &slot));) {
		if (!is_padded_integer(key->item))
			continue;
		json_array_append_new(
			warnings,
			text_json_format("%s in Redis is never looked up: with `item_format: "
					 "integer` an item has no leading zero or plus; rename "
					 "the key, or use `item_format: text`",
					 text_printable(key->name, name, sizeof(name))));
		return;
	}
}

void family_add_warnings(const struct family *family, const struct policy *policy, json_t *warnings)
{
	const size_t *counts = family->counts;
	char name[EXAMPLE_BYTES];

	if (!family->is_active)
		return;
	if (counts[KEY_FAILING] && family->problem[0])
		json_array_append_new(warnings, text_json(span_of(family->problem)));
	if (counts[KEY_BAD])
		json_array_append_new(warnings,
				      text_json_format("%s in Redis is not %s; such keys: %zu",
						       example_of(family, KEY_BAD, name),
						       family->kind->expected, counts[KEY_BAD]));
	if (counts[KEY_LOST])
		json_array_append_new(
			warnings,
			text_json_format("Redis has lost %s, which keeps what it held until the "
					 "shop writes it again; such keys: %zu",
					 example_of(family, KEY_LOST, name), counts[KEY_LOST]));
	if (key_template_slot_mask(family->template) && policy->rules.window_count == 0)
		json_array_append_new(warnings,
				      json_string("redis.stock_key has a {slot}, but no "
						  "route has `open`, so no stock applies"));
	if (has_only_integer_items(policy))
		check_spellings(family, warnings);
}
