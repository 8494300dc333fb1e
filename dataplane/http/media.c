#include "http/media.h"

enum http_format http_media_format(struct span content_type)
{
	struct span rest = content_type;
	struct span type = http_take_until(&rest, ';');

	if (http_has(type, ',') || (http_has(rest, ',') && http_has(rest, '/')))
		return HTTP_FORMAT_DISPUTED;
	/* PHP ends the type at a space. */
	type = http_trim(http_take_until(&type, ' '));
	if (http_is_word(type, SPAN("application/x-www-form-urlencoded")))
		return HTTP_FORMAT_URLENCODED;
	if (http_is_word(type, SPAN("multipart/form-data")))
		return HTTP_FORMAT_MULTIPART;

	struct span ending = span_after(type, type.length - MIN(type.length, strlen("+json")));
	if (http_is_word(ending, SPAN("/json")) || http_is_word(ending, SPAN("+json")))
		return HTTP_FORMAT_JSON;
	return HTTP_FORMAT_OTHER;
}

bool http_media_is_untyped(struct span content_type)
{
	struct span type = http_trim(http_take_until(&content_type, ';'));

	return type.length == 0 || span_equal_any_case(type, SPAN("text/plain"));
}

/* Not every parser honours an escaped quote, or quotes around what looks like a parameter. */
static bool take_quoted(struct span *rest, struct span *value)
{
	*rest = span_after(*rest, 1);
	if (!http_has(*rest, '"'))
		return false;
	*value = http_take_until(rest, '"');
	if (value->length > 0 && value->data[value->length - 1] == '\\')
		return false;
	if (http_has(*value, ';') && http_has(*value, '='))
		return false;
	return http_trim(http_take_until(rest, ';')).length == 0;
}

/* RFC 9110, section 5.6.6. */
bool http_take_parameter(struct span *rest, struct span *name, struct span *value)
{
	*rest = http_trim(*rest);
	*name = http_slice(*rest, 0, http_skip(*rest, 0, HTTP_TOKEN));
	*rest = span_after(*rest, name->length);
	if (name->length == 0 || !http_starts_with(*rest, SPAN("=")))
		return false;
	*rest = span_after(*rest, 1);
	if (http_starts_with(*rest, SPAN("\"")))
		return take_quoted(rest, value);

	*value = http_trim(http_take_until(rest, ';'));
	return !http_has(*value, '"') && !http_has(*value, ' ') && !http_has(*value, '\t') &&
	       !http_has(*value, ',') && !http_starts_with(*value, SPAN("'"));
}

static bool set_once(struct span *setting, struct span value)
{
	bool agrees = setting->length == 0 || span_equal(*setting, value);

	*setting = value;
	return agrees && value.length > 0;
}

static bool mentions(struct span text, struct span word)
{
	for (size_t i = 0; i + word.length <= text.length; i++)
		if (span_equal_any_case(http_slice(text, i, i + word.length), word))
			return true;
	return false;
}

/* Some backends find these by searching the whole field, and some read "charset*" too. */
static bool is_decoy(struct span text)
{
	return mentions(text, SPAN("boundary")) || mentions(text, SPAN("charset"));
}

/* As in "application/json; utf-8", which people write and backends ignore. */
static bool skip_bare_word(struct span *rest)
{
	struct span after = *rest;
	struct span word = http_trim(http_take_until(&after, ';'));

	if (http_skip(word, 0, HTTP_TOKEN) < word.length || is_decoy(word))
		return false;
	*rest = after;
	return true;
}

bool http_read_media(struct span content_type, struct http_media *media)
{
	struct span rest = content_type, name, value;
	bool is_clear = !http_has(http_take_until(&rest, ';'), '=');

	*media = (struct http_media){SPAN(""), SPAN("")};
	while (is_clear && rest.length > 0) {
		if (skip_bare_word(&rest))
			continue;
		if (!http_take_parameter(&rest, &name, &value))
			return false;
		if (http_is_word(name, SPAN("boundary")))
			is_clear = set_once(&media->boundary, value) && !http_has(value, '\\');
		else if (http_is_word(name, SPAN("charset")))
			is_clear = set_once(&media->charset, value);
		else
			is_clear = !is_decoy(name) && !is_decoy(value);
	}
	return is_clear;
}

static bool is_ascii(struct span text)
{
	uint8_t all = 0;

	for (size_t i = 0; i < text.length; i++)
		all |= (uint8_t)text.data[i];
	return all < 0x80;
}

bool http_charset_is_readable(struct span charset, struct span text, struct span value)
{
	static const char *const extending_ascii[] = {
		"us-ascii",  "ascii",  "iso-8859-1", "iso-8859-15",  "latin1",
		"gbk",       "gb2312", "gb18030",    "big5",         "windows-1251",
		"shift_jis", "euc-jp", "euc-kr",     "windows-1252",
	};

	if (charset.length == 0 || span_equal_any_case(charset, SPAN("utf-8")) ||
	    span_equal_any_case(charset, SPAN("utf8")))
		return true;
	for (size_t i = 0; i < ARRAY_LENGTH(extending_ascii); i++)
		if (span_equal_any_case(charset, span_of(extending_ascii[i])))
			return is_ascii(text) && is_ascii(value);
	return false;
}
