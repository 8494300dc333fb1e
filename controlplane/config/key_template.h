/* The names of a family of Redis keys, such as "stock:{item}:{slot:%Y%m%d}". It does no I/O. */
#pragma once

#include "common/message.h"

#define KEY_TEMPLATE_MAX_PARTS 255
/* Of any text made from a template, with a NUL. */
#define KEY_NAME_BYTES (2 * KEY_TEMPLATE_MAX_PARTS + MESSAGE_MAX_TEXT_BYTES + 1)

enum key_part_kind {
	KEY_PART_BYTE,
	KEY_PART_ITEM,
	KEY_PART_FIELD, /* two digits of the slot */
};

/* Only the item varies in length, so a name can be read in one way alone. Zeroed, there is none. */
struct key_template {
	uint8_t count;
	struct key_part {
		uint8_t kind;
		uint8_t value; /* the byte, or an enum slot_field */
	} parts[KEY_TEMPLATE_MAX_PARTS];
};

/* NULL, or what is wrong with the text. Braces around anything else stand for themselves. */
const char *key_template_parse(struct key_template *template, const char *text);
/* The prefix and the stem as they are, then the item. They must fit. */
void key_template_compose(struct key_template *template, const char *prefix, const char *stem);

/* The fields of common/stock.h that a name spells out. */
uint64_t key_template_slot_mask(const struct key_template *template);
/* False for a name of another family. `item` borrows the name. */
bool key_template_match(const struct key_template *template, struct span name, struct span *item,
			uint64_t *slot);
struct span key_template_name(const struct key_template *template, struct span item, uint64_t slot,
			      char out[KEY_NAME_BYTES]);
/* What every name starts with, and a pattern for SCAN that every name matches. */
char *key_template_prefix(const struct key_template *template, char out[KEY_NAME_BYTES]);
char *key_template_pattern(const struct key_template *template, char out[KEY_NAME_BYTES]);
