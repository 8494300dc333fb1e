/* The `entries` and `files` of the blacklist and the allowlist. */
#include <stdarg.h>
#include <stdlib.h>

#include "controlplane/config/friends.h"
#include "controlplane/config/list_line.h"
#include "controlplane/config/sections.h"

#define MAX_LIST_FILE_BYTES ((size_t)512 << 20)
#define LINES_NAMED 5

/* Lines of one kind, of which only the first few get a warning each. */
struct tally {
	size_t count;
	size_t last_line;
};

struct draft {
	struct prefix_array *array;
	bool is_blacklist;
	struct friend_filter friends;
	const char *file_name;
	size_t line_number;
	struct tally bad, overlapping;
};

PRINTF_LIKE(4)
static void warn(const struct value *value, const struct draft *draft, size_t line_number,
		 const char *format, ...)
{
	char problem[FRIEND_TEXT_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(problem, sizeof(problem), format, arguments);
	va_end(arguments);
	add_warning(value->reader->config, "%s:%zu: %s", draft->file_name, line_number, problem);
}

/* Returns whether the line is to be named. */
static bool tally_add(struct tally *tally, size_t line_number)
{
	tally->last_line = line_number;
	return ++tally->count <= LINES_NAMED;
}

static void sum_up(const struct value *value, struct draft *draft)
{
	if (draft->bad.count > LINES_NAMED)
		warn(value, draft, draft->bad.last_line, "the last of %zu lines that were skipped",
		     draft->bad.count);
	if (draft->overlapping.count > LINES_NAMED)
		warn(value, draft, draft->overlapping.last_line,
		     "the last of %zu entries that overlap backends or trusted proxies",
		     draft->overlapping.count);
	draft->bad = draft->overlapping = (struct tally){0};
}

static void append(const struct value *value, struct draft *draft, struct prefix prefix)
{
	struct prefix_array *array = draft->array;
	char text[FRIEND_TEXT_BYTES];
	unsigned friend;

	if (array->count == array->capacity) {
		array->capacity = MAX(64, array->capacity * 2);
		array->prefixes = value_allocated(
			value, reallocarray(array->prefixes, array->capacity, sizeof(prefix)));
	}
	array->prefixes[array->count++] = prefix;
	if (draft->is_blacklist && friend_find_overlap(&draft->friends, &prefix, &friend) &&
	    tally_add(&draft->overlapping, draft->line_number))
		warn(value, draft, draft->line_number, "%s",
		     friend_describe_overlap(policy_of(value), friend, &prefix, text));
}

static void read_entry(const struct value *value, void *target)
{
	struct draft *draft = target;

	draft->file_name = value->reader->file_name;
	draft->line_number = value->line;
	append(value, draft, value_list_entry(value));
}

static void read_file(const struct value *value, void *target)
{
	struct draft *draft = target;
	struct span rest = value_file(value, MAX_LIST_FILE_BYTES);
	size_t count_before = draft->array->count;

	draft->file_name = value_path(value);
	if (memchr(rest.data, '\0', rest.length))
		value_fail(value, "%s is UTF-16, compressed or not text; save it as UTF-8",
			   draft->file_name);
	if (rest.length == 0)
		warn(value, draft, 1,
		     "the file is empty; check that its download worked, or put a comment in it");
	for (draft->line_number = 1; rest.length; draft->line_number++) {
		struct list_line line = list_line_take(&rest);

		/* An error page may well show an address, such as the visitor's own. */
		if (line.kind == LIST_LINE_MARKUP && draft->array->count == count_before)
			value_fail(value, "%s is a web page, not a list; download it again",
				   draft->file_name);
		if (line.kind == LIST_LINE_ENTRY)
			append(value, draft, line.prefix);
		else if (line.kind != LIST_LINE_BLANK && tally_add(&draft->bad, draft->line_number))
			warn(value, draft, draft->line_number,
			     "skipped \"%.*s\": not one address or CIDR",
			     (int)MIN(line.text.length, 60), line.text.data);
	}
	if (draft->bad.count && draft->array->count == count_before)
		value_fail(value,
			   "no line of %s is an address or CIDR; give one a line, and check "
			   "that its download worked",
			   draft->file_name);
	sum_up(value, draft);
}

static void read_each(const struct value *value, void (*read)(const struct value *, void *),
		      struct prefix_array *array)
{
	const struct list_config *blacklist = &value->reader->config->blacklist;
	struct draft draft = {
		.array = array,
		.is_blacklist = array == &blacklist->entries || array == &blacklist->from_files,
	};

	friend_filter_init(&draft.friends, policy_of(value));
	value_each(value, read, &draft);
	sum_up(value, &draft);
}

void read_list_entries(const struct value *value, void *array)
{
	read_each(value, read_entry, array);
}

void read_list_files(const struct value *value, void *array)
{
	read_each(value, read_file, array);
}
