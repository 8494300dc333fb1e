#include "admit/parameter.h"

#include "http/syntax.h"

#define UUID_SHAPE SPAN("xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx")

static bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static bool suits(enum parameter_format format, struct span text, size_t at)
{
	char c = ascii_lower(text.data[at]);

	switch (format) {
	case PARAMETER_integer:
	case PARAMETER_digits:
		return is_digit(c);
	case PARAMETER_hex:
		return http_hex_value(c) >= 0;
	case PARAMETER_alphanumeric:
		return is_digit(c) || (c >= 'a' && c <= 'z');
	case PARAMETER_uuid:
		return text.length == UUID_SHAPE.length &&
		       (UUID_SHAPE.data[at] == '-' ? c == '-' : http_hex_value(c) >= 0);
	default:
		return true;
	}
}

static enum parameter_state check_integer(const struct policy_parameter *parameter,
					  struct span digits)
{
	uint64_t number = 0;

	/* Some backends read 010 as eight. */
	if (digits.length > 1 && digits.data[0] == '0')
		return PARAMETER_HAS_WRONG_FORMAT;
	for (size_t i = 0; i < digits.length && number <= UINT32_MAX; i++)
		number = number * 10 + (uint64_t)(digits.data[i] - '0');
	number = MIN(number, UINT32_MAX);
	return number < parameter->least || number > parameter->most ? PARAMETER_IS_OUT_OF_RANGE
								     : PARAMETER_IS_GOOD;
}

static enum parameter_state check_text(const struct policy_parameter *parameter, struct span text)
{
	if (text.length < parameter->least_bytes || text.length > parameter->most_bytes)
		return PARAMETER_HAS_WRONG_LENGTH;
	for (size_t i = 0; parameter->format != PARAMETER_text && i < text.length; i++)
		if (!suits(parameter->format, text, i))
			return PARAMETER_HAS_WRONG_FORMAT;
	return parameter->format == PARAMETER_integer ? check_integer(parameter, text)
						      : PARAMETER_IS_GOOD;
}

enum parameter_state parameter_check(const struct key_reader *reader,
				     const struct policy_parameter *parameter, bool *awaits_body)
{
	size_t scratch_used = reader->scratch->used;
	struct key_text given = key_read_text(reader, parameter->sources);
	enum parameter_state state = given.state == KEY_FOUND ? check_text(parameter, given.text)
				     : given.state == KEY_INVALID ? PARAMETER_IS_AMBIGUOUS
				     : given.awaits_body          ? PARAMETER_IS_GOOD
								  : PARAMETER_IS_ABSENT;

	reader->scratch->used = scratch_used;
	*awaits_body |= given.awaits_body;
	return state;
}
