/* The bytes of a saved list, as docs/operations.md describes them. It does no I/O. */
#pragma once

#include "controlplane/lists/change.h"

#define STATE_FORMAT_VERSION 1

/* A file in memory. Zeroed, it is empty. */
struct state_image {
	uint8_t *bytes;
	size_t length;
	size_t capacity;
};

void state_image_begin(struct state_image *image, const struct list *list);
/* `is_unwritten`: Redis does not have it. A removal always is. */
void state_image_add(struct state_image *image, enum list_id list, enum change_kind kind,
		     struct span key, int64_t until_ms, bool is_unwritten);
void state_image_seal(struct state_image *image);
void state_image_free(struct state_image *image);

enum state_reading {
	STATE_SOUND,
	STATE_DAMAGED,
	STATE_NEWER,
};

typedef void state_visitor(void *context, const struct change *change, bool is_unwritten);

/* Only a sound file is visited, in its order, and sets the list's memo. */
enum state_reading state_image_read(const struct state_image *image, struct list *list,
				    state_visitor *visit, void *context);
