/* Keeps bytes from Redis or from users as text, in JSON and on a terminal. */
#pragma once

#include <jansson.h>

#include "common/log.h"
#include "common/span.h"

/* Valid UTF-8 is kept exactly. Any other byte becomes the four characters \xNN. */
json_t *text_json(struct span bytes);
PRINTF_LIKE(1) json_t *text_json_format(const char *format, ...);

/* Also escapes whatever would steer a terminal. Cuts the text to fit, and returns `out`. */
char *text_printable(struct span bytes, char *out, size_t capacity);

#define TEXT_UNTIL_BYTES 40
/* " until 2027-01-01T02:00:00Z", rounded up to a second. Returns `out`. */
const char *text_until(int64_t unix_ms, char out[TEXT_UNTIL_BYTES]);
