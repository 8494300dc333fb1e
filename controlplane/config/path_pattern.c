/* A route's path: exact, with one {item}, or a prefix that ends in a star. */
#include "controlplane/config/sections.h"

#define MAX_PATTERN_BYTES 1024

static const char *pattern_problem(const char *path)
{
	const char *capture = strstr(path, ITEM_CAPTURE), *star = strchr(path, '*');
	const char *after = capture ? capture + strlen(ITEM_CAPTURE) : NULL;

	if (*path != '/')
		return "must start with a slash; write it like /buy, and names under hosts";
	if (strlen(path) > MAX_PATTERN_BYTES)
		return "is over 1024 bytes; shorten it to a prefix that ends in /*";
	if (strpbrk(path, "?#"))
		return "holds a query; give the path alone, and item: query:NAME for a parameter";
	if (strchr(path, '%'))
		return "would be compared with decoded paths; write the characters themselves";
	if (strpbrk(path, ";\\") || strstr(path, "//") || strstr(path, "/./") ||
	    strstr(path, "/../") || !strcmp(strrchr(path, '/'), "/.") ||
	    !strcmp(strrchr(path, '/'), "/.."))
		return "can match no normalised path; remove dot segments, doubled slashes, "
		       "backslashes and ;parameters";
	if (star && (star[1] || star[-1] != '/'))
		return "has a misplaced star; only a whole last segment can be one, as in "
		       "/static/*";
	if (strpbrk(path, "{}") != capture || (capture && strpbrk(after, "{}")))
		return "has braces that are not one {item}; write it like \"/item/{item}/buy\"";
	if (strstr(path, "/:") || strstr(path, "/<") || strstr(path, "/["))
		return "has a placeholder that would be compared as plain text; write it like "
		       "\"/item/{item}/buy\"";
	if (capture && (capture[-1] != '/' || (*after && *after != '/')))
		return "has {item} inside a segment; give it a whole one, as in "
		       "\"/item/{item}/buy\"";
	return NULL;
}

void read_path_pattern(const struct value *value, void *text)
{
	struct span path = span_of(value_text(value));
	const char *problem = pattern_problem(path.data);

	if (problem)
		value_fail(value, "\"%.80s\" %s", path.data, problem);
	/* Requests lose their trailing slash before they are compared. */
	if (path.length > 1 && path.data[path.length - 1] == '/')
		path.length--;
	*(struct policy_text *)text = policy_add_text(value, path);
}

/* Empty once the pattern is used up. */
static struct span take_segment(struct span *pattern)
{
	struct span rest = span_after(*pattern, MIN(pattern->length, 1));
	const char *slash = memchr(rest.data, '/', rest.length);
	struct span segment = {rest.data, slash ? (size_t)(slash - rest.data) : rest.length};

	*pattern = span_after(rest, segment.length);
	return segment;
}

bool path_pattern_covers(struct span wide, struct span narrow)
{
	for (;;) {
		struct span ours = take_segment(&wide), theirs = take_segment(&narrow);

		if (span_equal(ours, SPAN("*")))
			return true;
		if (!ours.length || !theirs.length)
			return ours.length == theirs.length;
		if (span_equal(theirs, SPAN("*")) ||
		    !(span_equal(ours, SPAN(ITEM_CAPTURE)) || span_equal_any_case(ours, theirs)))
			return false;
	}
}
