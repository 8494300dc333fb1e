/* Query strings and application/x-www-form-urlencoded bodies. */
#include "http/search.h"

static char take_decoded(struct span text, size_t *offset, char plus)
{
	char c = text.data[*offset];
	int escaped = http_escaped_byte(text, *offset);

	*offset += escaped < 0 ? 1 : 3;
	if (escaped >= 0)
		return (char)escaped;
	return (char)(c == '+' ? plus : c);
}

static char *decode(char *out, struct span text, char plus)
{
	for (size_t offset = 0; offset < text.length;)
		*out++ = take_decoded(text, &offset, plus);
	return out;
}

char *http_decode_percents(char *out, struct span text)
{
	return decode(out, text, '+');
}

char *http_decode_form_text(char *out, struct span text)
{
	return decode(out, text, ' ');
}

/* ASP.NET ignores case, and PHP turns these three into underscores. */
static char fold(char c)
{
	return (char)(c == ' ' || c == '.' || c == '[' ? '_' : ascii_lower(c));
}

/* PHP skips leading spaces and stops at a NUL; Rack and Express read "[sku]" as "sku". */
enum http_likeness http_compare_form_name(struct span encoded, struct span wanted)
{
	size_t offset = 0, matched = 0;

	while (offset < encoded.length) {
		char c = take_decoded(encoded, &offset, ' ');

		if (matched == wanted.length)
			return c == '[' || c == ']' || c == '\0' ? HTTP_PART_OF_KEY
								 : HTTP_OTHER_KEY;
		if (matched == 0 && c != wanted.data[0] && (c == ' ' || c == '['))
			continue;
		if (fold(c) != fold(wanted.data[matched++]))
			return HTTP_OTHER_KEY;
	}
	return matched == wanted.length ? HTTP_SAME_KEY : HTTP_OTHER_KEY;
}

static void search_pair(struct http_search *search, struct span pair)
{
	switch (http_compare_form_name(http_take_until(&pair, '='), search->name)) {
	case HTTP_OTHER_KEY:
		break;
	case HTTP_SAME_KEY:
		if (http_has(pair, '%') || http_has(pair, '+'))
			http_search_offer_encoded(search, pair, http_decode_form_text);
		else
			http_search_offer(search, pair);
		break;
	case HTTP_PART_OF_KEY:
		http_search_give_up(search);
		break;
	}
}

/* Older backends also part pairs at a semicolon, so both readings must agree. */
static void search_marked_pair(struct http_search *search, struct span pair)
{
	search_pair(search, pair);
	if (http_has(pair, ';'))
		while (pair.length > 0)
			search_pair(search, http_take_until(&pair, ';'));
}

/* Nearly every pair needs no decoding, and is either spelled as configured or plainly another. */
static void search_plain_pair(struct http_search *search, struct span pair)
{
	struct span name = search->name;
	size_t same = 0;

	while (same < MIN(pair.length, name.length) && pair.data[same] == name.data[same])
		same++;
	if (same == name.length && same < pair.length && pair.data[same] == '=')
		http_search_offer(search, span_after(pair, same + 1));
	else if (fold(pair.data[0]) == fold(name.data[0]) || fold(pair.data[0]) == '_')
		search_pair(search, pair);
}

void http_search_urlencoded(struct http_search *search, struct span text)
{
	while (text.length > 0 && search->result != HTTP_AMBIGUOUS) {
		size_t end = 0;

		while (end < text.length && !http_is(text.data[end], HTTP_FORM_MARK))
			end++;
		if (end < text.length && text.data[end] != '&') {
			search_marked_pair(search, http_take_until(&text, '&'));
			continue;
		}
		if (end > 0)
			search_plain_pair(search, http_slice(text, 0, end));
		text = span_after(text, MIN(end + 1, text.length));
	}
}
