/* Pages of other origins: preflights, and the headers that let them read a reply. */
#include "unit/engine/asking.h"

#define CORS "cors: {origins: ['https://a.example', 'HTTPS://B.example:443/'], credentials: true},"
#define FROM(site) "Origin: https://" site ".example\r\n"
#define ALLOWS(site) "Access-Control-Allow-Origin: https://" site ".example"
#define PREFLIGHT(path, lines)                                                                     \
	"OPTIONS " path " HTTP/1.1\r\nHost: shop\r\nAccess-Control-Request-Method: POST\r\n" lines \
	"\r\n"
#define PAY "{name: pay, path: /pay, methods: POST, limits: {per: route, rate: 1/h, burst: 2}},"

static void assert_readable_by_a(const char *reply, unsigned status)
{
	assert_int_equal(status_of(reply), status);
	assert_line(reply, ALLOWS("a"));
	assert_line(reply, "Access-Control-Allow-Credentials: true");
	assert_line(reply, "Access-Control-Expose-Headers: Retry-After");
	assert_line(reply, "Vary: Origin");
}

static void the_door_answers_a_preflight(void **state)
{
	(void)state;
	BEGIN(.service_keys = CORS, .first_routes = PAY);
	assert_string_equal(
		reply_to(PREFLIGHT("/pay", FROM("b") "Access-Control-Request-Headers: st,x-a\r\n")),
		"HTTP/1.1 204 No Content\r\n"
		"Vary: Origin, Access-Control-Request-Method, "
		"Access-Control-Request-Headers\r\n" ALLOWS(
			"b") "\r\n"
			     "Access-Control-Allow-Credentials: "
			     "true\r\nAccess-Control-Allow-Methods: POST\r\n"
			     "Access-Control-Allow-Headers: st,x-a\r\nAccess-Control-Max-Age: "
			     "600\r\n"
			     "Connection: close\r\n\r\n");
	assert_lacks(reply_to(PREFLIGHT("/pay", FROM("b"))), "Allow-Headers");
	assert_int_equal(box_route_requests(scene.box, "pay", VERDICT_PREFLIGHT), 2);
	assert_int_equal(events(CONNECTIONS_OPENED) + events(DOOR_REFUSALS), 0);
}

static void preflights_spend_nothing_and_the_refusal_is_readable(void **state)
{
	static const char post[] = POST_HEAD("/pay", 0) FROM("a") "\r\n";

	(void)state;
	BEGIN(.service_keys = CORS "limits: {per: route, rate: 1/h, burst: 2},",
	      .first_routes = PAY);
	for (unsigned i = 0; i < 2; i++) {
		assert_int_equal(status_of(reply_to(PREFLIGHT("/pay", FROM("a")))), 204);
		assert_readable_by_a(passed_reply(post, OK), 200);
	}
	assert_int_equal(status_of(reply_on_connection(PREFLIGHT("/pay", FROM("a")))), 204);
	assert_readable_by_a(reply_to(post), 429);
	assert_readable_by_a(reply_on_connection(post), 429);
	assert_no_server_called();
}

static void no_rule_refuses_a_preflight(void **state)
{
	(void)state;
	BEGIN(.service_keys = CORS, .top_keys = "blacklist: {action: refuse}");
	struct peer listed = new_client();

	assert_int_equal(status_of(reply_to(PREFLIGHT("/buy/gone", FROM("a")))), 204);
	assert_int_equal(status_of(reply_to(PREFLIGHT("/order", FROM("a")))), 204);
	box_list_address(scene.box, LIST_BLACKLIST, &listed.header.source);
	peer_connect(&listed);
	peer_send(&listed, PREFLIGHT("/buy/1", FROM("a")));
	assert_status(&listed, 204);
}

static void a_preflight_too_long_for_the_door_gets_a_connection_that_stays_open(void **state)
{
	(void)state;
	BEGIN(.service_keys = CORS);
	struct peer client = client_asking(
		text(PREFLIGHT("/buy/1", FROM("a") "Access-Control-Request-Headers: %s\r\n"),
		     filler(1100)));

	assert_contains(peer_read(&client), text("Allow-Headers: %s\r\n", filler(1100)));
	peer_send(&client, GET_WITH("/buy/gone", FROM("a")));
	assert_readable_by_a(peer_read(&client), 410);
}

static void other_origins_are_allowed_nothing(void **state)
{
	static const char *const strangers[] = {"https://c.example",
						"https://a.example.c.example",
						"http://a.example",
						"https://a.example:8443",
						"null",
						"*"};

	(void)state;
	BEGIN(.service_keys = CORS);
	for (size_t i = 0; i < ARRAY_LENGTH(strangers); i++) {
		assert_readable_by_a(reply_to(GET_WITH("/buy/gone", FROM("a"))), 410);
		assert_lacks(reply_to(text(GET_WITH("/buy/gone", "Origin: %s\r\n"), strangers[i])),
			     "Allow");
		assert_lacks(reply_to(text(PREFLIGHT("/", "Origin: %s\r\n"), strangers[i])),
			     "Allow");
	}
	assert_string_equal(passed_reply(GET_WITH("/", FROM("c")),
					 OK_WITH("Access-Control-Allow-Origin: *\r\n")),
			    "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nVary: Origin\r\n\r\nok");
}

static void each_origin_is_named_in_its_own_refusal(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .service_keys = CORS);
	for (unsigned i = 0; i < 2; i++) {
		assert_line(reply_to(GET_WITH("/buy/gone", FROM("a"))), ALLOWS("a"));
		assert_line(reply_to(GET_WITH("/buy/gone", FROM("b"))), ALLOWS("b"));
		assert_lacks(reply_to(SOLD_OUT), "Allow");
	}
}

static void other_options_requests_go_to_the_backend(void **state)
{
	(void)state;
	BEGIN(.service_keys = CORS);
	assert_readable_by_a(
		passed_reply("OPTIONS / HTTP/1.1\r\nHost: shop\r\n" FROM("a") "\r\n", OK), 200);
	RELOAD(.service_keys = "");
	assert_string_equal(passed_reply(PREFLIGHT("/", FROM("a")), OK_WITH(ALLOWS("z") "\r\n")),
			    OK_WITH(ALLOWS("z") "\r\n"));
}

static void the_backends_own_headers_are_not_doubled(void **state)
{
	(void)state;
	BEGIN(.service_keys = CORS);
	const char *reply =
		passed_reply(GET_WITH("/", FROM("a")),
			     OK_WITH("access-control-allow-origin: "
				     "*\r\nAccess-Control-Allow-Credentials: true\r\n"
				     "Access-Control-Expose-Headers: X-Left, retry-after\r\n"
				     "Vary: Accept, origin\r\n"));

	assert_string_equal(
		reply, "HTTP/1.1 200 OK\r\nVary: Accept, origin\r\nContent-Length: 2\r\n" ALLOWS(
			       "a") "\r\n"
				    "Access-Control-Allow-Credentials: true\r\n"
				    "Access-Control-Expose-Headers: Retry-After,X-Left\r\n\r\nok");
}

static void failures_and_unreadable_requests_are_readable_too(void **state)
{
	(void)state;
	BEGIN(.service_keys = CORS, .top_keys = "sizes: {head_bytes: 1024}");
	assert_readable_by_a(passed_reply(GET_WITH("/", FROM("a")), "nonsense\r\n\r\n"), 502);
	assert_readable_by_a(reply_to(GET_WITH("/", FROM("a") "Bad line\r\n")), 400);
	assert_readable_by_a(
		reply_to(text(GET_WITH("/", FROM("a") "Cookie: %s\r\n"), filler(1100))), 431);
	assert_readable_by_a(
		reply_on_connection(text(GET_WITH("/", FROM("a") "Cookie: %s\r\n"), filler(3000))),
		431);
}

static void a_full_table_refuses_readably(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .service_keys = CORS, .tables = {.connections = 4},
	      .top_keys = text("responses: {overloaded: {body: %s}}", filler(5000)));
	for (unsigned i = 0; i < 4; i++)
		exchange_of(new_client(), ADMITTED);
	assert_readable_by_a(reply_to(GET_WITH("/", FROM("a"))), 503);
	assert_int_equal(status_of(reply_to(text(
				 PREFLIGHT("/", FROM("a") "Access-Control-Request-Headers: %s\r\n"),
				 filler(1100)))),
			 503);
}

static void lists_narrow_what_a_preflight_allows(void **state)
{
	(void)state;
	BEGIN(.service_keys = "cors: {origins: '*', methods: [get, PUT], headers: [X-A, X-B],"
			      " expose: X-Left, max_age: 1h},");
	const char *reply =
		reply_to(PREFLIGHT("/", FROM("c") "Access-Control-Request-Headers: x-c\r\n"));

	assert_line(reply, "Access-Control-Allow-Origin: *");
	assert_line(reply, "Access-Control-Allow-Methods: GET, PUT");
	assert_line(reply, "Access-Control-Allow-Headers: X-A, X-B");
	assert_line(reply, "Access-Control-Max-Age: 3600");
	assert_lacks(reply, "Credentials");
	assert_line(reply_to(GET_WITH("/buy/gone", FROM("c"))),
		    "Access-Control-Expose-Headers: Retry-After, X-Left");
}

static void a_request_in_flight_keeps_its_origin_across_a_reload(void **state)
{
	(void)state;
	BEGIN(.service_keys = CORS);
	struct exchange kept = exchange_of(new_client(), GET_WITH("/", FROM("a")));
	struct exchange removed = exchange_of(new_client(), GET_WITH("/", FROM("b")));

	RELOAD(.service_keys = "cors: {origins: ['https://c.example', 'https://a.example'], "
			       "credentials: true},");
	peer_send(&kept.server, OK);
	assert_readable_by_a(peer_read(&kept.client), 200);
	peer_send(&removed.server, OK);
	assert_lacks(peer_read(&removed.client), "Allow");
}

static void toggle_cors(void)
{
	static bool is_removed;

	is_removed = !is_removed;
	RELOAD(.service_keys = is_removed ? "" : CORS);
}

static void a_retransmission_gets_the_same_bytes_whatever_became_of_cors(void **state)
{
	static const char *const requests[] = {
		GET_WITH("/buy/gone", FROM("a")),
		PREFLIGHT("/", FROM("b") "Access-Control-Request-Headers: st\r\n"),
	};

	(void)state;
	BEGIN(.service_keys = CORS);
	for (size_t i = 0; i < ARRAY_LENGTH(requests); i++) {
		assert_repeated_alike(requests[i], toggle_cors);
		assert_repeated_alike(requests[0], toggle_cors);
	}
	assert_no_server_called();
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(the_door_answers_a_preflight),
		STORY(preflights_spend_nothing_and_the_refusal_is_readable),
		STORY(no_rule_refuses_a_preflight),
		STORY(a_preflight_too_long_for_the_door_gets_a_connection_that_stays_open),
		STORY(other_origins_are_allowed_nothing),
		STORY(each_origin_is_named_in_its_own_refusal),
		STORY(other_options_requests_go_to_the_backend),
		STORY(the_backends_own_headers_are_not_doubled),
		STORY(failures_and_unreadable_requests_are_readable_too),
		STORY(a_full_table_refuses_readably),
		STORY(lists_narrow_what_a_preflight_allows),
		STORY(a_request_in_flight_keeps_its_origin_across_a_reload),
		STORY(a_retransmission_gets_the_same_bytes_whatever_became_of_cors),
	};

	return TELL(stories);
}
