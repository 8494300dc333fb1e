/* The keys `cors`, `cache`, `redirect` and `responses`. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/replies.h"
#include "controlplane/config/config.h"
#include "samples.h"
#include "unit/unit.h"

#define CORS(keys) WITH_SERVICE("cors: {" keys "}")
#define ROUTE(keys) WITH_ROUTES("{path: /, " keys "}")
#define LOGIN(keys) WITH("responses: {login_required: {" keys "}}")

static void assert_refused(const char *yaml, const char *expected)
{
	struct config_error error;

	if (config_parse(yaml, &error))
		fail_msg("accepted, in place of \"%s\"", expected);
	if (!strstr(error.message, expected) || !strstr(error.message, "; "))
		fail_msg("\"%s\" in place of \"%s\"", error.message, expected);
}

static void cors_takes_only_what_browsers_would_honour(void **state)
{
	(void)state;
	assert_refused(CORS("credentials: true"), "\"origins\" is missing");
	assert_refused(CORS("origins: shop.example"), "not an origin");
	assert_refused(CORS("origins: 'https://shop.example/sale'"), "not an origin");
	assert_refused(CORS("origins: 'https://*.example'"), "not an origin");
	assert_refused(CORS("origins: \"https://a\\r\\nB: c\""), "not an origin");
	assert_refused(CORS("origins: 'https://'"), "not an origin");
	assert_refused(CORS("origins: ['https://a', '*']"), "already allows");
	assert_refused(CORS("origins: '*', credentials: true"), "any site");
	assert_refused(CORS("origins: '*', expose: 'A, B'"), "not a name");
	assert_refused(CORS("origins: '*', max_age: 2d"), "up to 1d");
	assert_refused(CORS("origins: '*'") "responses: {busy: {headers: "
					    "{access-control-allow-origin: a}}}",
		       "both");
	assert_refused(WITH_SERVICE("cors: {origins: '*'}, routes: {path: /, responses: {busy: "
				    "{headers: {Access-Control-Allow-Origin: a}}}}"),
		       "both");
}

static void a_redirect_must_lead_somewhere(void **state)
{
	(void)state;
	assert_refused(ROUTE("redirect: true"), "write https");
	assert_refused(ROUTE("redirect: 'https://shop.example/sale'"), "without a path");
	assert_refused(ROUTE("redirect: 'https://{host}:70000'"), "write https");
	assert_refused(LOGIN("redirect: login.example"), "path or URL");
	assert_refused(LOGIN("redirect: '/login?next={url}'"), "{target}");
	assert_refused(LOGIN("redirect: 'https://login.example{target}'"), "in its query");
	assert_refused(LOGIN("redirect: \"/login\\x01o\""), "control character");
	assert_refused(LOGIN("redirect: /login, status: 401"), "follow no 401");
	assert_refused(LOGIN("redirect: /login, headers: {location: /}"), "keep one");
	assert_refused(WITH("responses: {backend_failed: {redirect: '/?{target}'}}"), "is gone");
}

static void other_mistakes_are_named(void **state)
{
	(void)state;
	assert_refused(ROUTE("cache: 5"), "not a duration");
	assert_refused(ROUTE("cache: 1s, methods: POST"), "only replies to GET");
	assert_refused(ROUTE("responses: {soldout: {body: a}}"), "did you mean \"sold_out\"");
	assert_refused(ROUTE("responses: {preflight: {body: a}}"), "unknown key");
	assert_refused(ROUTE("responses: {busy: {headers: {Retry-After: 1}}}"),
		       "decides Retry-After");
	assert_refused(ROUTE("responses: {not_open: {body: "
			     "'{opens_at}{opens_at}{opens_at}{opens_at}{opens_at}'}}"),
		       "at most 4");
}

/* Three routes that name one file, which starts as given and is padded with zeros. */
static const char *routes_sharing(const char *start, size_t bytes)
{
#define SHARING(path) "{path: " path ", responses: {sold_out: {file: /proc/self/fd/%1$d}}},"
	static char yaml[1024];
	int file = memfd_create("page", 0);

	assert_int_equal(write(file, start, strlen(start)), strlen(start));
	assert_int_equal(ftruncate(file, (off_t)bytes), 0);
	snprintf(yaml, sizeof(yaml), WITH_ROUTES(SHARING("/a") SHARING("/b") SHARING("/c")), file);
	return yaml;
}

static void the_largest_page_is_kept_once_however_many_routes_name_it(void **state)
{
	struct config_error error;
	struct config *config =
		config_parse(routes_sharing("<p>", POLICY_MAX_REPLY_BODY_BYTES), &error);

	(void)state;
	assert_non_null(config);
	assert_int_equal(policy_reply_for(config->policy, 2, REPLY_DISGUISED)->body.length,
			 POLICY_MAX_REPLY_BODY_BYTES);
	assert_true(config->policy->text_length < POLICY_MAX_REPLY_BODY_BYTES + 10000);
	assert_true(policy_replies_are_valid(config->policy));
	config_free(config);
	assert_refused(routes_sharing("<p>", POLICY_MAX_REPLY_BODY_BYTES + 1), "over 32 MB");
	assert_refused(routes_sharing("\xff\xfe<", 4), "UTF-16");
}

static void the_dataplane_takes_no_reply_that_leads_outside_the_policy(void **state)
{
	struct config_error error;
	struct config *config = config_parse(
		WITH_SERVICE(
			"cors: {origins: '*'}, routes: {path: /, responses: {busy: {body: a}}}"),
		&error);
	struct policy *policy = config->policy;

#define ASSERT_INVALID_WITH(field, value)                       \
	do {                                                    \
		__auto_type former = policy->field;             \
		policy->field = (value);                        \
		assert_false(policy_replies_are_valid(policy)); \
		policy->field = former;                         \
	} while (0)
	(void)state;
	ASSERT_INVALID_WITH(replies[REPLY_NOT_OPEN].stamps[0], 50);
	ASSERT_INVALID_WITH(routes[0].answers.replies.count, 2);
	ASSERT_INVALID_WITH(answers.replies[0].reply.body.offset, policy->text_length);
	ASSERT_INVALID_WITH(answers.origins[0].text.length, POLICY_MAX_ORIGIN_BYTES + 1);
	ASSERT_INVALID_WITH(services[0].cors.origins.first, 1);
	assert_true(policy_replies_are_valid(policy));
	config_free(config);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cors_takes_only_what_browsers_would_honour),
		cmocka_unit_test(a_redirect_must_lead_somewhere),
		cmocka_unit_test(other_mistakes_are_named),
		cmocka_unit_test(the_largest_page_is_kept_once_however_many_routes_name_it),
		cmocka_unit_test(the_dataplane_takes_no_reply_that_leads_outside_the_policy),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
