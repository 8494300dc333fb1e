#include "admit/pattern.h"

#include "admit/fingerprint.h"

#define ITEM_SEGMENT SPAN("/{item}")

/* With the root as nothing, every path is a run of "/segment". */
static struct span segments_of(struct span normal_path)
{
	return normal_path.length == 1 && normal_path.data[0] == '/' ? SPAN("") : normal_path;
}

void pattern_compile(struct pattern *pattern, struct span configured, struct http_scratch *storage)
{
	struct span path = configured;

	*pattern = (struct pattern){0};
	if (path.length >= 2 && span_equal(span_after(path, path.length - 2), SPAN("/*"))) {
		pattern->is_prefix = true;
		path.length--;
	}

	struct span normal;
	path = segments_of(http_normal_path(path, storage, &normal) ? normal : path);
	pattern->before = path;

	const char *item = memmem(path.data, path.length, ITEM_SEGMENT.data, ITEM_SEGMENT.length);
	if (item) {
		pattern->has_item = true;
		pattern->before.length = (size_t)(item - path.data);
		pattern->after = span_after(path, pattern->before.length + ITEM_SEGMENT.length);
	}
}

/* Requests nearly always spell a path as its route does, so try whole words first. */
static inline bool starts_alike(const char *path, struct span expected)
{
	size_t done = 0;

	while (expected.length - done > 8 && memcmp(path + done, expected.data + done, 8) == 0)
		done += 8;
	expected = span_after(expected, done);
	return (expected.length <= 8 && fingerprint_pack(path + done, expected.length) ==
						fingerprint_pack(expected.data, expected.length)) ||
	       span_equal_any_case((struct span){path + done, expected.length}, expected);
}

/* Moves `path` past whole segments that equal `expected`. */
static inline bool skip_segments(struct span *path, struct span expected)
{
	if (path->length < expected.length ||
	    (path->length > expected.length && path->data[expected.length] != '/') ||
	    !starts_alike(path->data, expected))
		return false;
	*path = span_after(*path, expected.length);
	return true;
}

bool pattern_match(const struct pattern *pattern, struct span path, struct span *item)
{
	path = segments_of(path);
	if (!skip_segments(&path, pattern->before))
		return false;
	if (pattern->has_item) {
		size_t end = 1;

		if (path.length == 0)
			return false;
		while (end < path.length && path.data[end] != '/')
			end++;
		*item = (struct span){path.data + 1, end - 1};
		path = span_after(path, end);
		if (!skip_segments(&path, pattern->after))
			return false;
	}
	return path.length == 0 || pattern->is_prefix;
}
