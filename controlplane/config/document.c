/* Turns text into a YAML document, and words the errors. */
#include <stdarg.h>

#include "controlplane/config/reader.h"

/* libyaml's time grows with the square of each of these. */
#define MAX_DEPTH 32
#define MAX_ANCHORS 1000

static void print_key_path(FILE *out, const struct value *value)
{
	if (!value->key)
		return;
	print_key_path(out, value->parent);
	if (value->key != value->parent->key)
		fprintf(out, "%s%s", value->parent->key ? "." : "", value->key->name);
}

/* Outside comments and quotes, where any character is welcome. */
static const char *find_lookalike(struct span text, size_t line)
{
	static const char *const lookalikes[][2] = {
		{"\xc2\xa0", "a no-break space"},
		{"\xe2\x80\x8b", "a zero-width space"},
		{"\xe3\x80\x80", "a full-width space"},
		{"\xef\xbc\x9a", "a full-width colon"},
	};
	size_t start = 0, end;

	for (; start < text.length && line > 1; start++)
		line -= text.data[start] == '\n';
	for (end = start; end < text.length && !strchr("\n#\"'", text.data[end]);)
		end++;
	for (size_t i = 0; i < ARRAY_LENGTH(lookalikes); i++)
		if (memmem(text.data + start, end - start, lookalikes[i][0],
			   strlen(lookalikes[i][0])))
			return lookalikes[i][1];
	return NULL;
}

/* YAML takes these for letters, and often stumbles only on the next line. */
static void print_lookalike(FILE *out, const struct value *value)
{
	for (size_t line = value->line; line > 0 && line + 1 >= value->line; line--) {
		const char *name = find_lookalike(value->reader->text, line);

		if (name) {
			fprintf(out, " (line %zu has %s: retype it in ASCII)", line, name);
			return;
		}
	}
}

void value_fail(const struct value *value, const char *format, ...)
{
	struct reader *reader = value->reader;
	char *message = memset(reader->error->message, 0, CONFIG_MESSAGE_BYTES);
	FILE *out = fmemopen(message, CONFIG_MESSAGE_BYTES - 1, "w");
	va_list arguments;

	if (out) {
		fprintf(out, "%s:%zu: ", reader->file_name, value->line);
		print_key_path(out, value);
		fputs(value->key ? ": " : "", out);
		va_start(arguments, format);
		vfprintf(out, format, arguments);
		va_end(arguments);
		print_lookalike(out, value);
		fclose(out);
	}
	longjmp(reader->failed, 1);
}

void *value_allocated(const struct value *value, void *memory)
{
	if (!memory)
		value_fail(value, "out of memory; free some, or shorten the lists");
	return memory;
}

static size_t line_at(struct span text, size_t offset)
{
	size_t line = 1;

	for (size_t i = 0; i < MIN(offset, text.length); i++)
		line += text.data[i] == '\n';
	return line;
}

static bool is_indented_with_tab(struct span text, size_t line)
{
	size_t i = 0;

	for (; i < text.length && line > 1; i++)
		line -= text.data[i] == '\n';
	while (i < text.length && (text.data[i] == ' ' || text.data[i] == '-'))
		i++;
	return i < text.length && text.data[i] == '\t';
}

static _Noreturn void fail_syntax(struct value *root, yaml_parser_t *parser, struct span yaml)
{
	yaml_parser_t failed = *parser;
	const char *problem = failed.problem ? failed.problem : "out of memory";

	yaml_parser_delete(parser);
	if (failed.error == YAML_READER_ERROR) {
		root->line = line_at(yaml, failed.problem_offset);
		value_fail(root, "%s; save the file as UTF-8 text", problem);
	}
	root->line = failed.problem_mark.line + 1;
	if (is_indented_with_tab(yaml, root->line))
		value_fail(root, "YAML allows no tab here; indent with spaces");
	value_fail(root,
		   "not valid YAML: %s (from line %zu); check the indentation, and put quotes "
		   "around values that hold any of {}[]*:#",
		   problem, failed.context ? failed.context_mark.line + 1 : root->line);
}

struct shape {
	unsigned depth, anchors, documents;
};

/* Returns what is wrong once the event is added, or NULL. */
static const char *shape_add(struct shape *shape, const yaml_event_t *event)
{
	switch (event->type) {
	case YAML_DOCUMENT_START_EVENT:
		shape->documents++;
		break;
	case YAML_SCALAR_EVENT:
		shape->anchors += event->data.scalar.anchor != NULL;
		if (shape->documents > 1 && event->data.scalar.length > 0)
			return "a second YAML document; remove the \"---\" line above";
		break;
	case YAML_SEQUENCE_START_EVENT:
		shape->anchors += event->data.sequence_start.anchor != NULL;
		shape->depth++;
		break;
	case YAML_MAPPING_START_EVENT:
		shape->anchors += event->data.mapping_start.anchor != NULL;
		shape->depth++;
		break;
	case YAML_SEQUENCE_END_EVENT:
	case YAML_MAPPING_END_EVENT:
		shape->depth--;
		break;
	default:
		break;
	}
	if (shape->depth > MAX_DEPTH)
		return "nested deeper than any setting is; check the brackets";
	return shape->anchors > MAX_ANCHORS ? "more than 1000 anchors; use fewer" : NULL;
}

static void start_parser(const struct value *root, yaml_parser_t *parser, struct span yaml)
{
	value_allocated(root, yaml_parser_initialize(parser) ? parser : NULL);
	yaml_parser_set_input_string(parser, (const unsigned char *)yaml.data, yaml.length);
}

static void check_shape(struct value *root, struct span yaml)
{
	struct shape shape = {0};
	const char *problem = NULL;
	yaml_parser_t parser;
	yaml_event_t event;

	start_parser(root, &parser, yaml);
	for (bool ended = false; !ended && !problem; yaml_event_delete(&event)) {
		if (!yaml_parser_parse(&parser, &event))
			fail_syntax(root, &parser, yaml);
		problem = shape_add(&shape, &event);
		ended = event.type == YAML_STREAM_END_EVENT;
		root->line = event.start_mark.line + 1;
	}
	yaml_parser_delete(&parser);
	if (problem)
		value_fail(root, "%s", problem);
}

struct value reader_open(struct reader *reader, struct span yaml)
{
	struct value root = {.reader = reader};
	yaml_parser_t parser;

	reader->text = yaml;
	check_shape(&root, yaml);
	start_parser(&root, &parser, yaml);
	if (!yaml_parser_load(&parser, &reader->document))
		fail_syntax(&root, &parser, yaml);
	yaml_parser_delete(&parser);

	root.line = 1;
	root.node = yaml_document_get_root_node(&reader->document);
	if (!root.node)
		value_fail(&root, "the file is empty; it needs ports, pools and services");
	return root;
}
