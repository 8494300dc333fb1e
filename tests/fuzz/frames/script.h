/* Reads the fuzzer's input as a script of choices. Zeros follow its end. */
#pragma once

#include "common/span.h"

void script_begin(struct span input);
bool script_has_ended(void);

/* From 0 to 255. */
unsigned draw(void);
struct span draw_bytes(void);
/* A piece of a request or of a reply. */
struct span draw_phrase(void);
/* From -128 to 127, in one of several units. */
uint32_t draw_distance(void);
