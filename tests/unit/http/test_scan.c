#include "http/scan.h"
#include "messages.h"

#include <ctype.h>

static enum http_parse scan_with_both(struct span input)
{
	struct http_head baseline = {.bytes = input}, chosen;
	enum http_parse result = http_scan_fields_baseline(input, 0, &baseline);

	assert_int_equal(http_scan_fields(input, 0, &chosen), result);
	assert_int_equal(chosen.bytes.length, baseline.bytes.length);
	assert_int_equal(chosen.field_count, baseline.field_count);
	assert_memory_equal(chosen.fields, baseline.fields,
			    baseline.field_count * sizeof(baseline.fields[0]));
	return result;
}

static void the_twins_agree_on_every_byte_in_every_place(void **state)
{
	(void)state;
	char section[] = "Accept: */*\r\nA: b\r\nA-Name-That-Just-Fills-A-Vector-: a value that is "
			 "long enough to fill a block with no line end in it, and then some more "
			 "of the same\r\n"
			 "A-Name-That-Is-One-Byte-Shorter: b c\r\nY: y\r\nZ: z\r\n\r\n";

	assert_int_equal(scan_with_both(span_of(section)), HTTP_COMPLETE);
	for (size_t place = 0; place < sizeof(section) - 1; place++) {
		char original = section[place];

		for (int byte = 0; byte < 256; byte++) {
			section[place] = (char)byte;
			scan_with_both(exact_copy((struct span){section, sizeof(section) - 1}));
		}
		section[place] = original;
	}
}

static void the_twins_agree_wherever_lines_and_input_end(void **state)
{
	(void)state;
	for (size_t length = 0; length < 140; length++) {
		struct span section = span_of(repeated("A: ", "a", length, "\r\nName: b\r\n\r\n"));

		for (size_t cut = 0; cut <= section.length; cut++)
			assert_int_equal(
				scan_with_both(exact_copy((struct span){section.data, cut})),
				cut < section.length ? HTTP_INCOMPLETE : HTTP_COMPLETE);
	}
}

static void the_twins_agree_on_the_number_of_fields(void **state)
{
	(void)state;
	for (size_t count = 0; count < HTTP_MAX_FIELDS + 20; count++)
		assert_int_equal(scan_with_both(exact_copy(
					 span_of(repeated("", "a: b\r\n", count, "\r\n")))),
				 count <= HTTP_MAX_FIELDS ? HTTP_COMPLETE : HTTP_HEAD_TOO_LARGE);
}

static void a_name_holds_the_tokens_of_the_rfc_and_nothing_else(void **state)
{
	(void)state;
	char section[] =
		"A_B: a value that makes the section long enough for the vector scan\r\n\r\n";

	for (int byte = 0; byte < 256; byte++) {
		bool is_token = isalnum(byte) || (byte && strchr("!#$%&'*+-.^_`|~", byte));

		section[1] = (char)byte;
		assert_int_equal(scan_with_both((struct span){section, sizeof(section) - 1}),
				 is_token || byte == ':' ? HTTP_COMPLETE : HTTP_MALFORMED);
	}
}

static void skipping_stops_at_the_same_bytes_in_a_vector_and_after_it(void **state)
{
	(void)state;
	char text[40];

	for (size_t place = 0; place < sizeof(text); place++) {
		for (int byte = 0; byte < 256; byte++) {
			bool is_control = byte < ' ' || byte == 0x7f;
			bool ends_path = is_control || strchr(" #?", byte);
			bool is_in_name = isalnum(byte) || (byte && strchr("-._", byte));
			struct span input = {memset(text, 'a', sizeof(text)), sizeof(text)};

			text[place] = (char)byte;
			assert_int_equal(http_skip_host_name(input),
					 is_in_name ? sizeof(text) : place);
			assert_int_equal(http_skip_text(input, 0),
					 is_control && byte != '\t' ? place : sizeof(text));
			assert_int_equal(http_skip_target(input, 0, '?'),
					 ends_path ? place : sizeof(text));
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_twins_agree_on_every_byte_in_every_place),
		cmocka_unit_test(the_twins_agree_wherever_lines_and_input_end),
		cmocka_unit_test(the_twins_agree_on_the_number_of_fields),
		cmocka_unit_test(a_name_holds_the_tokens_of_the_rfc_and_nothing_else),
		cmocka_unit_test(skipping_stops_at_the_same_bytes_in_a_vector_and_after_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
