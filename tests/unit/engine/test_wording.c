/* Replies per route, the time of an opening, redirects and disguises. */
#include "unit/engine/asking.h"

#define GONE(name, keys) "{name: " name ", path: '/" name "/{item}', responses: {" keys "}},"
#define LOGIN                                                                              \
	"{name: mine, path: /mine, require: user, responses: {login_required: {redirect: " \
	"'https://login.example/?next={target}&shop=1'}}},"

/* A story begins at 00:17:04 on 1 January 1970. */
#define DAILY "open: {zone: UTC, times: '00:20-00:21'}"

static void a_route_has_replies_of_its_own_and_shares_the_rest(void **state)
{
	(void)state;
	BEGIN(.first_routes = GONE("a", "sold_out: {status: 200, body: '<p>售罄'}")
		      GONE("b", "busy: {body: no}"),
	      .top_keys = "responses: {sold_out: {body: general}}");
	for (unsigned i = 0; i < 2; i++) {
		const char *(*ask)(const char *) = i ? reply_on_connection : reply_to;
		const char *reply = ask(GET("/a/gone"));

		assert_int_equal(status_of(reply), 200);
		assert_line(reply, "Content-Type: text/html; charset=utf-8");
		assert_line(reply, "Cache-Control: no-store");
		assert_string_equal(body_of(reply), "<p>售罄");
		assert_string_equal(body_of(ask(GET("/b/gone"))), "general");
		assert_string_equal(body_of(ask(SOLD_OUT)), "general");
	}
}

static void a_failed_backend_gets_the_routes_reply(void **state)
{
	(void)state;
	BEGIN(.first_routes = GONE("a", "backend_failed: {body: sorry}"));
	assert_string_equal(body_of(passed_reply(GET("/a/1"), "nonsense\r\n\r\n")), "sorry");
}

static void a_long_page_arrives_whole_though_its_route_is_removed_meanwhile(void **state)
{
	(void)state;
	BEGIN(.first_routes = text(GONE("a", "sold_out: {body: %s}"), filler(1500000)));
	struct peer client = client_asking(GET("/a/gone"));

	RELOAD(SHUFFLED);
	assert_true(strcmp(body_of(peer_read(&client)), filler(1500000)) == 0);
}

static void not_open_says_when_it_opens(void **state)
{
	(void)state;
	BEGIN(.first_routes = "{path: /daily, " DAILY
			      "}, {path: /leap, open: {from: '2028-02-29T23:59:58+00:00'}},");
	scene_wait(300 * MS);
	for (unsigned i = 0; i < 2; i++) {
		const char *reply = (i ? reply_on_connection : reply_to)(GET("/daily"));

		assert_line(reply, "Retry-After: 176");
		assert_string_equal(
			body_of(reply),
			"{\"error\":\"not_open\",\"opens_at\":\"1970-01-01T00:20:00Z\"}");
	}
	assert_contains(reply_to(GET("/leap")), "2028-02-29T23:59:58Z");
}

static void the_same_wait_on_the_next_day_names_that_day(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .first_routes = "{path: /daily, " DAILY "},");
	assert_contains(reply_to(GET("/daily")), "1970-01-01T00:20:00Z");
	box_oversleep(scene.box, 86400 * SECONDS);
	assert_contains(reply_to(GET("/daily")), "1970-01-02T00:20:00Z");
}

static void a_route_that_never_opens_again_names_no_time(void **state)
{
	(void)state;
	BEGIN(.first_routes = "{path: /over, open: {until: '1971-01-02T00:00:00Z'}},"
			      "{path: /page, open: {until: '1971-01-02T00:00:00Z'}, responses: "
			      "{not_open: {body: 'at [{opens_at}]'}}},");
	box_oversleep(scene.box, 400 * 86400 * SECONDS);

	const char *reply = reply_to(GET("/over"));

	assert_lacks(reply, "Retry-After");
	assert_string_equal(body_of(reply), "{\"error\":\"not_open\"}");
	assert_string_equal(body_of(reply_on_connection(GET("/page"))), "at []");
}

static void a_page_gets_the_time_wherever_it_is_cut(void **state)
{
	(void)state;
	for (size_t length = 18660; length < 18700; length += 7) {
		BEGIN(.first_routes =
			      text("{path: /daily, " DAILY
				   ", responses: {not_open: {body: '{opens_at}%s{opens_at}.'}}},",
				   filler(length)));
		struct peer client = connected_client();

		client.window = (uint16_t)(911 + length % 40);
		peer_send(&client, GET("/daily"));
		assert_string_equal(
			body_of(peer_read(&client)),
			text("1970-01-01T00:20:00Z%s1970-01-01T00:20:00Z.", filler(length)));
	}
}

static void a_login_refusal_leads_to_the_login_page_and_back(void **state)
{
	static const char request[] = GET("//mine?a=%22b&c=é");

	(void)state;
	BEGIN(.first_routes = LOGIN);
	for (unsigned i = 0; i < 2; i++) {
		const char *reply = (i ? reply_on_connection : reply_to)(request);

		assert_int_equal(status_of(reply), 302);
		assert_line(reply,
			    "Location: "
			    "https://login.example/?next=%2Fmine%3Fa%3D%2522b%26c%3D%C3%A9&shop=1");
	}
	assert_contains(reply_to(GET("/mine?other")), "next=%2Fmine%3Fother&");
	assert_int_equal(requests(LOGIN_REQUIRED), 3);
}

static void a_redirect_throws_the_body_away_and_the_connection_serves_on(void **state)
{
	(void)state;
	BEGIN(.first_routes = LOGIN);
	const char *replies = reply_on_connection(POST("/mine") SOLD_OUT);

	assert_int_equal(status_of(replies), 302);
	assert_contains(replies, "HTTP/1.1 410 ");
}

static void the_door_redirects_to_https_before_any_rule(void **state)
{
	(void)state;
	BEGIN(.first_routes = "{name: plain, path: '/go/*', redirect: https, limits: {per: route, "
			      "rate: 1/h}},"
			      "{path: /port, redirect: 'https://{host}:8443'}, {path: /named, "
			      "redirect: 'https://www.example'},");
	assert_string_equal(reply_to("POST /go/é?a=%20 HTTP/1.1\r\nHost: Shop.example:80\r\n\r\n"),
			    "HTTP/1.1 308 Permanent Redirect\r\nLocation: "
			    "https://Shop.example/go/%C3%A9?a=%20\r\n"
			    "Content-Length: 0\r\nConnection: close\r\n\r\n");
	assert_line(reply_to(GET("http://[2001:db8::1]:80/go/1")),
		    "Location: https://[2001:db8::1]/go/1");
	assert_line(reply_to(GET("/port")), "Location: https://shop:8443/port");
	assert_line(reply_to("GET /named HTTP/1.0\r\n\r\n"), "Location: https://www.example/named");
	assert_int_equal(status_of(reply_to("GET /go/1 HTTP/1.0\r\n\r\n")), 400);
	assert_int_equal(box_route_requests(scene.box, "plain", VERDICT_REDIRECTED), 2);
	assert_int_equal(events(CONNECTIONS_OPENED), 0);
	assert_contains(reply_to(text(GET("/go/%s"), filler(8000))), filler(8000));
}

static void only_a_trusted_proxy_can_say_that_a_request_was_secure(void **state)
{
	static const char request[] = GET_WITH("/go", "X-Forwarded-Proto: https\r\n");

	(void)state;
	BEGIN(.first_routes = "{path: /go, redirect: https},");
	assert_int_equal(status_of(reply_on_connection(request)), 308);
	RELOAD(.first_routes = "{path: /go, redirect: https},", .service_keys = TRUSTED);
	assert_int_equal(status_of(passed_reply(request, OK)), 200);
	assert_int_equal(status_of(reply_to(GET_WITH("/go", "X-Forwarded-Proto: http\r\n"))), 308);
}

static void a_disguise_is_the_routes_sold_out_reply_to_the_byte(void **state)
{
	char genuine[4096];

	(void)state;
	for (size_t length = 10; length < 3000; length += 2000) {
		BEGIN(.first_routes =
			      text(GONE("a", "sold_out: {status: 404, body: %s}"), filler(length)),
		      .service_keys = "cors: {origins: 'https://a.example'},",
		      .top_keys = "blacklist: {action: disguise}");
		struct peer listed = new_client();

		strcpy(genuine, reply_to(GET_WITH("/a/gone", "Origin: https://a.example\r\n")));
		box_list_address(scene.box, LIST_BLACKLIST, &listed.header.source);
		peer_connect(&listed);
		peer_send(&listed, GET_WITH("/a/1", "Origin: https://a.example\r\n"));
		assert_string_equal(peer_read(&listed), genuine);
		assert_int_equal(status_of(genuine), 404);
		assert_int_equal(requests(BLACKLISTED), 1);
	}
}

#define ALL_KINDS                            \
	GONE("a", "sold_out: {body: first}") \
	LOGIN "{path: /daily, " DAILY "}, {path: /go, redirect: https},"

static void reword_many_times(void)
{
	for (unsigned i = 0; i < 10; i++) {
		RELOAD(.first_routes = text(GONE("a", "sold_out: {body: else%u}"), i));
		assert_contains(reply_to(GET("/a/gone")), "else");
		scene_wait(900 * MS);
	}
}

static void a_retransmission_gets_the_same_bytes_after_ten_reloads(void **state)
{
	static const char *const requests[] = {GET("/a/gone"), GET("/mine?x"), GET("/daily"),
					       GET("/go?y"),
					       "HEAD /a/gone HTTP/1.1\r\nHost: shop\r\n\r\n"};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(requests); i++) {
		BEGIN(.first_routes = ALL_KINDS);
		assert_repeated_alike(requests[i], reword_many_times);
		assert_no_server_called();
	}
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(a_route_has_replies_of_its_own_and_shares_the_rest),
		STORY(a_failed_backend_gets_the_routes_reply),
		STORY(a_long_page_arrives_whole_though_its_route_is_removed_meanwhile),
		STORY(not_open_says_when_it_opens),
		STORY(the_same_wait_on_the_next_day_names_that_day),
		STORY(a_route_that_never_opens_again_names_no_time),
		STORY(a_page_gets_the_time_wherever_it_is_cut),
		STORY(a_login_refusal_leads_to_the_login_page_and_back),
		STORY(a_redirect_throws_the_body_away_and_the_connection_serves_on),
		STORY(the_door_redirects_to_https_before_any_rule),
		STORY(only_a_trusted_proxy_can_say_that_a_request_was_secure),
		STORY(a_disguise_is_the_routes_sold_out_reply_to_the_byte),
		STORY(a_retransmission_gets_the_same_bytes_after_ten_reloads),
	};

	return TELL(stories);
}
