#include "messages.h"

static const char *normal_path(const char *path)
{
	static char room[256];
	struct http_scratch scratch = {room + sizeof(room) - strlen(path), 0, strlen(path)};
	struct span normal;

	return http_normal_path(exact_copy(span_of(path)), &scratch, &normal) ? string_of(normal)
									      : AMBIGUOUS;
}

static void every_spelling_of_a_path_is_one_path(void **state)
{
	(void)state;
	static const char *const spellings[] = {
		"/buy/42",
		"/buy/42/",
		"/buy/%34%32",
		"/%62uy/42",
		"/buy/./42",
		"//buy///42//",
		"/buy/42/.",
		"/x/../buy/42",
		"/../../buy/42",
		"/buy/42/x/..",
		"/x/%2e%2E/buy/%2e/42",
		"/buy%2F42",
		"/buy\\42",
		"/buy%5c42",
		"/x/..%2fbuy/42",
		"/buy;a=b/42;c",
		"/buy/42;a=%2Fb",
		"/;a/buy/42",
		"/x/..;a/buy/.;/42",
		"//buy/./x/../42/;a",
	};

	for (size_t i = 0; i < ARRAY_LENGTH(spellings); i++)
		if (strcmp(normal_path(spellings[i]), "/buy/42") != 0)
			fail_msg("%s gave %s", spellings[i], normal_path(spellings[i]));
}

static void a_spelling_is_seen_at_any_place_in_a_path(void **state)
{
	(void)state;
	static const char *const spellings[] = {"//b", "/./b", "/%62", ";/b", "\\b"};
	char expected[64];

	for (size_t length = 1; length < 30; length++) {
		stpcpy(expected, repeated("/", "a", length, "/b"));
		for (size_t i = 0; i < ARRAY_LENGTH(spellings); i++)
			assert_string_equal(normal_path(repeated("/", "a", length, spellings[i])),
					    expected);
	}
}

static void other_paths_stay_other(void **state)
{
	(void)state;
	static const struct example examples[] = {
		{"/buy/420", "/buy/420"},
		{"/Buy/Ab", "/Buy/Ab"},
		{"/%2534", "/%34"},
		{"/a+b%20c", "/a+b c"},
		{"/a%3Bb", "/a;b"},
		{"/.well-known/...", "/.well-known/..."},
		{"", "/"},
		{"/", "/"},
		{"/a/..", "/"},
		{"*", "*"},
	};

	assert_examples(normal_path, examples);
}

static void a_path_that_backends_resolve_differently_is_unreadable(void **state)
{
	(void)state;
	static const char *const paths[] = {
		"/buy//../42",
		"/buy/a%2Fb/../42",
		"/buy/a\\b/../42",
		"/buy/42%2F..%2Fx",
		"/buy/..x/..;/../42",
		"/buy/;a/../42",
		"/x;%2F..%2Fbuy",
		"/buy%00",
		"/buy%0A",
		"/buy%",
		"/buy%4",
		"/buy%zz",
		"/buy/%u0034",
	};

	for (size_t i = 0; i < ARRAY_LENGTH(paths); i++)
		assert_string_equal(normal_path(paths[i]), AMBIGUOUS);
}

static void only_a_path_that_changes_needs_scratch(void **state)
{
	(void)state;
	struct http_scratch none = {0};
	struct span path = SPAN("/buy/42/"), normal;

	assert_true(http_normal_path(path, &none, &normal));
	assert_ptr_equal(normal.data, path.data);
	assert_false(http_normal_path(SPAN("/%34"), &none, &normal));
}

static void a_host_name_has_no_port_or_final_dot(void **state)
{
	(void)state;
	assert_span(http_host_name(SPAN("Shop.Example:80")), "Shop.Example");
	assert_span(http_host_name(SPAN("shop.example.:")), "shop.example");
	assert_span(http_host_name(SPAN("198.18.0.1")), "198.18.0.1");
	assert_span(http_host_name(SPAN("[2001:db8::1]")), "[2001:db8::1]");
	assert_span(http_host_name(SPAN("[2001:db8::1]:80")), "[2001:db8::1]");
	assert_span(http_host_name(SPAN("")), "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_spelling_of_a_path_is_one_path),
		cmocka_unit_test(a_spelling_is_seen_at_any_place_in_a_path),
		cmocka_unit_test(other_paths_stay_other),
		cmocka_unit_test(a_path_that_backends_resolve_differently_is_unreadable),
		cmocka_unit_test(only_a_path_that_changes_needs_scratch),
		cmocka_unit_test(a_host_name_has_no_port_or_final_dot),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
