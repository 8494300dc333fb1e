/* One line of a list file, in the forms in which lists are published. */
#pragma once

#include "common/address.h"

enum list_line_kind {
	LIST_LINE_ENTRY,
	LIST_LINE_BLANK, /* or a comment, or metadata */
	LIST_LINE_MARKUP,
	LIST_LINE_BAD,
};

struct list_line {
	enum list_line_kind kind;
	struct span text;     /* without its comment and outer spaces */
	struct prefix prefix; /* of an entry, without host bits */
};

/* Takes a line that ends in LF, CRLF or CR from `rest`. */
struct list_line list_line_take(struct span *rest);
