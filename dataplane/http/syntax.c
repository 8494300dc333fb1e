#include "http/syntax.h"

#define SYMBOL (HTTP_TOKEN | HTTP_METHOD)
#define UPPER (SYMBOL | HTTP_HOST_NAME)
#define LOWER (HTTP_TOKEN | HTTP_HOST_NAME)

/* clang-format off */
const uint8_t http_classes[256] = {
	['0' ... '9'] = UPPER | HTTP_IPV6 | HTTP_DIGIT,
	['A' ... 'F'] = UPPER | HTTP_IPV6, ['G' ... 'Z'] = UPPER,
	['a' ... 'f'] = LOWER | HTTP_IPV6, ['g' ... 'z'] = LOWER,
	['.'] = UPPER | HTTP_IPV6, ['-'] = UPPER, ['_'] = UPPER, [':'] = HTTP_IPV6,
	['!'] = SYMBOL, ['#'] = SYMBOL, ['$'] = SYMBOL, ['*'] = SYMBOL, ['^'] = SYMBOL,
	['\''] = SYMBOL, ['`'] = SYMBOL, ['|'] = SYMBOL, ['~'] = SYMBOL,
	['%'] = SYMBOL | HTTP_FORM_MARK, ['&'] = SYMBOL | HTTP_FORM_MARK,
	['+'] = SYMBOL | HTTP_FORM_MARK, [';'] = HTTP_FORM_MARK,
};
/* clang-format on */

#define MAX_DECIMAL_DIGITS 18

bool http_parse_decimal(struct span text, uint64_t *number)
{
	*number = 0;
	if (text.length == 0 || text.length > MAX_DECIMAL_DIGITS)
		return false;
	for (size_t i = 0; i < text.length; i++) {
		if (!http_is(text.data[i], HTTP_DIGIT))
			return false;
		*number = *number * 10 + (uint64_t)(text.data[i] - '0');
	}
	return true;
}

char *http_put_decimal(char *out, uint64_t number)
{
	char *end = out + 1;

	for (uint64_t rest = number; rest >= 10; rest /= 10)
		end++;
	for (char *digit = end; digit > out; number /= 10)
		*--digit = (char)('0' + number % 10);
	return end;
}
