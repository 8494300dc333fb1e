/* Each is kept as written, "name=value" and a NUL, so a new key needs no word here. */
#include "controlplane/config/fixed.h"

#include <stdlib.h>

#define NAME_BYTES 128
#define MOST_NODES 4096

static const char *const reloaded_sections[] = {
	"pools",     "services",  "responses",           "timeouts",    "sizes",
	"blacklist", "allowlist", "control.verdict_log", "secret_file",
};

static bool is_reloaded(const char *section)
{
	for (size_t i = 0; i < ARRAY_LENGTH(reloaded_sections); i++)
		if (strcmp(section, reloaded_sections[i]) == 0)
			return true;
	return false;
}

struct walk {
	FILE *out;
	yaml_document_t *document;
	unsigned
		nodes_left; /* a value that a merge overrides is never checked, and may be a loop */
};

/* `name` is empty for the root. `position` tells the values of one list apart. */
static void note(struct walk *walk, const yaml_node_t *node, const char *name, size_t position)
{
	yaml_document_t *document = walk->document;
	char inner[NAME_BYTES];

	if (walk->nodes_left == 0)
		return;
	walk->nodes_left--;
	if (node->type == YAML_SCALAR_NODE && node->data.scalar.length > 0)
		fprintf(walk->out, "%s=%zu:%s%c", name, position, node->data.scalar.value, '\0');
	if (node->type == YAML_SEQUENCE_NODE) {
		const yaml_node_item_t *first = node->data.sequence.items.start;

		for (const yaml_node_item_t *item = first; item < node->data.sequence.items.top;
		     item++)
			note(walk, yaml_document_get_node(document, *item), name,
			     position * 1000 + (item - first));
	}
	if (node->type != YAML_MAPPING_NODE)
		return;
	for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
	     pair < node->data.mapping.pairs.top; pair++) {
		const yaml_node_t *key = yaml_document_get_node(document, pair->key);
		const char *text =
			key->type == YAML_SCALAR_NODE ? (char *)key->data.scalar.value : "";

		if (strcmp(text, "<<") == 0)
			text = "";
		snprintf(inner, sizeof(inner), "%s%s%s", name, *name && *text ? "." : "", text);
		if (!is_reloaded(inner))
			note(walk, yaml_document_get_node(document, pair->value), inner, position);
	}
}

void fixed_settings_note(const struct value *root)
{
	struct config *config = root->reader->config;
	size_t length;
	FILE *out = value_allocated(root, open_memstream(&config->fixed_settings, &length));

	note(&(struct walk){out, &root->reader->document, MOST_NODES}, root->node, "", 0);
	value_allocated(root, fclose(out) == 0 ? config : NULL);
}

static const char *after(const char *setting)
{
	return setting + strlen(setting) + 1;
}

static bool has_setting(const struct config *config, const char *wanted)
{
	for (const char *setting = config->fixed_settings; *setting; setting = after(setting))
		if (strcmp(setting, wanted) == 0)
			return true;
	return false;
}

static void add_name(char *names, size_t capacity, struct span name)
{
	size_t used = strlen(names);

	for (const char *other = names; *other; other += strspn(other, ", ")) {
		size_t length = strcspn(other, ",");

		if (span_equal((struct span){other, length}, name))
			return;
		other += length;
	}
	snprintf(names + used, capacity - used, "%s%.*s", used ? ", " : "", (int)name.length,
		 name.data);
}

static bool is_of_the_machine(const char *setting)
{
	return strncmp(setting, "dataplane.", strlen("dataplane.")) == 0 ||
	       strncmp(setting, "ports.", strlen("ports.")) == 0;
}

static void name_those_missing(const struct config *from, const struct config *in, char *names,
			       size_t capacity)
{
	/* A default that is spelled out is no change. */
	bool machine_is_same =
		span_equal((struct span){(const char *)&from->settings, sizeof(from->settings)},
			   (struct span){(const char *)&in->settings, sizeof(in->settings)});

	for (const char *setting = from->fixed_settings; *setting; setting = after(setting))
		if (!has_setting(in, setting) && !(machine_is_same && is_of_the_machine(setting)))
			add_name(names, capacity, (struct span){setting, strcspn(setting, "=")});
}

bool fixed_settings_differ(const struct config *running, const struct config *next, char *names,
			   size_t capacity)
{
	*names = '\0';
	name_those_missing(next, running, names, capacity);
	name_those_missing(running, next, names, capacity);
	if (!*names && strcmp(running->redis.password ?: "", next->redis.password ?: "") != 0)
		add_name(names, capacity, SPAN("the password in redis.password_file"));
	if (!*names && strcmp(running->redis.sentinel_password ?: "",
			      next->redis.sentinel_password ?: "") != 0)
		add_name(names, capacity, SPAN("the password in redis.sentinel_password_file"));
	return *names != '\0';
}
