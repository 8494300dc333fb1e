#include "controlplane/config/reader.h"

#define MAX_KEYS 32   /* in one table */
#define MAX_MERGES 64 /* into one mapping: this ends cycles and doubling chains of anchors */
#define MAX_KEY_BYTES 48

static struct value child_of(const struct value *parent, int index)
{
	yaml_node_t *node = yaml_document_get_node(&parent->reader->document, index);

	return (struct value){parent->reader, node, parent, parent->key, node->start_mark.line + 1};
}

static bool is_null(const struct value *value)
{
	const yaml_node_t *node = value->node;

	if (node->type != YAML_SCALAR_NODE || node->data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
		return false;
	const char *text = (const char *)node->data.scalar.value;
	return !*text || strcmp(text, "~") == 0 || strcmp(text, "null") == 0;
}

const char *value_text(const struct value *value)
{
	if (value->node->type != YAML_SCALAR_NODE)
		value_fail(value, "expected one value, not a list or mapping; put quotes around "
				  "text that holds {}, [] or \": \"");

	const char *text = (const char *)value->node->data.scalar.value;
	if (strlen(text) != value->node->data.scalar.length)
		value_fail(value, "the value holds a NUL byte; remove it");
	return text;
}

/* Levenshtein's, without regard to case. `known` is shorter than MAX_KEY_BYTES. */
static size_t edit_distance(const char *typed, const char *known)
{
	size_t row[MAX_KEY_BYTES], length = strlen(known);

	for (size_t j = 0; j < MAX_KEY_BYTES; j++)
		row[j] = j;
	for (size_t i = 0; typed[i] && i < MAX_KEY_BYTES; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			size_t replaced = diagonal + (ascii_lower(typed[i]) != known[j - 1]);

			diagonal = row[j];
			row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[length];
}

static void append_name(char names[CONFIG_MESSAGE_BYTES], const char *name)
{
	size_t used = strlen(names);

	snprintf(names + used, CONFIG_MESSAGE_BYTES - used, "%s%s", used ? ", " : "", name);
}

static const char *list_keys(const struct key *keys, char names[CONFIG_MESSAGE_BYTES])
{
	names[0] = '\0';
	for (const struct key *key = keys; key->name; key++)
		append_name(names, key->name);
	return names;
}

static _Noreturn void fail_unknown_key(const struct value *name, const struct key *keys)
{
	const char *typed = value_text(name), *nearest = NULL;
	size_t least = strlen(typed) < 4 ? 2 : 3;
	char names[CONFIG_MESSAGE_BYTES];

	/* Only the key is quoted: the rest could be a password. */
	int key_length = (int)strcspn(typed, ":=");
	if (typed[key_length])
		value_fail(name,
			   "\"%.*s\" runs into its value; put a colon and a space after the key",
			   key_length, typed);
	for (const struct key *key = keys; key->name; key++) {
		size_t distance = edit_distance(typed, key->name);

		if (distance < least) {
			least = distance;
			nearest = key->name;
		}
	}
	if (nearest)
		value_fail(name, "unknown key \"%s\"; did you mean \"%s\"?", typed, nearest);
	value_fail(name, "unknown key \"%.80s\"; the keys here are %s", typed,
		   list_keys(keys, names));
}

static const struct key *find_key(const struct value *name, const struct key *keys)
{
	for (const struct key *key = keys; key->name; key++)
		if (strcmp(key->name, value_text(name)) == 0)
			return key;
	fail_unknown_key(name, keys);
}

/* The values of one mapping, by their key's row. */
struct gathering {
	const struct value *mapping;
	const struct key *keys;
	struct value values[MAX_KEYS];
	unsigned merges;
};

static void gather_pair(struct gathering *gathering, const struct value *name, int value_index,
			size_t seen_on_line[MAX_KEYS])
{
	const struct key *key = find_key(name, gathering->keys);
	struct value value = child_of(gathering->mapping, value_index);
	size_t row = (size_t)(key - gathering->keys);

	value.key = key;
	value.line = name->line;
	if (seen_on_line[row])
		value_fail(&value, "already given on line %zu; keep one of the two",
			   seen_on_line[row]);
	seen_on_line[row] = name->line;
	if (!gathering->values[row].node)
		gathering->values[row] = value;
}

/* A mapping's own keys win over those that "<<" merges in, and earlier merges over later ones. */
static void gather(const struct value *mapping, void *target)
{
	struct gathering *gathering = target;
	size_t seen_on_line[MAX_KEYS] = {0};
	char names[CONFIG_MESSAGE_BYTES];
	struct value merged = {0};

	if (mapping->node->type != YAML_MAPPING_NODE)
		value_fail(mapping, "expected \"key: value\" pairs; the keys here are %s",
			   list_keys(gathering->keys, names));
	if (gathering->merges++ > MAX_MERGES)
		value_fail(mapping, "\"<<\" merges more than %d mappings; write the keys out",
			   MAX_MERGES);

	for (yaml_node_pair_t *pair = mapping->node->data.mapping.pairs.start;
	     pair < mapping->node->data.mapping.pairs.top; pair++) {
		struct value name = child_of(mapping, pair->key);

		if (strcmp(value_text(&name), "<<") != 0)
			gather_pair(gathering, &name, pair->value, seen_on_line);
		else if (merged.node)
			value_fail(&name, "\"<<\" is given twice; write <<: [*first, *second]");
		else
			merged = child_of(mapping, pair->value);
	}
	if (merged.node)
		value_each(&merged, gather, gathering);
}

void value_read_mapping(const struct value *mapping, const struct key *keys, void *target)
{
	struct gathering gathering = {.mapping = mapping, .keys = keys};

	gather(mapping, &gathering);
	for (const struct key *key = keys; key->name; key++) {
		const struct value *value = &gathering.values[key - keys];

		if (value->node && !is_null(value))
			key->read(value, (char *)target + key->offset);
		else if (key->required)
			value_fail(mapping, "\"%s\" is missing; add it, as in %s: %s", key->name,
				   key->name, key->required);
	}
}

void read_section(const struct value *value, void *target)
{
	value_read_mapping(value, value->key->keys, target);
}

void value_each_pair(const struct value *mapping,
		     void (*read)(const struct value *name, const struct value *value,
				  void *target),
		     void *target)
{
	if (mapping->node->type != YAML_MAPPING_NODE)
		value_fail(mapping, "expected pairs; write {Name: value}");
	for (yaml_node_pair_t *pair = mapping->node->data.mapping.pairs.start;
	     pair < mapping->node->data.mapping.pairs.top; pair++) {
		struct value name = child_of(mapping, pair->key);
		struct value value = child_of(mapping, pair->value);

		read(&name, &value, target);
	}
}

size_t value_each(const struct value *list, void (*read)(const struct value *element, void *target),
		  void *target)
{
	if (list->node->type != YAML_SEQUENCE_NODE) {
		read(list, target);
		return 1;
	}

	const yaml_node_item_t *items = list->node->data.sequence.items.start;
	size_t count = (size_t)(list->node->data.sequence.items.top - items);
	for (size_t i = 0; i < count; i++) {
		struct value element = child_of(list, items[i]);

		read(&element, target);
	}
	return count;
}

void value_each_of_some(const struct value *list,
			void (*read)(const struct value *element, void *target), void *target)
{
	if (value_each(list, read, target) == 0)
		value_fail(list, "the list is empty; give at least one%s",
			   list->key->required ? "" : ", or remove the key");
}

unsigned value_choice(const struct value *value, const char *const *choices)
{
	const char *text = value_text(value);
	char names[CONFIG_MESSAGE_BYTES] = "";

	for (unsigned i = 0; choices[i]; i++) {
		if (strcasecmp(text, choices[i]) == 0)
			return i;
		append_name(names, choices[i]);
	}
	value_fail(value, "unknown value \"%.80s\"; use one of: %s", text, names);
}
