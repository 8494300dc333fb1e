/*
 * Walks a YAML document by tables of keys. Any function here may refuse a value: it then writes
 * the error and jumps back to config.c, so whatever is allocated must already hang from the
 * reader or its config.
 */
#pragma once

#include <setjmp.h>
#include <yaml.h>

#include "common/log.h"
#include "controlplane/config/config.h"

struct reader {
	const char *file_name;
	char *folder;
	bool is_for_replay; /* see config_load_for_replay */
	struct span text;
	yaml_document_t document;
	struct config *config;
	struct config_error *error;
	char *path;                   /* the last result of value_path */
	char *contents;               /* the last result of value_file */
	bool must_serve;              /* see config_load_to_serve */
	const struct policy *running; /* or NULL */
	jmp_buf failed;
};

struct value {
	struct reader *reader;
	yaml_node_t *node;
	const struct value *parent;
	const struct key *key; /* a list's elements have the list's */
	size_t line;
};

/* A table ends with a nameless row. Keys are read in the table's order, not the file's. */
struct key {
	const char *name;
	void (*read)(const struct value *value, void *field);
	size_t offset;          /* of the field in the mapping's target */
	const char *required;   /* an example of the value, if the key must be given */
	uint32_t least, most;   /* for numbers */
	const struct key *keys; /* for read_section */
};

/* Parses the text. The reader owns the document. */
struct value reader_open(struct reader *reader, struct span yaml);

PRINTF_LIKE(2) _Noreturn void value_fail(const struct value *value, const char *format, ...);
/* Returns `memory`, unless it is NULL. */
void *value_allocated(const struct value *value, void *memory);

/* A key without a value counts as absent. */
void value_read_mapping(const struct value *mapping, const struct key *keys, void *target);
/* A mapping read by its key's `keys`. */
void read_section(const struct value *value, void *target);
/* For mappings whose keys the user chooses. */
void value_each_pair(const struct value *mapping,
		     void (*read)(const struct value *name, const struct value *value,
				  void *target),
		     void *target);

/* One value counts as a list of one. Returns the number of elements. */
size_t value_each(const struct value *list, void (*read)(const struct value *element, void *target),
		  void *target);
/* The same, for a list that would make no sense empty. */
void value_each_of_some(const struct value *list,
			void (*read)(const struct value *element, void *target), void *target);

/* It lives as long as the reader, and holds no NUL. */
const char *value_text(const struct value *value);
/* An index into `choices`, which ends with NULL. */
unsigned value_choice(const struct value *value, const char *const *choices);
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})
