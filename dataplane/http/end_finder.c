#include "http/scan.h"

enum state {
	BEFORE_FIRST_LINE,
	AFTER_LEADING_CR,
	IN_LINE,
	AFTER_CR,
	AT_LINE_START,
	AFTER_LAST_CR,
	DECIDED,
};

static enum state step_in_line(char c, enum state after_cr)
{
	if (c == '\r')
		return after_cr;
	return http_is_text(c) ? IN_LINE : DECIDED;
}

static enum state step(struct http_end_finder *finder, char c)
{
	switch (finder->state) {
	case BEFORE_FIRST_LINE:
		if (c == '\r' && finder->leading_lines++ == HTTP_MAX_LEADING_LINES)
			return DECIDED;
		return step_in_line(c, AFTER_LEADING_CR);
	case AFTER_LEADING_CR:
		return c == '\n' ? BEFORE_FIRST_LINE : DECIDED;
	case IN_LINE:
		return step_in_line(c, AFTER_CR);
	case AFTER_CR:
		return c == '\n' ? AT_LINE_START : DECIDED;
	case AT_LINE_START:
		return step_in_line(c, AFTER_LAST_CR);
	default:
		return DECIDED;
	}
}

bool http_find_head_end(struct http_end_finder *finder, struct span piece)
{
	for (size_t offset = 0; offset < piece.length && finder->state != DECIDED;) {
		finder->state = step(finder, piece.data[offset++]);
		if (finder->state == IN_LINE)
			offset = http_skip_text(piece, offset);
	}
	return finder->state == DECIDED;
}

bool http_find_trailers_end(struct http_end_finder *finder, struct span piece)
{
	if (finder->state == BEFORE_FIRST_LINE)
		finder->state = AT_LINE_START;
	return http_find_head_end(finder, piece);
}
