#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "controlplane/config/config.h"
#include "samples.h"
#include "unit/unit.h"

#define BLACKLIST WITH("blacklist: {files: %s}")
#define PASSWORD(url) WITH("redis: {url: '" url "', password_file: %s}")

static struct config_error error;

/* `yaml` has a %s for the path of a file with these contents. */
static struct config *parse_with_file(const char *yaml, const char *contents)
{
	int file = memfd_create("contents", 0);
	const char *place = strstr(yaml, "%s");
	char text[1024];

	assert_int_equal(write(file, contents, strlen(contents)), strlen(contents));
	snprintf(text, sizeof(text), "%.*s/proc/self/fd/%d%s", (int)(place - yaml), yaml, file,
		 place + 2);
	struct config *config = config_parse(text, &error);
	close(file);
	return config;
}

static void assert_contains(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("\"%s\" lacks \"%s\"", text, part);
}

/* `warning` is part of the only one, or NULL. */
static void assert_entries(const char *contents, const char *expected, const char *warning)
{
	struct config *config = parse_with_file(BLACKLIST, contents);
	char entries[512] = "", *end = entries, text[ADDRESS_TEXT_BYTES];

	assert_non_null(config);
	for (size_t i = 0; i < config->blacklist.from_files.count; i++)
		end += sprintf(end, "%s%s", i ? " " : "",
			       prefix_format(&config->blacklist.from_files.prefixes[i], text));
	assert_string_equal(entries, expected);
	assert_int_equal(config->warning_count, warning != NULL);
	if (warning)
		assert_contains(config->warnings[0], warning);
	config_free(config);
}

static void assert_refused(const char *yaml, const char *contents, const char *cause)
{
	assert_null(parse_with_file(yaml, contents));
	assert_contains(error.message, cause);
	assert_null(strstr(error.message, "hunter"));
}

static void published_forms_give_their_entries(void **state)
{
	(void)state;
	assert_entries("#\n# level1\n#\n# Entries : 2 subnets\n#\n198.19.0.0/24\n198.19.1.1\n",
		       "198.19.0.0/24 198.19.1.1", NULL);
	assert_entries("; DROP List <2027>\n; Expires: soon\n198.19.0.0/20 ; SBL1\n"
		       "2001:db8:5::/48 ; SBL2\n",
		       "198.19.0.0/20 2001:db8:5::/48", NULL);
	assert_entries("{\"cidr\":\"198.19.0.0/20\",\"sblid\":\"SBL#1;\",\"rir\":\"arin\"}\n"
		       "{\"rir\": \"ripencc\", \"cidr\": \"2001:db8:5::\\/48\"}\r\n"
		       "{\"type\":\"metadata\",\"timestamp\":1,\"size\":9,\"records\":2}\n",
		       "198.19.0.0/20 2001:db8:5::/48", NULL);
}

static void files_as_people_save_them_give_the_same_entries(void **state)
{
	(void)state;
	assert_entries(
		"\xef\xbb\xbf# 黑名单\r\n\t198.19.0.9/24 \r\n\r\n\xe3\x80\x80 198.19.1.1\xc2\xa0"
		"; caf\xe9\r\xef\xbb\xbf{\"cidr\":\"198.19.2.2/32\"}\n198.19.3.3\xe2\x80\x8b",
		"198.19.0.0/24 198.19.1.1 198.19.2.2 198.19.3.3", NULL);
}

static void a_garbled_line_is_named_and_the_rest_loads(void **state)
{
	(void)state;
	assert_entries("198.19.0.1\r\n198.19.0\r\n198.19.0.3", "198.19.0.1 198.19.0.3",
		       ":2: skipped \"198.19.0\"");
	assert_entries("{\"cidr\":\"198.19.0.0/20\"}\n{\"cidr\":\"198.19.1", "198.19.0.0/20",
		       ":2: skipped");
	assert_entries("198.19.0.1\n<br>\n", "198.19.0.1", ":2: skipped");
	assert_entries("", "", "the file is empty");
	assert_entries("# nobody yet\n", "", NULL);
}

static void an_error_page_is_no_list_even_if_it_shows_an_address(void **state)
{
	(void)state;
	assert_refused(BLACKLIST, "\n <!DOCTYPE html>\n<p>Your address:\n198.19.0.1\n</p>\n",
		       "is a web page");
	assert_refused(BLACKLIST, "{\"error\": \"slow down\"}\n", "no line of /proc/self/fd/");
	assert_refused(BLACKLIST, "404: Not Found", "no line of");
}

static void overlaps_with_backends_and_proxies_are_named(void **state)
{
	static const char yaml[] = WITH_SERVICE(
		"trusted_proxies: [10.0.0.0/8, '2001:db8:7::/48']") "blacklist: {files: %s}\n"
								    "allowlist: {entries: "
								    "10.0.0.1}";
	struct config *config = parse_with_file(
		yaml, "198.18.0.11\n10.200.0.1\n11.0.0.0/8\n::/0\n192.0.0.0/3\n32.1.0.0/16\n");

	(void)state;
	assert_int_equal(config->warning_count, 3);
	assert_contains(config->warnings[0],
			":2: 10.200.0.1 overlaps the trusted proxy 10.0.0.0/8");
	assert_contains(config->warnings[1], ":4: ::/0 overlaps the trusted proxy 2001:db8:7::/48");
	assert_contains(config->warnings[2], ":5: 192.0.0.0/3 overlaps the backend 198.18.0.10");
	config_free(config);
}

static void assert_login(const char *yaml, const char *contents, const char *user)
{
	struct config *config = parse_with_file(yaml, contents);

	assert_non_null(config);
	assert_string_equal(config->redis.user ?: "(none)", user);
	assert_string_equal(config->redis.password, "hunter %32");
	config_free(config);
}

static void a_password_comes_from_a_file(void **state)
{
	(void)state;
	assert_login(PASSWORD("redis://cache"), "hunter %32", "(none)");
	assert_login(PASSWORD("redis://gate@cache"), "\xef\xbb\xbfhunter %32\r\n", "gate");
	assert_login(PASSWORD("unix://gate:@/run/redis"), "hunter %32\n", "gate");
	assert_refused(PASSWORD("redis://:hunter@cache"), "hunter", "has a password too");
	assert_refused(PASSWORD("redis://gate:hunter@cache"), "hunter", "has a password too");
	assert_refused(PASSWORD("redis://cache"), "\n", "on one line");
	assert_refused(PASSWORD("redis://cache"), "gate\nhunter\n", "on one line");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(published_forms_give_their_entries),
		cmocka_unit_test(files_as_people_save_them_give_the_same_entries),
		cmocka_unit_test(a_garbled_line_is_named_and_the_rest_loads),
		cmocka_unit_test(an_error_page_is_no_list_even_if_it_shows_an_address),
		cmocka_unit_test(overlaps_with_backends_and_proxies_are_named),
		cmocka_unit_test(a_password_comes_from_a_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
