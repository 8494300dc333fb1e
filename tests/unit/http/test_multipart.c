#include "messages.h"

#define PART(parameters, content) \
	"--b\r\nContent-Disposition: form-data; " parameters "\r\n\r\n" content "\r\n"
#define SKU(content) PART("name=\"sku\"", content)
#define END "--b--\r\n"

static const char *sku(const char *body)
{
	return look_up_in_body("multipart/form-data; boundary=b", body, SOURCE_FORM, "sku");
}

static void fields_are_found_as_browsers_and_libraries_post_them(void **state)
{
	(void)state;
	static const struct example examples[] = {
		{PART("name=\"a\"; filename=\"C:\\a;b.png\"\r\nContent-Type: image/png",
		      "\xff\r\n--") SKU("42") END,
		 "42"},
		{"A preamble\r\n" PART("name=sku", "42") "--b--", "42"},
		{PART("name=\"sku\"\r\nContent-Type: text/plain; charset=ISO-8859-1\r\n"
		      "Content-Transfer-Encoding: 8bit",
		      "42") END,
		 "42"},
		{PART("name=sku\r\nContent-Length: 2", "42") END, "42"},
		{SKU("42") SKU("42") END, "42"},
		{SKU("a+%34\r\n") END, "a+%34\r\n"},
		{SKU("") END, ""},
		{"--b\r\nContent-Disposition: form-data; name=sku\r\n\r\n" END, ""},
		{PART("name=\"a\"; filename=\"sku\"", "42") END, ABSENT},
		{END, ABSENT},
	};

	assert_examples(sku, examples);
}

static void what_parsers_disagree_on_is_ambiguous(void **state)
{
	(void)state;
	static const char *const bodies[] = {
		SKU("1") SKU("42") END,
		SKU("1") PART("name=\"%73ku\"", "42") END,
		SKU("1") PART("name=\"s\\ku\"", "42") END,
		SKU("1") PART("name='sku'", "42") END,
		SKU("1") PART("name=a; name=sku", "42") END,
		SKU("1") PART("name=a; name*=utf-8''sku", "42") END,
		SKU("1") PART("name=a; filename=\"; name=sku;\"", "42") END,
		SKU("1") PART("name=a\r\nContent-Disposition: form-data; name=sku", "42") END,
		SKU("1") PART("name=a", "\n" SKU("42")) END,
		SKU("1") END SKU("42") END,
		SKU("1") "--b \r\n" END,
		SKU("42"),
		PART("name=sku; filename=a", "42") END,
		PART("name=sku\r\nContent-Transfer-Encoding: base64", "NDI=") END,
		PART("name=sku\r\nContent-Type: text/plain; charset=utf-16", "42") END,
		PART("name=_charset_", "utf-7") SKU("+ADQ-2") END,
	};

	for (size_t i = 0; i < ARRAY_LENGTH(bodies); i++)
		if (strcmp(sku(bodies[i]), AMBIGUOUS) != 0)
			fail_msg("read: %s", bodies[i]);
}

static const char *sku_with_type(const char *type)
{
	return look_up_in_body(type, SKU("42") END, SOURCE_FORM, "sku");
}

static void there_is_exactly_one_boundary(void **state)
{
	(void)state;
	static const struct example examples[] = {
		{"Multipart/Form-Data;charset=utf-8;BOUNDARY=\"b\"", "42"},
		{"multipart/form-data", AMBIGUOUS},
		{"multipart/form-data; boundary=a; boundary=b", AMBIGUOUS},
		{"multipart/form-data; xboundary=a; boundary=b", AMBIGUOUS},
		{"multipart/form-data; boundary=b,a", AMBIGUOUS},
	};

	assert_examples(sku_with_type, examples);
	assert_string_equal(sku_with_type(repeated("multipart/form-data; boundary=", "b", 71, "")),
			    AMBIGUOUS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fields_are_found_as_browsers_and_libraries_post_them),
		cmocka_unit_test(what_parsers_disagree_on_is_ambiguous),
		cmocka_unit_test(there_is_exactly_one_boundary),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
