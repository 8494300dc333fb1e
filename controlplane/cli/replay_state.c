/* What Redis and the CLI would have told a live gateway: `--soldout`, `--stock` and `--state`. */
#include "controlplane/cli/replay.h"
#include "controlplane/config/syntax.h"
#include "controlplane/system.h"
#include "controlplane/text.h"

#define MOST_WORDS 5
#define BYTE_ORDER_MARK SPAN("\xef\xbb\xbf")

static const struct verb {
	const char *name;
	const char *operands;
	enum list_id list;
	bool removes;
} verbs[] = {
	{"soldout", "ITEM", LIST_SOLD_OUT, false},
	{"restock", "ITEM", LIST_SOLD_OUT, true},
	{"stock", "ITEM UNITS", LIST_STOCK, false},
	{"reserved", "ITEM USER", LIST_RESERVED, false},
	{"bought", "ITEM USER", LIST_BOUGHT, false},
	{"block", "ADDR|CIDR", LIST_BLACKLIST, false},
	{"unblock", "ADDR|CIDR", LIST_BLACKLIST, true},
	{"block-user", "USER", LIST_BLOCKED_USERS, false},
	{"unblock-user", "USER", LIST_BLOCKED_USERS, true},
};

struct entry {
	struct replay_change change;
	struct span texts[2];
	size_t line_number;
};

struct writer {
	FILE *out;
	bool *has_entries;
	/* Those with a time wait here to be sorted. */
	struct entry *timed;
	size_t timed_count;
};

static void write_entry(struct writer *writer, struct entry entry)
{
	for (int i = 0; i < 2; i++)
		entry.change.text_lengths[i] = (uint8_t)entry.texts[i].length;
	fwrite(&entry.change, sizeof(entry.change), 1, writer->out);
	for (int i = 0; i < 2; i++)
		if (entry.texts[i].length)
			fwrite(entry.texts[i].data, entry.texts[i].length, 1, writer->out);
	writer->has_entries[entry.change.list] = true;
}

static void write_prefixes(struct writer *writer, enum list_id list, const struct list_config *from)
{
	const struct prefix_array *arrays[] = {&from->entries, &from->from_files};

	for (size_t a = 0; a < ARRAY_LENGTH(arrays); a++)
		for (size_t i = 0; i < arrays[a]->count; i++)
			write_entry(writer,
				    (struct entry){.change = {.list = list,
							      .prefix = arrays[a]->prefixes[i]}});
}

static bool is_text(struct span word)
{
	return word.length > 0 && word.length <= MESSAGE_MAX_TEXT_BYTES;
}

static bool read_operands(struct entry *entry, const struct span *words, size_t count)
{
	enum list_id list = entry->change.list;
	uint64_t units;

	if (count != (list_is_per_item(list) ? 2 : 1))
		return false;
	if (list_holds_prefixes(list))
		return list_entry_parse(words[0], &entry->change.prefix);
	entry->texts[0] = words[0];
	if (list == LIST_STOCK) {
		if (!number_parse(words[1], &units) || units > UINT32_MAX)
			return false;
		entry->change.units = (uint32_t)units;
	} else if (count == 2) {
		entry->texts[1] = words[1];
	}
	return is_text(words[0]) && is_text(words[count - 1]);
}

/* "ITEM=UNITS". The item may have an equals sign of its own. */
static bool parse_stock(const char *text, struct entry *entry)
{
	const char *equals = strrchr(text, '=');

	*entry = (struct entry){.change.list = LIST_STOCK};
	return equals &&
	       read_operands(entry, (struct span[]){{text, equals - text}, span_of(equals + 1)}, 2);
}

void check_stock(const char *text)
{
	if (!parse_stock(text, &(struct entry){0}))
		MISUSE("\"%s\" is not an item with its units; write it like 42=100", text);
}

static void write_options(struct writer *writer, const struct invocation *invocation)
{
	struct entry entry;
	const char *text;

	for (unsigned at = 0; (text = invocation_next_option(invocation, "soldout", &at));)
		write_entry(writer,
			    (struct entry){.change.list = LIST_SOLD_OUT, .texts = {span_of(text)}});
	for (unsigned at = 0; (text = invocation_next_option(invocation, "stock", &at));)
		if (parse_stock(text, &entry))
			write_entry(writer, entry);
}

/* Up to any word that starts with #. Double quotes keep spaces in a word; -1 if one is left open.
 */
static int split_words(const char *line, struct span words[MOST_WORDS + 1])
{
	int count = 0;

	while (count <= MOST_WORDS && *(line += strspn(line, " \t")) && *line != '#') {
		bool is_quoted = *line == '"';

		line += is_quoted;
		words[count] = (struct span){line, strcspn(line, is_quoted ? "\"" : " \t")};
		line += words[count++].length;
		if (is_quoted && *line++ != '"')
			return -1;
	}
	return count;
}

static bool read_time(struct span word, uint64_t *at_ms)
{
	char text[32];

	return (size_t)snprintf(text, sizeof(text), "%.*s", (int)word.length, word.data) <
		       sizeof(text) &&
	       (strcmp(text, "0s") == 0 || duration_parse(text, at_ms));
}

static const struct verb *verb_named(struct span name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(verbs); i++)
		if (span_equal(name, span_of(verbs[i].name)))
			return &verbs[i];
	return NULL;
}

/* Returns NULL, or what is wrong. */
static json_t *read_line(struct writer *writer, const char *line, size_t number)
{
	struct entry entry = {.line_number = number};
	struct span all[MOST_WORDS + 1], *words = all;
	int count = split_words(line, all);

	if (count <= 0)
		return count ? json_string("a quote is left open; close it") : NULL;
	if (span_equal(words[0], SPAN("at"))) {
		if (count < 3 || !read_time(words[1], &entry.change.at_ms))
			return json_string("write a timed line like `at 30s soldout 42`");
		words += 2;
		count -= 2;
	}

	const struct verb *verb = verb_named(words[0]);
	if (!verb)
		return text_json_format(
			"\"%.*s\" is unknown; a line says soldout, restock, stock, "
			"reserved, bought, block, unblock, block-user or unblock-user",
			(int)MIN(words[0].length, 80), words[0].data);
	entry.change.list = verb->list;
	entry.change.removes = verb->removes;
	if (!read_operands(&entry, words + 1, count - 1))
		return text_json_format("write it as `%s %s`, each word in at most %d bytes",
					verb->name, verb->operands, MESSAGE_MAX_TEXT_BYTES);
	if (entry.change.at_ms == 0) {
		write_entry(writer, entry);
		return NULL;
	}
	if (powerof2(writer->timed_count))
		writer->timed = must_have(
			reallocarray(writer->timed, 2 * writer->timed_count + 1, sizeof(entry)));
	writer->timed[writer->timed_count++] = entry;
	return NULL;
}

static int compare_times(const void *first, const void *second)
{
	const struct entry *a = first, *b = second;

	if (a->change.at_ms != b->change.at_ms)
		return a->change.at_ms < b->change.at_ms ? -1 : 1;
	return a->line_number < b->line_number ? -1 : a->line_number > b->line_number;
}

/* Lines end in LF, CRLF or CR. */
static json_t *read_lines(struct writer *writer, const char *path, char *text)
{
	if (strncmp(text, BYTE_ORDER_MARK.data, BYTE_ORDER_MARK.length) == 0)
		text += BYTE_ORDER_MARK.length;
	for (size_t number = 1; *text; number++) {
		char *line = text, *end = line + strcspn(line, "\r\n");

		text = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
		*end = '\0';

		json_t *problem = read_line(writer, line, number);
		if (problem) {
			json_t *error = text_json_format("%s:%zu: %s", path, number,
							 json_string_value(problem));

			json_decref(problem);
			return error;
		}
	}
	if (writer->timed)
		qsort(writer->timed, writer->timed_count, sizeof(*writer->timed), compare_times);
	for (size_t i = 0; i < writer->timed_count; i++)
		write_entry(writer, writer->timed[i]);
	return NULL;
}

static json_t *write_state_file(struct writer *writer, const char *path)
{
	FILE *file = fopen(path, "re");
	char *text = NULL;
	ssize_t length = file ? getdelim(&text, &(size_t){0}, '\0', file) : -1;
	json_t *error = NULL;

	if (length > 0 && text[length - 1] == '\0')
		error = text_json_format("%s is UTF-16 or not text; save it as UTF-8", path);
	else if (!file || !feof(file))
		error = text_json_format("cannot read %s: %m; check the path and its permissions",
					 path);
	else if (length > 0)
		error = read_lines(writer, path, text);
	if (file)
		fclose(file);
	free(writer->timed);
	free(text);
	return error;
}

json_t *replay_write_state(FILE *out, const struct invocation *invocation,
			   const struct config *config, bool has_entries[LIST_COUNT])
{
	struct writer writer = {.out = out, .has_entries = has_entries};
	unsigned position = 0;
	const char *path = invocation_next_option(invocation, "state", &position);

	if (invocation_next_option(invocation, "state", &position))
		MISUSE("give --state once; join the files with cat");
	write_prefixes(&writer, LIST_BLACKLIST, &config->blacklist);
	write_prefixes(&writer, LIST_ALLOWLIST, &config->allowlist);
	write_options(&writer, invocation);
	return path ? write_state_file(&writer, path) : NULL;
}
