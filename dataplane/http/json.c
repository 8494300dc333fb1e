/*
 * JSON (RFC 8259), checked whole in one pass and without recursion. A text that is not strictly
 * JSON is ambiguous, since lenient backends would each make something else of it.
 */
#include "http/search.h"

#define BYTE_ORDER_MARK SPAN("\xef\xbb\xbf")
#define UNREADABLE (-1)

/* Go's decoder ignores the case of keys by Unicode's rules, where these are an s and a k. */
#define LONG_S SPAN("\xc5\xbf")
#define KELVIN_SIGN SPAN("\xe2\x84\xaa")

_Static_assert(POLICY_MAX_JSON_DEPTH <= 64, "a bit for each open container must fit one word");

struct reader {
	struct http_search *search;
	struct span rest;
	uint64_t is_object; /* a bit for each open container, the innermost lowest */
	unsigned depth;
	unsigned depth_limit;
	unsigned path_depth; /* how many of the open containers lie on the wanted path */
	size_t path_offset;  /* where in the dotted name the innermost of those looks for its key */
	enum {
		ELSEWHERE,
		ON_PATH,
		WANTED
	} place; /* of the value that comes next */
	bool saw_null;
	unsigned wanted_element; /* 0: the wanted value may not be a list */
	unsigned list_depth;     /* of that list, while it is open */
	unsigned elements_seen;
};

static char peek(const struct reader *reader)
{
	return (char)(reader->rest.length > 0 ? reader->rest.data[0] : '\0');
}

static bool take(struct reader *reader, char c)
{
	if (peek(reader) != c)
		return false;
	reader->rest = span_after(reader->rest, 1);
	return true;
}

static void skip_space(struct reader *reader)
{
	for (char c; (c = peek(reader)) == ' ' || c == '\n' || c == '\r' || c == '\t';)
		take(reader, c);
}

/* The UTF-16 unit of the escape at the front of `text`. */
static int32_t take_escape(struct span *text)
{
	static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
	int32_t unit = 0;

	if (text->length < 2 || text->data[0] != '\\')
		return UNREADABLE;

	const char *letter = memchr(letters, text->data[1], sizeof(letters) - 1);
	if (letter) {
		*text = span_after(*text, 2);
		return meanings[letter - letters];
	}
	if (text->data[1] != 'u' || text->length < 6)
		return UNREADABLE;
	for (size_t i = 2; i < 6; i++) {
		int digit = http_hex_value(text->data[i]);

		if (digit < 0)
			return UNREADABLE;
		unit = unit << 4 | digit;
	}
	*text = span_after(*text, 6);
	return unit;
}

static int32_t take_escaped_character(struct span *text)
{
	int32_t high = take_escape(text);

	if (high < 0xd800 || high > 0xdfff)
		return high;

	int32_t low = take_escape(text);
	if (high >= 0xdc00 || low < 0xdc00 || low > 0xdfff)
		return UNREADABLE;
	return 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
}

static char *put_utf8(char *out, int32_t character)
{
	static const uint8_t first_bits[] = {0x00, 0xc0, 0xe0, 0xf0};
	int following = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

	*out++ = (char)(first_bits[following] | character >> (6 * following));
	while (following-- > 0)
		*out++ = (char)(0x80 | (character >> (6 * following) & 0x3f));
	return out;
}

static char *decode_string(char *out, struct span text)
{
	while (text.length > 0) {
		if (text.data[0] != '\\') {
			*out++ = text.data[0];
			text = span_after(text, 1);
			continue;
		}

		int32_t character = take_escaped_character(&text);
		if (character == UNREADABLE)
			return NULL;
		out = put_utf8(out, character);
	}
	return out;
}

/* Takes one byte or one escape off a key and returns it in UTF-8, empty if it is unreadable. */
static struct span take_key_piece(struct span *key, char room[4])
{
	struct span piece = {key->data, 1};

	if (key->data[0] == '\\') {
		int32_t character = take_escaped_character(key);

		return (struct span){
			room, character == UNREADABLE ? 0 : put_utf8(room, character) - room};
	}
	if (http_starts_with(*key, LONG_S))
		piece.length = LONG_S.length;
	else if (http_starts_with(*key, KELVIN_SIGN))
		piece.length = KELVIN_SIGN.length;
	*key = span_after(*key, piece.length);
	return piece;
}

static struct span fold_piece(struct span piece, char wanted)
{
	if (ascii_lower(wanted) == 's' && span_equal(piece, LONG_S))
		return SPAN("s");
	if (ascii_lower(wanted) == 'k' && span_equal(piece, KELVIN_SIGN))
		return SPAN("k");
	return piece;
}

static bool key_matches(struct span key, struct span wanted)
{
	char room[4];

	while (key.length > 0 && wanted.length > 0) {
		struct span piece = fold_piece(take_key_piece(&key, room), wanted.data[0]);

		if (piece.length == 0 || piece.length > wanted.length ||
		    !span_equal_any_case(piece, http_slice(wanted, 0, piece.length)))
			return false;
		wanted = span_after(wanted, piece.length);
	}
	/* Decoders written in C end a key at its first NUL. */
	return wanted.length == 0 && (key.length == 0 || http_starts_with(key, SPAN("\\u0000")));
}

/* Gives the text between the quotes, still escaped. */
static bool take_string(struct reader *reader, struct span *text)
{
	if (!take(reader, '"'))
		return false;

	struct span rest = reader->rest;
	while (rest.length > 0 && rest.data[0] != '"') {
		if ((uint8_t)rest.data[0] < ' ')
			return false;
		if (rest.data[0] != '\\')
			rest = span_after(rest, 1);
		else if (take_escape(&rest) == UNREADABLE)
			return false;
	}
	*text = http_slice(reader->rest, 0, reader->rest.length - rest.length);
	reader->rest = rest;
	return take(reader, '"');
}

static bool take_digits(struct reader *reader)
{
	size_t count = http_skip(reader->rest, 0, HTTP_DIGIT);

	reader->rest = span_after(reader->rest, count);
	return count > 0;
}

static bool take_number(struct reader *reader)
{
	take(reader, '-');
	if (!take(reader, '0') && !take_digits(reader))
		return false;
	if (take(reader, '.') && !take_digits(reader))
		return false;
	if (!take(reader, 'e') && !take(reader, 'E'))
		return true;
	if (!take(reader, '+'))
		take(reader, '-');
	return take_digits(reader);
}

static bool take_literal(struct reader *reader, struct span literal)
{
	if (!http_starts_with(reader->rest, literal))
		return false;
	reader->rest = span_after(reader->rest, literal.length);
	return true;
}

static bool read_scalar(struct reader *reader)
{
	struct span text = reader->rest;

	if (take_literal(reader, SPAN("null"))) {
		reader->saw_null |= reader->place == WANTED;
		return true;
	}
	if (peek(reader) == '"') {
		if (!take_string(reader, &text))
			return false;
	} else if (take_literal(reader, SPAN("true")) || take_literal(reader, SPAN("false")) ||
		   take_number(reader)) {
		text.length -= reader->rest.length;
	} else {
		return false;
	}
	if (reader->place == WANTED && http_has(text, '\\'))
		http_search_offer_encoded(reader->search, text, decode_string);
	else if (reader->place == WANTED)
		http_search_offer(reader->search, text);
	return true;
}

/* The part of the dotted name that the innermost object on the path should hold. */
static struct span wanted_key(const struct reader *reader)
{
	struct span path = span_after(reader->search->name, reader->path_offset);

	return http_take_until(&path, '.');
}

/* Reads up to the next value of the innermost container: in an object, a key and its colon. */
static bool begin_member(struct reader *reader)
{
	struct span key;

	reader->place = ELSEWHERE;
	if (reader->depth == reader->list_depth &&
	    ++reader->elements_seen == reader->wanted_element)
		reader->place = WANTED;
	if (!(reader->is_object & 1))
		return true;
	skip_space(reader);
	if (!take_string(reader, &key))
		return false;
	if (reader->depth == reader->path_depth) {
		struct span wanted = wanted_key(reader);
		bool is_last = reader->path_offset + wanted.length == reader->search->name.length;

		if (key_matches(key, wanted))
			reader->place = is_last ? WANTED : ON_PATH;
	}
	skip_space(reader);
	return take(reader, ':');
}

static bool open_container(struct reader *reader, bool is_object)
{
	if (reader->depth == reader->depth_limit)
		return false;
	if (reader->place == WANTED) {
		if (is_object || reader->wanted_element == 0 || reader->list_depth > 0)
			return false;
		reader->list_depth = reader->depth + 1;
	}
	reader->is_object = reader->is_object << 1 | is_object;
	reader->depth++;
	if (is_object && reader->place == ON_PATH && reader->path_depth++ > 0)
		reader->path_offset += wanted_key(reader).length + 1;
	return true;
}

static bool close_container(struct reader *reader)
{
	skip_space(reader);
	if (reader->depth == 0 || !take(reader, reader->is_object & 1 ? '}' : ']'))
		return false;
	if (reader->depth == reader->path_depth && --reader->path_depth > 0) {
		const char *name = reader->search->name.data;
		const char *dot = memrchr(name, '.', reader->path_offset - 1);

		reader->path_offset = dot ? (size_t)(dot - name) + 1 : 0;
	}
	if (reader->depth == reader->list_depth)
		reader->list_depth = 0;
	reader->is_object >>= 1;
	reader->depth--;
	return true;
}

/* Descends until one value is whole: a scalar or an empty container. */
static bool read_innermost_value(struct reader *reader)
{
	for (;;) {
		skip_space(reader);

		bool is_object = take(reader, '{');
		if (!is_object && !take(reader, '['))
			return read_scalar(reader);
		if (!open_container(reader, is_object))
			return false;
		if (close_container(reader))
			return true;
		if (!begin_member(reader))
			return false;
	}
}

static bool read_text(struct reader *reader)
{
	do {
		if (!read_innermost_value(reader))
			return false;
		while (close_container(reader))
			;
		if (reader->depth == 0)
			return reader->rest.length == 0;
	} while (take(reader, ',') && begin_member(reader));
	return false;
}

void http_search_json(struct http_search *search, struct span body, unsigned depth_limit)
{
	http_search_json_element(search, body, depth_limit, 0);
}

void http_search_json_element(struct http_search *search, struct span body, unsigned depth_limit,
			      unsigned element)
{
	struct reader reader = {
		.search = search,
		.wanted_element = element,
		.rest = body,
		.depth_limit = MIN(depth_limit, POLICY_MAX_JSON_DEPTH),
		.place = ON_PATH,
	};

	take_literal(&reader, BYTE_ORDER_MARK);
	skip_space(&reader);
	if (reader.rest.length == 0)
		return;
	if (!read_text(&reader) || (reader.saw_null && search->result == HTTP_FOUND))
		http_search_give_up(search);
}

bool http_starts_like_json_object(struct span body)
{
	struct reader reader = {.rest = body};

	take_literal(&reader, BYTE_ORDER_MARK);
	skip_space(&reader);
	return peek(&reader) == '{';
}

bool http_json_may_hold(struct span body, struct span name)
{
	const char *dot = memrchr(name.data, '.', name.length);
	struct span key = dot ? span_after(name, (size_t)(dot - name.data) + 1) : name;

	while (body.length > 0)
		if (key_matches(http_take_until(&body, '"'), key))
			return true;
	return false;
}
