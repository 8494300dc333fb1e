/* Media types, and the parameters that they share with Content-Disposition. */
#pragma once

#include "http/syntax.h"

enum http_format {
	HTTP_FORMAT_OTHER,
	HTTP_FORMAT_URLENCODED,
	HTTP_FORMAT_MULTIPART,
	HTTP_FORMAT_JSON,
	HTTP_FORMAT_DISPUTED, /* a list of types, of which backends pick different ones */
};

enum http_format http_media_format(struct span content_type);

/* No type, or text/plain: what clients send when nobody has named one. */
bool http_media_is_untyped(struct span content_type);

struct http_media {
	struct span boundary;
	struct span charset; /* empty if none is named */
};

/* False if backends could read the parameters in more than one way. */
bool http_read_media(struct span content_type, struct http_media *media);

/*
 * Whether a value found in `text` means what it would in UTF-8. In the charsets that extend ASCII
 * it does when both are plain ASCII.
 */
bool http_charset_is_readable(struct span charset, struct span text, struct span value);

/*
 * Takes a parameter, and the semicolon after it, off the front of `rest`. The value loses its
 * quotes. False if it is malformed, or if parsers would disagree on where it ends.
 */
bool http_take_parameter(struct span *rest, struct span *name, struct span *value);
