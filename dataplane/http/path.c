/*
 * Backends disagree on whether "%2F" and a backslash part segments, and on whether "//" and "..;"
 * hold one. We take the reading that matches the most routes. That is safe until a ".." removes
 * such a segment: then each backend lands somewhere else, and the path cannot be read.
 */
#include "http/lookup.h"

#include <emmintrin.h>

#include "http/syntax.h"

#define WINDOW_BYTES 8

struct walk {
	struct span path;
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

	return escaped == '/' || escaped == '\\' ? 3 : c == '/' || c == '\\';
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
		out[length++] = (char)byte;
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

bool http_normal_path(struct span path, struct http_scratch *scratch, struct span *normal)
{
	if (LIKELY(is_already_normal(path))) {
		if (path.length > 0 && path.data[path.length - 1] == '/')
			path.length--;
		*normal = path.length > 0 ? path : SPAN("/");
		return true;
	}
	if (path.data[0] != '/' || scratch->capacity - scratch->used < path.length)
		return false;

	struct walk walk = {.path = path, .out = scratch->bytes + scratch->used};
	while (walk.offset < path.length)
		if (!take_segment(&walk))
			return false;
	scratch->used += walk.length;
	*normal = walk.length > 0 ? (struct span){walk.out, walk.length} : SPAN("/");
	return true;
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
