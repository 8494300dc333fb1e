/* The `entries` and `files` of the blacklist and the allowlist. */
#include <stdlib.h>

#include "controlplane/config/sections.h"

#define MAX_LIST_FILE_BYTES ((size_t)512 << 20)
#define BAD_LINES_NAMED 5
#define BYTE_ORDER_MARK SPAN("\xef\xbb\xbf")

static void append(const struct value *value, struct prefix_array *array, struct prefix prefix)
{
	if (array->count == array->capacity) {
		array->capacity = MAX(64, array->capacity * 2);
		array->prefixes = value_allocated(
			value, reallocarray(array->prefixes, array->capacity, sizeof(prefix)));
	}
	array->prefixes[array->count++] = prefix;
}

static void read_entry(const struct value *value, void *array)
{
	append(value, array, value_list_entry(value));
}

void read_list_entries(const struct value *value, void *array)
{
	value_each(value, read_entry, array);
}

static void warn(const struct value *file, size_t line_number, const char *problem)
{
	struct config *config = file->reader->config;

	if (config->warning_count < CONFIG_MAX_WARNINGS &&
	    asprintf(&config->warnings[config->warning_count], "%s:%zu: %s", value_path(file),
		     line_number, problem) >= 0)
		config->warning_count++;
}

static void warn_of_bad_line(const struct value *file, size_t line_number, struct span entry,
			     size_t bad_count)
{
	char problem[160];

	if (bad_count > BAD_LINES_NAMED)
		return;
	snprintf(problem, sizeof(problem), "skipped \"%.*s\": not one address or CIDR",
		 (int)MIN(entry.length, 60), entry.data);
	warn(file, line_number, problem);
}

/* Takes a line that ends in LF, CRLF or CR from `rest`, and returns what precedes its comment. */
static struct span take_entry(struct span *rest)
{
	size_t end = 0, comment = SIZE_MAX;

	for (; end < rest->length && rest->data[end] != '\n' && rest->data[end] != '\r'; end++)
		if (rest->data[end] == '#' || rest->data[end] == ';')
			comment = MIN(comment, end);

	struct span entry = {rest->data, MIN(comment, end)};
	bool crlf = rest->length - end >= 2 && memcmp(rest->data + end, "\r\n", 2) == 0;
	*rest = span_after(*rest, MIN(rest->length, end + 1 + crlf));

	/* On any line, since lists get joined with cat. */
	if (span_equal((struct span){entry.data, MIN(entry.length, 3)}, BYTE_ORDER_MARK))
		entry = span_after(entry, 3);
	return span_trimmed(entry);
}

static void read_file(const struct value *value, void *target)
{
	struct prefix_array *array = target;
	struct span rest = value_file(value, MAX_LIST_FILE_BYTES);
	size_t count_before = array->count, bad_count = 0, last_bad_line = 0;
	char problem[80];

	if (memchr(rest.data, '\0', rest.length))
		value_fail(value, "%s is UTF-16, compressed or not text; save it as UTF-8",
			   value_path(value));
	for (size_t line_number = 1; rest.length; line_number++) {
		struct span entry = take_entry(&rest);
		struct prefix prefix;

		if (list_entry_parse(entry, &prefix)) {
			append(value, array, prefix);
		} else if (entry.length) {
			warn_of_bad_line(value, line_number, entry, ++bad_count);
			last_bad_line = line_number;
		}
	}
	if (bad_count && array->count == count_before)
		value_fail(value,
			   "no line of %s is an address or CIDR; give one a line, and check "
			   "that its download worked",
			   value_path(value));
	if (bad_count > BAD_LINES_NAMED) {
		snprintf(problem, sizeof(problem), "the last of %zu lines that were skipped",
			 bad_count);
		warn(value, last_bad_line, problem);
	}
}

void read_list_files(const struct value *value, void *array)
{
	value_each(value, read_file, array);
}
