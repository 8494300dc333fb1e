#include "messages.h"

#define FORM "application/x-www-form-urlencoded"

static const char *sku_in_query(const char *query)
{
	return look_up(repeated("GET /?", query, 1, " HTTP/1.0\r\n\r\n"), "", SOURCE_QUERY, "sku");
}

static const char *sku_in_form(const char *body)
{
	return look_up_in_body(FORM, body, SOURCE_FORM, "sku");
}

static void queries_and_forms_are_read_as_any_backend_would(void **state)
{
	(void)state;
	static const struct example examples[] = {
		{"a=1&sku=42&b", "42"},
		{"%73k%75=%34%32", "42"},
		{"SKU=42", "42"},
		{"+sku=42", "42"},
		{"sku=42&&sku=4%32", "42"},
		{"a=1;sku=42", "42"},
		{"sku=42&a=b;c", "42"},
		{"sku=a+b%2B%26=", "a b+&="},
		{"sku=100%&a", "100%"},
		{"sku=", ""},
		{"sku", ""},
		{"xsku=1&skus=2&sk=3&a=sku", ABSENT},
		{"a=%26sku=1", ABSENT},
		{"", ABSENT},
		{"sku=1&sku=42", AMBIGUOUS},
		{"sku=1&Sku=42", AMBIGUOUS},
		{"sku=42&sku", AMBIGUOUS},
		{"sku=1&a=;sku=42", AMBIGUOUS},
		{"sku=42;a", AMBIGUOUS},
		{"sku=1&sku[]=42", AMBIGUOUS},
		{"sku=1&[sku]=42", AMBIGUOUS},
		{"sku=1&sku%00a=42", AMBIGUOUS},
	};

	assert_examples(sku_in_query, examples);
	assert_examples(sku_in_form, examples);
	assert_string_equal(look_up_in_body(FORM, "item.id=42", SOURCE_FORM, "item_id"), "42");
	assert_string_equal(look_up_in_body(FORM, "a%5Bsku%5D=42", SOURCE_FORM, "a[sku]"), "42");
}

static const char *uid_in_cookies(const char *cookies)
{
	return look_up(repeated(GET_LINE "Cookie: ", cookies, 1, "\r\n\r\n"), "", SOURCE_COOKIE,
		       "uid");
}

static void the_first_cookie_of_the_name_counts_whatever_its_neighbours(void **state)
{
	(void)state;
	static const struct example examples[] = {
		{"uid=ann; uid=bob", "ann"},
		{"xuid=1; uid2=2; UID=3; a=uid=4; uid; uid=ann", "ann"},
		{"a={\"b\":\"c, d\"}; e=\"open; ;; =f; g h;uid=ann", "ann"},
		{"a=1\r\ncookie: uid=ann\r\nCookie: uid=bob", "ann"},
		{"uid = \"%61nn\" ; a=1", "ann"},
		{"u%69d=ann; uid=ann; %75id=bob", "ann"},
		{"%75id=ann; uid=bob", AMBIGUOUS},
		{"uid=a+b==", "a+b=="},
		{"uid=; uid=bob", ""},
		{"a=1, uid=bob", ABSENT},
		{"uid=ann\r\nConnection: cookie", ABSENT},
	};

	assert_examples(uid_in_cookies, examples);
}

static void the_user_is_found_after_twelve_kilobytes_of_cookies(void **state)
{
	(void)state;
	const char *head =
		repeated(GET_LINE "Cookie: ", "tracker=0123456789; ", 620, "uid=ann\r\n\r\n");

	assert_string_equal(look_up(head, "", SOURCE_COOKIE, "uid"), "ann");
}

static const char *sku_in_fields(const char *fields)
{
	return look_up(repeated(GET_LINE, fields, 1, "\r\n\r\n"), "", SOURCE_HEADER, "X-Sku");
}

static void a_header_is_what_the_backend_will_get(void **state)
{
	(void)state;
	static const struct example examples[] = {
		{"x-sku:  %34 ", "%34"},
		{"X_Sku: 42", "42"},
		{"X-Sku: 42\r\nX-Sku: 42", "42"},
		{"X-Sku: 1\r\nX_SKU: 42", AMBIGUOUS},
		{"X-Sku: 1\r\nX_Sku: 42\r\nConnection: x-sku", "42"},
		{"X-Skus: 42", ABSENT},
	};

	assert_examples(sku_in_fields, examples);
	assert_string_equal(look_up("GET http://shop/ HTTP/1.1\r\nHost: other\r\n\r\n", "",
				    SOURCE_HEADER, "Host"),
			    "shop");
	assert_string_equal(
		look_up(GET_LINE "Keep-Alive: 1\r\n\r\n", "", SOURCE_HEADER, "Keep-Alive"), ABSENT);
}

static const char *sku_in_json_of_type(const char *type)
{
	return look_up_in_body(type, "{\"sku\":42}", SOURCE_JSON, "sku");
}

static void a_body_is_read_when_its_type_says_how(void **state)
{
	(void)state;
	static const struct example examples[] = {
		{"Application/JSON", "42"},
		{"application/vnd.shop+json ; v=2; Charset=\"UTF-8\";", "42"},
		{"application/json;; utf-8", "42"},
		{"text/json;charset=ISO-8859-1", "42"},
		{"application/json\r\nContent-Type: application/json", "42"},
		{"application/json\r\nContent-Encoding: identity", "42"},
		{"text/plain", ABSENT},
		{"application/jsonp", ABSENT},
		{FORM, ABSENT},
		{"application/json; charset=utf-16", AMBIGUOUS},
		{"application/json; charset=utf-7; charset=utf-8", AMBIGUOUS},
		{"application/json; charset = ibm037", AMBIGUOUS},
		{"application/json; charset*=utf-8''ibm037", AMBIGUOUS},
		{"application/json\r\nContent-Encoding: gzip", AMBIGUOUS},
		{"application/json\r\nContent-Type: text/plain", AMBIGUOUS},
		{"text/plain; a=b, application/json", AMBIGUOUS},
	};

	assert_examples(sku_in_json_of_type, examples);
	assert_string_equal(
		look_up_in_body(FORM "; charset=GBK", "a=%C9%CC&sku=42", SOURCE_FORM, "sku"), "42");
	assert_string_equal(look_up_in_body(FORM "; charset=GBK", "sku=%C9%CC", SOURCE_FORM, "sku"),
			    AMBIGUOUS);
}

static void a_body_is_wanted_only_by_the_source_that_reads_it(void **state)
{
	(void)state;
	const struct http_request *request =
		parsed_request(POST_LINE "Content-Type: " FORM "\r\nContent-Length: 1\r\n\r\n");

	assert_true(http_body_has_source(request, SOURCE_FORM));
	assert_false(http_body_has_source(request, SOURCE_JSON));
	assert_false(http_body_has_source(request, SOURCE_QUERY));
	assert_false(http_body_has_source(
		parsed_request(POST_LINE "Content-Type: " FORM "\r\n\r\n"), SOURCE_FORM));
	assert_false(http_body_has_source(parsed_request(POST_LINE "Content-Length: 1\r\n\r\n"),
					  SOURCE_FORM));
}

static void scratch_is_spent_only_on_one_decoded_value(void **state)
{
	(void)state;
	struct http_lookup_input input = {
		.request = parsed_request("GET /?a=1&b=%32&b=%32&b=%32&c=%33%33 HTTP/1.0\r\n\r\n")};
	char room[4];
	struct http_scratch scratch = {room, 0, sizeof(room)};
	struct span value;

	assert_int_equal(http_lookup(&input, SOURCE_QUERY, SPAN("a"), &scratch, &value),
			 HTTP_FOUND);
	assert_ptr_equal(value.data, input.request->query.data + 2);
	assert_int_equal(http_lookup(&input, SOURCE_QUERY, SPAN("b"), &scratch, &value),
			 HTTP_FOUND);
	assert_int_equal(scratch.used, 1);
	assert_int_equal(http_lookup(&input, SOURCE_QUERY, SPAN("c"), &scratch, &value),
			 HTTP_AMBIGUOUS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(queries_and_forms_are_read_as_any_backend_would),
		cmocka_unit_test(the_first_cookie_of_the_name_counts_whatever_its_neighbours),
		cmocka_unit_test(the_user_is_found_after_twelve_kilobytes_of_cookies),
		cmocka_unit_test(a_header_is_what_the_backend_will_get),
		cmocka_unit_test(a_body_is_read_when_its_type_says_how),
		cmocka_unit_test(a_body_is_wanted_only_by_the_source_that_reads_it),
		cmocka_unit_test(scratch_is_spent_only_on_one_decoded_value),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
