/* Typed values, and the policy's arrays and text that they are compiled into. See reader.h. */
#pragma once

#include "controlplane/config/reader.h"
#include "controlplane/config/syntax.h"

uint32_t value_number(const struct value *value, uint32_t least, uint32_t most);
bool value_boolean(const struct value *value);
/* Without host bits. */
struct prefix value_list_entry(const struct value *value);
struct socket_address value_socket_address(const struct value *value);
/* An absolute path, valid until the next call. */
const char *value_path(const struct value *value);
/* The bytes of the file that the value names, valid until the next call. */
struct span value_file(const struct value *value, size_t most_bytes);

/* For what is allowed but unlikely to be meant. `check`, `run` and `reload` print it. */
PRINTF_LIKE(2) void value_warn(const struct value *value, const char *format, ...);

/* For key tables. Numbers lie between the key's `least` and `most`. */
void read_boolean(const struct value *value, void *field);
void read_uint16(const struct value *value, void *field);
void read_uint32(const struct value *value, void *field);
/* Into a uint64_t: from a millisecond to a year. */
void read_period_ms(const struct value *value, void *field);
/* Into a struct policy_text. */
void read_name(const struct value *value, void *field);

/* Reads a whole file into memory that the caller frees. NULL, with errno, on failure. */
char *file_read(const char *path, size_t most_bytes, size_t *length);
/* Reading one may wait for ever, and the supervisor with it. */
bool file_is_pipe(const char *path);

/* Whether the text is a token of RFC 9110 section 5.6.2, as methods and header names are. */
bool is_http_token(const char *text);

static inline struct policy *policy_of(const struct value *value)
{
	return value->reader->config->policy;
}

/* Texts added one after another lie side by side. */
struct policy_text policy_add_text(const struct value *value, struct span text);

/* Takes the next index of an array, and extends `range`, if given, over it. */
uint16_t policy_claim(const struct value *value, uint16_t *count, size_t capacity,
		      const char *plural, struct policy_range *range);
#define POLICY_APPEND(value, array, count, range)                       \
	(&policy_of(value)                                              \
		  ->array[policy_claim(value, &policy_of(value)->count, \
				       ARRAY_LENGTH(policy_of(value)->array), #array, range)])

/* Those past CONFIG_MAX_WARNINGS are dropped. */
PRINTF_LIKE(2) void add_warning(struct config *config, const char *format, ...);
