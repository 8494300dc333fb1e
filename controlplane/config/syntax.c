#include "controlplane/config/syntax.h"

#include <ctype.h>
#include <stdlib.h>

#define MS_PER_DAY 86400000.0

struct span span_trimmed(struct span text)
{
	while (text.length && isspace((unsigned char)text.data[0]))
		text = span_after(text, 1);
	while (text.length && isspace((unsigned char)text.data[text.length - 1]))
		text.length--;
	return text;
}

bool number_parse(struct span text, uint64_t *number)
{
	*number = 0;
	for (size_t i = 0; i < text.length; i++) {
		if (!isdigit((unsigned char)text.data[i]))
			return false;
		*number = *number * 10 + (uint64_t)(text.data[i] - '0');
	}
	return text.length > 0 && text.length <= 18;
}

bool duration_parse(const char *text, uint64_t *duration_ms)
{
	static const struct {
		struct span name;
		double ms;
	} units[] = {
		{{"ms", 2}, 1},      {{"s", 1}, 1000},    {{"m", 1}, 60000},
		{{"min", 3}, 60000}, {{"h", 1}, 3600000}, {{"d", 1}, MS_PER_DAY},
	};
	char *end;
	double amount = strtod(text, &end);

	if (end != text + strspn(text, "0123456789."))
		return false;
	for (size_t i = 0; i < ARRAY_LENGTH(units); i++) {
		double ms = amount * units[i].ms;

		if (span_equal(span_trimmed(span_of(end)), units[i].name) && ms >= 1 &&
		    ms <= 36500 * MS_PER_DAY) {
			*duration_ms = (uint64_t)(ms * 2 + 1) / 2;
			return true;
		}
	}
	return false;
}

bool list_entry_parse(struct span text, struct prefix *prefix)
{
	if (!prefix_parse(span_trimmed(text), prefix))
		return false;
	prefix->address = address_masked(&prefix->address, prefix->length);
	return true;
}
