#include <stdlib.h>

#include "controlplane/text.h"
#include "unit/unit.h"

static void assert_printed(struct span bytes, const char *expected)
{
	char text[64];

	assert_string_equal(text_printable(bytes, text, sizeof(text)), expected);
}

static void nothing_printed_can_steer_a_terminal(void **state)
{
	(void)state;
	assert_printed(SPAN("手机 é 🎫"), "手机 é 🎫");
	assert_printed(SPAN("\x1b[2J\n\0\x7f"), "\\x1b[2J\\x0a\\x00\\x7f");
	assert_printed(SPAN("\xc2\x9b"), "\\xc2\\x9b");
	assert_printed(SPAN("\xc0\xaf\xed\xa0\x80\xe4\xb8"), "\\xc0\\xaf\\xed\\xa0\\x80\\xe4\\xb8");
}

static void text_that_does_not_fit_is_cut_between_characters(void **state)
{
	char text[9];

	(void)state;
	assert_string_equal(text_printable(SPAN("手机手机"), text, sizeof(text)), "手机");
}

static void json_keeps_exactly_the_text_that_jansson_calls_valid(void **state)
{
	static const uint8_t edges[] = {0,    'a',  0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf,
					0xc1, 0xc2, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xf5};
	const size_t base = ARRAY_LENGTH(edges);

	(void)state;
	for (size_t n = 0; n < base * base * base * base; n++) {
		char bytes[] = {edges[n % base], edges[n / base % base],
				edges[n / base / base % base], edges[n / base / base / base]};
		json_t *ours = text_json((struct span){bytes, sizeof(bytes)});
		json_t *direct = json_stringn(bytes, sizeof(bytes));
		json_t *checked = json_stringn(json_string_value(ours), json_string_length(ours));

		assert_non_null(checked);
		assert_true(!direct || json_equal(ours, direct));
		json_decref(ours);
		json_decref(direct);
		json_decref(checked);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nothing_printed_can_steer_a_terminal),
		cmocka_unit_test(text_that_does_not_fit_is_cut_between_characters),
		cmocka_unit_test(json_keeps_exactly_the_text_that_jansson_calls_valid),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
