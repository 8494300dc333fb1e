#include "controlplane/config/list_line.h"

#include <jansson.h>

#include "controlplane/config/syntax.h"

/* What editors and web pages leave unseen. Lists get joined with cat, so a mark can be anywhere. */
static const char *const unseen[] = {
	"\xef\xbb\xbf", /* byte-order mark */
	"\xc2\xa0",     /* no-break space */
	"\xe2\x80\x8b", /* zero-width space */
	"\xe3\x80\x80", /* ideographic space */
};

static struct span without_spaces(struct span text)
{
	for (size_t before = SIZE_MAX; text.length < before;) {
		before = text.length;
		text = span_trimmed(text);
		for (size_t i = 0; i < ARRAY_LENGTH(unseen); i++) {
			size_t length = strlen(unseen[i]);

			if (text.length >= length && memcmp(text.data, unseen[i], length) == 0)
				text = span_after(text, length);
			if (text.length >= length &&
			    memcmp(text.data + text.length - length, unseen[i], length) == 0)
				text.length -= length;
		}
	}
	return text;
}

static struct span before_any(struct span text, char one, char other)
{
	size_t end = 0;

	while (end < text.length && text.data[end] != one && text.data[end] != other)
		end++;
	return (struct span){text.data, end};
}

/* Spamhaus writes {"cidr": ...} a line, and ends with {"type": "metadata", ...}. */
static enum list_line_kind read_json(struct span text, struct prefix *prefix)
{
	json_t *object = json_loadb(text.data, text.length, 0, NULL);
	const char *cidr = json_string_value(json_object_get(object, "cidr"));
	const char *type = json_string_value(json_object_get(object, "type"));
	enum list_line_kind kind = LIST_LINE_BAD;

	if (cidr && list_entry_parse(span_of(cidr), prefix))
		kind = LIST_LINE_ENTRY;
	else if (type && strcmp(type, "metadata") == 0)
		kind = LIST_LINE_BLANK;
	json_decref(object);
	return kind;
}

struct list_line list_line_take(struct span *rest)
{
	struct span whole = before_any(*rest, '\n', '\r');
	bool crlf = rest->length - whole.length >= 2 &&
		    memcmp(rest->data + whole.length, "\r\n", 2) == 0;
	struct list_line line = {.text = without_spaces(before_any(whole, '#', ';'))};

	*rest = span_after(*rest, MIN(rest->length, whole.length + 1 + crlf));
	if (line.text.length == 0) {
		line.kind = LIST_LINE_BLANK;
	} else if (line.text.data[0] == '{') {
		line.text = without_spaces(whole);
		line.kind = read_json(line.text, &line.prefix);
	} else if (line.text.data[0] == '<') {
		line.kind = LIST_LINE_MARKUP;
	} else {
		line.kind =
			list_entry_parse(line.text, &line.prefix) ? LIST_LINE_ENTRY : LIST_LINE_BAD;
	}
	return line;
}
