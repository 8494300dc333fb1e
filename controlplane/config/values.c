#include "controlplane/config/values.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>

#define MAX_NAME_BYTES 128
#define MAX_PERIOD_MS (UINT64_C(365) * 86400000)

uint32_t value_number(const struct value *value, uint32_t least, uint32_t most)
{
	const char *text = value_text(value);
	uint64_t number;

	if (!number_parse(span_of(text), &number) || number < least || number > most)
		value_fail(value,
			   "\"%.80s\" will not do; give a whole number from %u to %u, in "
			   "digits alone",
			   text, least, most);
	return (uint32_t)number;
}

void read_boolean(const struct value *value, void *field)
{
	*(bool *)field = value_boolean(value);
}

void read_uint16(const struct value *value, void *field)
{
	*(uint16_t *)field = (uint16_t)value_number(value, value->key->least, value->key->most);
}

void read_uint32(const struct value *value, void *field)
{
	*(uint32_t *)field = value_number(value, value->key->least, value->key->most);
}

void read_period_ms(const struct value *value, void *field)
{
	uint64_t *period_ms = field;

	if (!duration_parse(value_text(value), period_ms) || *period_ms > MAX_PERIOD_MS)
		value_fail(value,
			   "\"%.80s\" is not a duration from 1ms to 365d; write it like 500ms, 30s "
			   "or 2min",
			   value_text(value));
}

void add_warning(struct config *config, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (config->warning_count < CONFIG_MAX_WARNINGS &&
	    vasprintf(&config->warnings[config->warning_count], format, arguments) >= 0)
		config->warning_count++;
	va_end(arguments);
}

void value_warn(const struct value *value, const char *format, ...)
{
	char problem[CONFIG_MESSAGE_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(problem, sizeof(problem), format, arguments);
	va_end(arguments);
	add_warning(value->reader->config, "%s:%zu: %s: %s", value->reader->file_name, value->line,
		    value->key->name, problem);
}

bool value_boolean(const struct value *value)
{
	return value_choice(value, CHOICES("true", "false", "yes", "no", "on", "off")) % 2 == 0;
}

struct prefix value_list_entry(const struct value *value)
{
	struct prefix prefix;

	if (!list_entry_parse(span_of(value_text(value)), &prefix))
		value_fail(value,
			   "\"%.80s\" is not an address or CIDR; write it like 198.18.0.7 or "
			   "198.18.0.0/24",
			   value_text(value));
	return prefix;
}

struct socket_address value_socket_address(const struct value *value)
{
	struct socket_address result;

	if (!socket_address_parse(span_of(value_text(value)), &result))
		value_fail(value,
			   "\"%.80s\" is not a numeric address with a port; write it like "
			   "\"198.18.0.1:80\" or \"[2001:db8::1]:80\"",
			   value_text(value));
	if (address_is_ipv4(&result.address) ? !result.address.words[3]
					     : address_equal(&result.address, &(struct address){0}))
		value_fail(value, "\"%s\" is a wildcard; name each address", value_text(value));
	return result;
}

const char *value_path(const struct value *value)
{
	struct reader *reader = value->reader;
	const char *text = value_text(value);

	if (!*text)
		value_fail(value, "the path is empty; give one, or remove the key");
	if (*text == '/')
		return text;
	free(reader->path);
	if (asprintf(&reader->path, "%s/%s", reader->folder, text) < 0)
		reader->path = NULL;
	return value_allocated(value, reader->path);
}

bool file_is_pipe(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
}

char *file_read(const char *path, size_t most_bytes, size_t *length)
{
	FILE *file = fopen(path, "re");

	if (!file)
		return NULL;
	/* Only the pages that the file fills become resident. */
	char *contents = malloc(most_bytes + 1);
	*length = contents ? fread(contents, 1, most_bytes + 1, file) : 0;
	int error = !contents || ferror(file) ? errno : *length > most_bytes ? EFBIG : 0;

	fclose(file);
	if (!error)
		return contents;
	free(contents);
	errno = error;
	return NULL;
}

struct span value_file(const struct value *value, size_t most_bytes)
{
	struct reader *reader = value->reader;
	const char *path = value_path(value);
	size_t length = 0;

	if (file_is_pipe(path))
		value_fail(value, "%s is a pipe, which cannot be read again; save it to a file",
			   path);
	free(reader->contents);
	reader->contents = file_read(path, most_bytes, &length);
	if (!reader->contents && errno == EFBIG)
		value_fail(value, "%s is over %zu MB; shorten it", path, most_bytes >> 20);
	if (!reader->contents)
		value_fail(value, "cannot read %s: %m; check the path and its permissions", path);
	return (struct span){reader->contents, length};
}

void read_name(const struct value *value, void *field)
{
	struct span name = span_of(value_text(value));
	bool usable = name.length > 0 && name.length <= MAX_NAME_BYTES;

	for (size_t i = 0; usable && i < name.length; i++)
		usable = !iscntrl((unsigned char)name.data[i]);
	if (!usable)
		value_fail(value, "not a usable name; give 1 to %d bytes on one line",
			   MAX_NAME_BYTES);
	*(struct policy_text *)field = policy_add_text(value, name);
}

bool is_http_token(const char *text)
{
	for (const char *c = text; *c; c++)
		if (!isalnum((unsigned char)*c) && !strchr("!#$%&'*+-.^_`|~", *c))
			return false;
	return *text != '\0';
}

struct policy_text policy_add_text(const struct value *value, struct span text)
{
	struct policy *policy = policy_of(value);
	struct policy_text added = {policy->text_length, (uint32_t)text.length};

	if (text.length > POLICY_MAX_TEXT_BYTES - policy->text_length)
		value_fail(value, "names and replies pass %u MB together; shorten them",
			   POLICY_MAX_TEXT_BYTES >> 20);
	span_put(policy->text + added.offset, text);
	policy->text_length += added.length;
	return added;
}

uint16_t policy_claim(const struct value *value, uint16_t *count, size_t capacity,
		      const char *plural, struct policy_range *range)
{
	if (*count == capacity)
		value_fail(value, "a configuration holds at most %zu %s; use fewer", capacity,
			   plural);
	if (range && range->count++ == 0)
		range->first = *count;
	return (*count)++;
}
