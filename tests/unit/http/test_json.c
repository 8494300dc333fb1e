#include "messages.h"

/* The examples are written with single quotes. */
static const char *look_up_json(const char *text, const char *name)
{
	char body[512];

	for (char *c = memcpy(body, text, strlen(text) + 1); (c = strchr(c, '\''));)
		*c = '"';
	return look_up_in_body("application/json", body, SOURCE_JSON, name);
}

static const char *sku(const char *text)
{
	return look_up_json(text, "sku");
}

static const char *nested_sku(const char *text)
{
	return look_up_json(text, "order.item.sku");
}

static void scalars_are_their_text(void **state)
{
	(void)state;
	static const struct example examples[] = {
		{"{'sku':42}", "42"},
		{"{'sku':-4.20E+1}", "-4.20E+1"},
		{"{'sku':true}", "true"},
		{"{'sku':''}", ""},
		{"\xef\xbb\xbf\r\n{ 'sku'\t: '42' }\n", "42"},
		{"{'sku':'\\u0034\\/\\n\\'\\\\'}", "4/\n\"\\"},
		{"{'sku':'\\u00e9\\u5546\\ud83d\\ude00'}", "\xc3\xa9\xe5\x95\x86\xf0\x9f\x98\x80"},
		{"{'sku':null}", ABSENT},
		{"{'sku':[42]}", AMBIGUOUS},
		{"{'sku':{}}", AMBIGUOUS},
		{"{'sku':'\\ud83d'}", AMBIGUOUS},
		{"{'note':'\\ud83d','sku':42}", "42"},
	};

	assert_examples(sku, examples);
}

static void no_spelling_of_a_key_hides_a_second_value(void **state)
{
	(void)state;
	static const struct example examples[] = {
		{"{'\\u0073k\\u0075':42}", "42"},
		{"{'sku':42,'sku':'4\\u0032'}", "42"},
		{"{'sku':1,'sku':42}", AMBIGUOUS},
		{"{'sku':1,'\\u0073ku':42}", AMBIGUOUS},
		{"{'sku':1,'SKU':42}", AMBIGUOUS},
		{"{'sku':1,'\xc5\xbf\\u212au':42}", AMBIGUOUS},
		{"{'sku':1,'sku\\u0000a':42}", AMBIGUOUS},
		{"{'sku':1,'sku':null}", AMBIGUOUS},
	};

	assert_examples(sku, examples);
}

static void a_key_counts_only_in_its_own_place(void **state)
{
	(void)state;
	static const struct example top[] = {
		{"{'a':{'sku':1},'b':[{'sku':2},[]],'c':'\\'sku\\':3','skus':4,'sku':42}", "42"},
		{"[{'sku':42}]", ABSENT},
		{"'sku'", ABSENT},
		{"{}", ABSENT},
		{" ", ABSENT},
	};
	static const struct example nested[] = {
		{"{'sku':1,'order':{'sku':2,'item':{'item':{'sku':3},'sku':42},'sku':4}}", "42"},
		{"{'order':{'item':{}},'item':{'sku':1},'order':{'item':{'sku':42}}}", "42"},
		{"{'order':{'item':{'sku':1},'item':{'sku':42}}}", AMBIGUOUS},
		{"{'order':[{'item':{'sku':42}}]}", ABSENT},
		{"{'order':{'item':42},'order.item.sku':42}", ABSENT},
	};

	assert_examples(sku, top);
	assert_examples(nested_sku, nested);
}

static void what_only_a_lenient_parser_reads_is_ambiguous(void **state)
{
	(void)state;
	static const char *const bodies[] = {
		"{'sku':42",
		"{'sku':42,}",
		"{sku:42}",
		"{'sku':042}",
		"{'sku':4.}",
		"{'sku':+4}",
		"{'sku':4e}",
		"{'sku' 42}",
		"{'sku':}",
		"{'sku':1}{'sku':42}",
		"{'sku':1/*,'sku':42*/}",
		"{'sku':'\\x34'}",
		"{'sku':'\\u00'}",
		"{'sku':'a\nb'}",
		"{'a':[1},'sku':42}",
		"{'a':NaN}",
		"[1,]",
		"]",
		"'\\",
		"\xff\xfe{",
	};

	for (size_t i = 0; i < ARRAY_LENGTH(bodies); i++)
		if (strcmp(sku(bodies[i]), AMBIGUOUS) != 0)
			fail_msg("read: %s", bodies[i]);
}

static const char *sku_beside_depth(size_t depth)
{
	char opening[256];

	stpcpy(opening, repeated("{'sku':42,'a':", "[", depth - 1, ""));
	return sku(repeated(opening, "]", depth - 1, "}"));
}

static void depth_is_limited(void **state)
{
	(void)state;
	assert_string_equal(sku_beside_depth(JSON_DEPTH), "42");
	assert_string_equal(sku_beside_depth(JSON_DEPTH + 1), AMBIGUOUS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(scalars_are_their_text),
		cmocka_unit_test(no_spelling_of_a_key_hides_a_second_value),
		cmocka_unit_test(a_key_counts_only_in_its_own_place),
		cmocka_unit_test(what_only_a_lenient_parser_reads_is_ambiguous),
		cmocka_unit_test(depth_is_limited),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
