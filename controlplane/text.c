#include "controlplane/text.h"

#include <stdarg.h>
#include <time.h>

#define MAX_TEXT_BYTES 4096
#define ESCAPE_BYTES 4

/* The length of the first character by RFC 3629, or 0 if it is not valid. */
static size_t decode(struct span bytes, uint32_t *character)
{
	static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
	uint8_t first = (uint8_t)bytes.data[0];
	size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;

	*character = first;
	if (first < 0x80)
		return 1;
	if (first < 0xc0 || first > 0xf4 || length > bytes.length)
		return 0;
	*character &= 0x7fu >> length;
	for (size_t i = 1; i < length; i++) {
		if ((bytes.data[i] & 0xc0) != 0x80)
			return 0;
		*character = *character << 6 | (bytes.data[i] & 0x3f);
	}

	bool surrogate = *character >= 0xd800 && *character <= 0xdfff;
	return *character < least[length] || *character > 0x10ffff || surrogate ? 0 : length;
}

/* C0 and C1 controls, line separators, and the overrides that reorder a line. */
static bool steers_terminal(uint32_t character)
{
	return character < ' ' || (character >= 0x7f && character <= 0x9f) ||
	       (character >= 0x2028 && character <= 0x202e) ||
	       (character >= 0x2066 && character <= 0x2069);
}

static size_t escape(struct span bytes, bool for_terminal, char *out, size_t capacity)
{
	size_t used = 0;

	while (bytes.length && used + ESCAPE_BYTES < capacity) {
		uint32_t character;
		size_t length = decode(bytes, &character);

		if (length && !(for_terminal && steers_terminal(character))) {
			memcpy(out + used, bytes.data, length);
			used += length;
		} else {
			used += (size_t)sprintf(out + used, "\\x%02x", (uint8_t)bytes.data[0]);
			length = 1;
		}
		bytes = span_after(bytes, length);
	}
	out[used] = '\0';
	return used;
}

json_t *text_json(struct span bytes)
{
	char text[MAX_TEXT_BYTES];

	return json_stringn_nocheck(text, escape(bytes, false, text, sizeof(text)));
}

json_t *text_json_format(const char *format, ...)
{
	char text[MAX_TEXT_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	return text_json(span_of(text));
}

char *text_printable(struct span bytes, char *out, size_t capacity)
{
	escape(bytes, true, out, capacity);
	return out;
}

const char *text_until(int64_t unix_ms, char out[TEXT_UNTIL_BYTES])
{
	time_t seconds = (unix_ms + 999) / 1000;

	strftime(out, TEXT_UNTIL_BYTES, " until %FT%TZ", gmtime_r(&seconds, &(struct tm){0}));
	return out;
}
