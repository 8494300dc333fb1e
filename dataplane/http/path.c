/*
 * Backends disagree on whether "%2F" and a backslash part segments, and on whether "//" and "..;"
 * hold one. The normal reading parts at all of them. Once a ".." removes such a segment, each
 * backend lands somewhere else, and the path cannot be read. The rival readings are those of
 * backends that part at fewer, or that take the start of "//x/buy" for a host.
 */
#include "http/lookup.h"

#include <emmintrin.h>

#include "http/syntax.h"

#define WINDOW_BYTES 8

/* The separators besides a plain slash. */
enum parting {
	PARTS_AT_BACKSLASH = 1,
	PARTS_AT_ENCODED_SLASH = 2,
	PARTS_AT_ENCODED_BACKSLASH = 4,
	PARTS_AT_ALL = 7,
};

struct walk {
	struct span path;
	unsigned partings;
	size_t offset; /* of the separator before the next segment */
	char *out;
	size_t length;
	size_t disputed_length; /* of the output through its last disputed segment */
	bool in_parameters;
};

/* Whether one of the eight bytes after `data` is special, or starts an empty or dotted segment. */
static bool window_needs_work(const char *data)
{
	__m128i previous = _mm_loadl_epi64((const __m128i *)data);
	__m128i bytes = _mm_loadl_epi64((const __m128i *)(data + 1));
	__m128i slashes = _mm_set1_epi8('/');
	__m128i dots_and_slashes = _mm_cmpeq_epi8(bytes | _mm_set1_epi8('.' ^ '/'), slashes);

	return _mm_movemask_epi8((_mm_cmpeq_epi8(previous, slashes) & dots_and_slashes) |
				 _mm_cmpeq_epi8(bytes, _mm_set1_epi8('%')) |
				 _mm_cmpeq_epi8(bytes, _mm_set1_epi8(';')) |
				 _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')));
}

/* The parser has seen to the first byte. */
static bool is_already_normal(struct span path)
{
	if (path.length > WINDOW_BYTES) {
		size_t last = path.length - 1 - WINDOW_BYTES;

		for (size_t i = 0; i < last; i += WINDOW_BYTES)
			if (window_needs_work(path.data + i))
				return false;
		return !window_needs_work(path.data + last);
	}
	for (size_t i = 1; i < path.length; i++) {
		char c = path.data[i];

		if (c == '%' || c == ';' || c == '\\' ||
		    (path.data[i - 1] == '/' && (c == '/' || c == '.')))
			return false;
	}
	return true;
}

/* The bytes that spell a separator at the offset: 0, 1 or 3. */
static size_t separator_length(const struct walk *walk)
{
	char c = walk->path.data[walk->offset];
	int escaped = http_escaped_byte(walk->path, walk->offset);

	if (escaped == '/')
		return walk->partings & PARTS_AT_ENCODED_SLASH ? 3 : 0;
	if (escaped == '\\')
		return walk->partings & PARTS_AT_ENCODED_BACKSLASH ? 3 : 0;
	return c == '/' || (c == '\\' && walk->partings & PARTS_AT_BACKSLASH);
}

/* Decodes a segment after the output so far, and sets `name` to what precedes its parameters. */
static bool decode_segment(struct walk *walk, struct span *name)
{
	char *out = walk->out + walk->length + 1;
	size_t length = 0, name_length = SIZE_MAX;

	while (walk->offset < walk->path.length && separator_length(walk) == 0) {
		int byte = (uint8_t)walk->path.data[walk->offset];

		if (byte == ';') {
			name_length = MIN(name_length, length);
			walk->in_parameters = true;
		} else if (byte == '%') {
			byte = http_escaped_byte(walk->path, walk->offset);
			/* In many routers a pattern's "$" also matches before a newline. */
			if (byte < ' ')
				return false;
			walk->offset += 2;
		}
		out[length++] = (char)(byte == '/' ? HTTP_INNER_SEPARATOR : byte);
		walk->offset++;
	}
	*name = (struct span){out, MIN(name_length, length)};
	return true;
}

static bool remove_last_segment(struct walk *walk)
{
	if (walk->length == 0)
		return true;
	if (walk->length <= walk->disputed_length)
		return false;
	walk->length = (size_t)((char *)memrchr(walk->out, '/', walk->length) - walk->out);
	return true;
}

/* RFC 3986, section 5.2.4. Parameters run to the next plain slash. */
static bool take_segment(struct walk *walk)
{
	bool is_plain = walk->path.data[walk->offset] == '/';
	bool is_parameter = walk->in_parameters && !is_plain;
	bool is_disputed = !is_plain;
	struct span name;

	walk->in_parameters = is_parameter;
	walk->offset += separator_length(walk);
	if (!decode_segment(walk, &name))
		return false;
	if (span_equal(name, SPAN(".."))) {
		if (!is_plain || !remove_last_segment(walk))
			return false;
		is_disputed = walk->in_parameters;
	} else if (span_equal(name, SPAN("."))) {
		is_disputed |= walk->in_parameters;
	} else if (name.length == 0) {
		is_disputed = true;
	} else if (!is_parameter) {
		walk->out[walk->length] = '/';
		walk->length += 1 + name.length;
	}
	if (is_disputed)
		walk->disputed_length = walk->length;
	return true;
}

/* The path starts with a separator, or is empty. */
static bool walk_path(struct span path, unsigned partings, struct http_scratch *scratch,
		      struct span *normal)
{
	if (scratch->capacity - scratch->used < path.length)
		return false;

	struct walk walk = {
		.path = path, .partings = partings, .out = scratch->bytes + scratch->used};
	while (walk.offset < path.length)
		if (!take_segment(&walk))
			return false;
	scratch->used += walk.length;
	*normal = walk.length > 0 ? (struct span){walk.out, walk.length} : SPAN("/");
	return true;
}

bool http_plain_path(struct span path, struct span *normal)
{
	if (UNLIKELY(!is_already_normal(path)))
		return false;
	if (path.length > 0 && path.data[path.length - 1] == '/')
		path.length--;
	*normal = path.length > 0 ? path : SPAN("/");
	return true;
}

bool http_normal_path(struct span path, struct http_scratch *scratch, struct span *normal)
{
	return http_plain_path(path, normal) ||
	       (path.data[0] == '/' && walk_path(path, PARTS_AT_ALL, scratch, normal));
}

static size_t no_host(struct span path)
{
	(void)path;
	return 0;
}

/* RFC 3986, section 4.2, as in PHP's parse_url and Python's urlsplit. */
static size_t reference_host_length(struct span path)
{
	if (!http_starts_with(path, SPAN("//")))
		return 0;

	struct span rest = span_after(path, 2);
	return 2 + http_take_until(&rest, '/').length;
}

static bool is_any_slash(char c)
{
	return c == '/' || c == '\\';
}

/* The WHATWG URL Standard, as in Node's URL. */
static size_t whatwg_host_length(struct span path)
{
	size_t end = 0;

	while (end < path.length && is_any_slash(path.data[end]))
		end++;
	if (end < 2)
		return 0;
	while (end < path.length && !is_any_slash(path.data[end]))
		end++;
	return end;
}

static const struct rival {
	size_t (*host_length)(struct span path);
	unsigned partings;
} rivals[HTTP_RIVAL_READINGS] = {
	{no_host, 0},
	{no_host, PARTS_AT_BACKSLASH},
	{no_host, PARTS_AT_ENCODED_SLASH},
	{reference_host_length, PARTS_AT_ALL},
	{reference_host_length, 0},
	{reference_host_length, PARTS_AT_ENCODED_SLASH},
	{whatwg_host_length, PARTS_AT_ALL},
	{whatwg_host_length, PARTS_AT_BACKSLASH},
};

static bool has_disputed_separator(struct span path)
{
	for (size_t i = 0; i < path.length; i++) {
		int escaped = http_escaped_byte(path, i);

		if (path.data[i] == '\\' || escaped == '/' || escaped == '\\')
			return true;
	}
	return false;
}

enum http_lookup http_rival_path(struct span path, unsigned reading, struct http_scratch *scratch,
				 struct span *rival_path)
{
	const struct rival *rival = &rivals[reading];
	size_t host_length = rival->host_length(path);

	if (host_length == 0 && rival->host_length != no_host)
		return HTTP_ABSENT;
	path = span_after(path, host_length);
	if (rival->partings != PARTS_AT_ALL && !has_disputed_separator(path))
		return HTTP_ABSENT;
	return walk_path(path, rival->partings, scratch, rival_path) ? HTTP_FOUND : HTTP_AMBIGUOUS;
}

struct span http_host_name(struct span host)
{
	size_t end = host.length;

	while (end > 0 && http_is(host.data[end - 1], HTTP_DIGIT))
		end--;
	if (end > 0 && host.data[end - 1] == ':')
		host.length = end - 1;
	while (host.length > 0 && host.data[host.length - 1] == '.')
		host.length--;
	return host;
}
