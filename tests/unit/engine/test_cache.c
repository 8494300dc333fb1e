/* Pages that are fetched once and served from memory. */
#include "harness/dice.h"
#include "unit/engine/asking.h"
#include "unit/engine/signed.h"

#define CACHED "{name: page, path: '/page/{item}', cache: 1s},"
#define PAGE GET("/page/1")
#define CHUNKED "HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n"
#define CROWD 8
#define NEWS_NS (2 * MS)
#define LARGEST_PAGE_BYTES 230000 /* or a little more, in a cache of 1 MB */

struct crowd {
	struct peer clients[CROWD];
};

static struct crowd crowd_asking(const char *request)
{
	struct crowd crowd;

	for (unsigned i = 0; i < CROWD; i++)
		crowd.clients[i] = client_asking(request);
	assert_no_server_called();
	return crowd;
}

static void assert_all_get(struct crowd *crowd, unsigned status, const char *body)
{
	scene_wait(NEWS_NS);
	for (unsigned i = 0; i < CROWD; i++) {
		const char *reply = peer_read(&crowd->clients[i]);

		assert_int_equal(status_of(reply), status);
		assert_true(!body || strcmp(body_of(reply), body) == 0);
	}
	assert_no_server_called();
}

/* Answers every request that reaches a server, and returns how many did. */
static unsigned serve_all(const char *reply)
{
	unsigned count = 0;

	for (scene_wait(NEWS_NS); peer_server_is_called(); count++) {
		struct peer server = accepted_server();

		peer_read(&server);
		peer_send(&server, reply);
		peer_signal(&server, FIN | ACK);
	}
	return count;
}

static bool is_hit(const char *request)
{
	uint64_t hits = events(CACHE_HITS);

	client_asking(request);
	serve_all("HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n");
	return events(CACHE_HITS) > hits;
}

/* Sends a long reply as fast as the box takes it, and reads on only if it must. */
static void pour(struct peer *server, const char *reply)
{
	for (struct span rest = span_of(reply); rest.length > 0; peer_read(server)) {
		size_t written = peer_write(server, rest);

		assert_true(written > 0);
		rest = span_after(rest, written);
	}
}

static const char *page_of(size_t bytes)
{
	return text("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %zu\r\n\r\n%s", bytes,
		    filler(bytes));
}

static void a_page_is_fetched_once_for_all_who_ask_meanwhile(void **state)
{
	(void)state;
	BEGIN(.first_routes = CACHED);
	struct exchange fetch = exchange_of(new_client(), PAGE);
	struct crowd crowd = crowd_asking(PAGE);

	scene_wait(100 * MS);
	peer_send(&fetch.server, OK);
	assert_string_equal(peer_read(&fetch.client), OK);
	assert_all_get(&crowd, 200, "ok");
	assert_int_equal(events(CACHE_HITS), CROWD);
	assert_int_equal(events(CACHE_MISSES), 1);
	assert_int_equal(box_route_requests(scene.box, "page", VERDICT_ADMITTED), CROWD + 1);
}

static void it_is_served_for_the_routes_time_and_no_longer(void **state)
{
	(void)state;
	BEGIN(.first_routes = "{path: '/page/*', cache: 5s},");
	passed_reply(PAGE, OK_WITH("Age: 10\r\nX-Kept: 1\r\n"));
	scene_wait(5 * SECONDS - 1);
	assert_string_equal(
		reply_to(PAGE),
		"HTTP/1.1 200 OK\r\nX-Kept: 1\r\nContent-Length: 2\r\nAge: 14\r\n\r\nok");
	scene_wait(1);
	assert_false(is_hit(PAGE));
}

static void a_page_is_its_host_and_whole_target(void **state)
{
	(void)state;
	BEGIN(.first_routes = CACHED);
	passed_reply(PAGE, OK);
	assert_true(is_hit(GET_WITH("/page/1", "Cookie: a=b\r\nCache-Control: no-cache\r\n")));
	assert_false(is_hit(GET("/page/1?a")));
	assert_false(is_hit(GET("/page/2")));
	assert_false(is_hit("GET /page/1 HTTP/1.1\r\nHost: other\r\n\r\n"));
}

#define THROUGH_PROXY(lines) GET_WITH("/page/1", "X-Forwarded-Host: shop\r\n" lines)

static void and_all_that_a_trusted_proxy_says_of_it(void **state)
{
	static const char *const others[] = {
		"X-Forwarded-Host: evil\r\n",     "X-Forwarded-Prefix: /evil\r\n",
		"X-Forwarded-Proto: ftp\r\n",     "X-Forwarded-User: ann\r\n",
		"Forwarded: for=a;Host=evil\r\n", "Forwarded: for=a, proto=ftp\r\n",
	};

	(void)state;
	BEGIN(.first_routes = CACHED, .service_keys = TRUSTED);
	passed_reply(THROUGH_PROXY("X-Forwarded-For: 192.0.2.1\r\nForwarded: for=192.0.2.1\r\n"),
		     OK);
	assert_true(is_hit(THROUGH_PROXY("Forwarded: for=\"[::1]\";by=a\r\n")));
	for (size_t i = 0; i < ARRAY_LENGTH(others); i++)
		assert_false(is_hit(text(THROUGH_PROXY("%s"), others[i])));
}

static void some_requests_pass_the_cache_by(void **state)
{
	static const char *const requests[] = {
		GET_WITH("/page/1", "Authorization: Basic YTpi\r\n"),
		GET_WITH("/page/1", "Range: bytes=0-0\r\n"),
		GET_WITH("/page/1", "Content-Length: 1\r\n") "a",
		GET_WITH("/page/1", "X-HTTP-Method-Override: HEAD\r\n"),
		GET_WITH("/page/1", "X_Original_URL: /account\r\n"),
		POST("/page/1"),
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(requests); i++) {
		BEGIN(.first_routes = CACHED);
		passed_reply(requests[i], OK_WITH("Cache-Control: public\r\n"));
		passed_reply(PAGE, OK);
		assert_false(is_hit(requests[i]));
		assert_true(is_hit(PAGE));
	}
}

static void hits_are_judged_like_any_request(void **state)
{
	(void)state;
	BEGIN(.first_routes = "{path: '/page/{item}', cache: 1s, limits: {per: route, rate: 1/h, "
			      "burst: 2}},");
	passed_reply(PAGE, OK);
	box_set_sold_out(scene.box, "1", true);
	assert_int_equal(status_of(reply_to(PAGE)), 410);
	box_set_sold_out(scene.box, "1", false);
	assert_int_equal(status_of(reply_to(PAGE)), 200);
	assert_int_equal(status_of(reply_to(PAGE)), 429);
}

static void a_hit_needs_no_backend_connection(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .first_routes = CACHED, .tables = {.backend_connections = 1});
	passed_reply(PAGE, OK);
	exchange_of(new_client(), ADMITTED);
	assert_int_equal(status_of(reply_to(PAGE)), 200);
	assert_int_equal(status_of(reply_to(GET("/page/2"))), 503);
}

static void readers_of_a_page_leave_the_admissions_to_orders(void **state)
{
	(void)state;
	BEGIN(.lcores = 1, .first_routes = CACHED,
	      .tables = {.admitted_connections_per_second = 1});
	passed_reply(PAGE, OK);
	for (unsigned i = 0; i < 300; i++) {
		struct peer reader = client_asking(PAGE);

		assert_status(&reader, 200);
		peer_signal(&reader, RST);
	}
	for (unsigned i = 1; i < 128; i++) {
		struct exchange order = finished_exchange();

		peer_signal(&order.client, RST);
		peer_signal(&order.server, RST);
	}
	assert_int_equal(status_of(reply_to(ADMITTED)), 503);
	assert_int_equal(status_of(reply_to(GET("/page/2"))), 503);
	assert_int_equal(events(ADMISSIONS_FULL), 2);
	assert_int_equal(status_of(reply_to(PAGE)), 200);
}

static void a_late_copy_of_a_miss_or_of_an_order_behind_a_hit_reaches_no_server(void **state)
{
	static const char *const requests[] = {GET("/page/2"), PAGE ADMITTED};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(requests); i++) {
		BEGIN(.lcores = 1, .first_routes = CACHED, .tables = {.refusals_per_second = 1});
		passed_reply(PAGE, OK);
		struct peer client = connected_client();
		struct packet first = peer_segment(&client, ACK | PSH, span_of(requests[i]));

		scene_send(&first);
		assert_int_equal(serve_all(OK), 1);
		peer_read(&client);
		peer_signal(&client, RST);
		/* Until the page has expired, and the record of closed connections has moved on. */
		scene_wait(SECONDS);
		for (unsigned refusals = 0; refusals < 100; refusals++)
			assert_int_equal(status_of(reply_to(SOLD_OUT)), 410);
		scene_send(&first);
		assert_int_equal(serve_all(OK), 0);
	}
}

static void hits_suit_each_client(void **state)
{
	(void)state;
	BEGIN(.first_routes = CACHED,
	      .service_keys = "cors: {origins: ['https://a.example', 'https://b.example']},");
	passed_reply(GET_WITH("/page/1", "Origin: https://a.example\r\n"),
		     CHUNKED "2\r\nok\r\n1\r\n!\r\n0\r\nX-Sum: 1\r\n\r\n");

	const char *reply = reply_to(GET_WITH("/page/1", "Origin: https://b.example\r\n"));
	assert_line(reply, "Access-Control-Allow-Origin: https://b.example");
	assert_lacks(reply, "a.example");
	assert_string_equal(body_of(reply), "ok!");

	reply = reply_to("HEAD /page/1 HTTP/1.0\r\nHost: shop\r\n\r\n");
	assert_line(reply, "Content-Length: 3");
	assert_line(reply, "Connection: close");
	assert_string_equal(body_of(reply), "");
	assert_int_equal(count_of(reply_to(PAGE PAGE PAGE), "\r\n\r\nok!"), 3);
}

static void the_reply_to_a_head_is_not_taken_for_the_page(void **state)
{
	(void)state;
	BEGIN(.first_routes = CACHED);
	passed_reply("HEAD /page/1 HTTP/1.1\r\nHost: shop\r\n\r\n",
		     "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n");
	assert_false(is_hit(PAGE));
}

static void conditions_are_answered_from_the_page_and_kept_from_its_fetch(void **state)
{
	static const char request[] =
		GET_WITH("/page/1", "If-None-Match: \"0\", W/\"1\"\r\nIf-Modified-Since: then\r\n");

	(void)state;
	BEGIN(.first_routes = CACHED);
	client_asking(request);
	struct peer server = accepted_server();

	assert_lacks(peer_read(&server), "If-");
	peer_send(&server, OK_WITH("ETag: \"1\"\r\n"));

	const char *reply = reply_to(request);
	assert_int_equal(status_of(reply), 304);
	assert_string_equal(body_of(reply), "");
	assert_int_equal(status_of(reply_to(GET_WITH("/page/1", "If-None-Match: \"2\"\r\n"))), 200);
}

#define IN(language) GET_WITH("/page/1", "Accept-Language: " language "\r\n")
#define VARIANT(body)                                                                  \
	"HTTP/1.1 200 OK\r\nVary: Accept\r\nvary: accept-language\r\nContent-Length: " \
	"2\r\n\r\n" body

static void each_variant_is_fetched_once(void **state)
{
	(void)state;
	BEGIN(.first_routes = CACHED);
	struct exchange fetch = exchange_of(new_client(), IN("en"));
	struct crowd english = crowd_asking(IN("en")), french = crowd_asking(IN("fr"));

	peer_send(&fetch.server, VARIANT("en"));
	peer_signal(&fetch.server, FIN | ACK);
	assert_int_equal(serve_all(VARIANT("fr")), 1);
	assert_all_get(&english, 200, "en");
	assert_all_get(&french, 200, "fr");
	assert_string_equal(body_of(reply_to(IN("en"))), "en");
	assert_false(is_hit(PAGE));
	assert_false(is_hit(GET_WITH("/page/1", "Accept_Language: en\r\n")));
	assert_false(is_hit(
		GET_WITH("/page/1", "Accept-Language: en\r\nConnection: Accept-Language\r\n")));
	assert_false(is_hit(GET_WITH("/page/1", "Accept-Language: en\r\nAccept: */*\r\n")));
}

static void a_compressed_page_goes_only_to_those_who_asked_alike(void **state)
{
	(void)state;
	BEGIN(.first_routes = CACHED);
	passed_reply(GET_WITH("/page/1", "Accept-Encoding: gzip\r\n"),
		     OK_WITH("Content-Encoding: gzip\r\n"));
	assert_false(is_hit(PAGE));
	assert_true(is_hit(GET_WITH("/page/1", "Accept-Encoding: gzip\r\n")));
}

static void a_private_reply_reaches_nobody_else(void **state)
{
	static const char *const replies[] = {
		OK_WITH("Cache-Control: max-age=9, Private\r\n"),
		OK_WITH("Cache-Control: public\r\nCache-Control: private=\"X-A\"\r\n"),
		OK_WITH("cache-control: no-store\r\n"),
		OK_WITH("Cache-Control: no-cache\r\n"),
		OK_WITH("Cache-Control: public\r\nSet-Cookie: uid=ann\r\n"),
		OK_WITH("Cache-Control: private; max-age=0\r\n"),
		OK_WITH("Cache-Control: max-age=0 no-store\r\n"),
		OK_WITH("CDN-Cache-Control: private\r\n"),
		OK_WITH("Surrogate-Control: no-store\r\n"),
		OK_WITH("Vary: Accept; Cookie\r\n"),
		OK_WITH("Vary: Accept, *\r\n"),
		OK_WITH("Vary: X-Forwarded-For\r\n"),
		OK_WITH("Cache-Control: public\r\nVary: X-Rushgate-User\r\n"),
		"HTTP/1.1 302 Found\r\nContent-Length: 2\r\n\r\nok",
		"HTTP/1.1 500 Oops\r\nSet-Cookie: uid=ann\r\nContent-Length: 2\r\n\r\nok",
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(replies); i++) {
		BEGIN(.first_routes = CACHED);
		struct exchange fetch = exchange_of(new_client(), PAGE);
		struct crowd crowd = crowd_asking(PAGE);

		peer_send(&fetch.server, replies[i]);
		peer_signal(&fetch.server, FIN | ACK);
		assert_string_equal(body_of(peer_read(&fetch.client)), "ok");
		assert_int_equal(serve_all("HTTP/1.1 200 OK\r\nSet-Cookie: a=b\r\nContent-Length: "
					   "3\r\n\r\nown"),
				 CROWD);
		assert_all_get(&crowd, 200, "own");
		assert_int_equal(events(CACHE_HITS), 0);
	}
}

static void after_a_private_reply_nobody_waits_until_one_can_be_shared(void **state)
{
	(void)state;
	BEGIN(.first_routes = CACHED);
	passed_reply(PAGE, OK_WITH("Set-Cookie: uid=new\r\n"));
	exchange_of(new_client(), PAGE);
	passed_reply(PAGE, OK);
	assert_true(is_hit(PAGE));
}

static const char *page_for(const char *user)
{
	return text(GET_WITH("/page/1", "Cookie: uid=%s%s\r\n"), user, proof_of(user, NO_EXPIRY));
}

#define BEGIN_WITH_USERS()                                                            \
	BEGIN(.first_routes = CACHED, .user = "{from: 'cookie:uid', verify: signed}", \
	      .top_keys = secret_key())

static void a_verified_users_page_is_their_own(void **state)
{
	(void)state;
	BEGIN_WITH_USERS();
	struct exchange fetch = exchange_of(new_client(), page_for("ann"));
	struct crowd strangers = crowd_asking(PAGE);

	peer_send(&fetch.server,
		  "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 3\r\n\r\nann");
	assert_int_equal(serve_all(OK), 1);
	assert_all_get(&strangers, 200, "ok");
	assert_false(is_hit(page_for("ann")));
	assert_string_equal(
		body_of(passed_reply(page_for("bob"),
				     "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nbob")),
		"bob");
	assert_string_equal(body_of(reply_to(PAGE)), "ok");
}

static void so_is_that_of_a_user_whom_only_the_backend_may_believe(void **state)
{
	(void)state;
	BEGIN_WITH_USERS();
	passed_reply(text(GET_WITH("/page/1", "Cookie: uid=ann%s\r\n"), proof_of("ann", 1)), OK);
	assert_false(is_hit(PAGE));
	passed_reply(text(GET_WITH("/page/2", "Cookie: uid=ann%s; uid=old\r\n"),
			  proof_of("ann", NO_EXPIRY)),
		     OK);
	assert_false(is_hit(GET("/page/2")));
}

static void unless_it_is_public(void **state)
{
	(void)state;
	BEGIN_WITH_USERS();
	passed_reply(page_for("ann"), OK_WITH("Cache-Control: max-age=0, public\r\n"));
	assert_true(is_hit(page_for("bob")));
	assert_true(is_hit(PAGE));
}

static void an_error_is_shared_with_those_who_wait_and_not_stored(void **state)
{
	(void)state;
	BEGIN(.first_routes = CACHED);
	struct exchange fetch = exchange_of(new_client(), PAGE);
	struct crowd crowd = crowd_asking(PAGE);

	peer_send(&fetch.server,
		  "HTTP/1.1 500 Oops\r\nConnection: close\r\nContent-Length: 4\r\n\r\noops");
	assert_all_get(&crowd, 500, "oops");
	assert_false(is_hit(PAGE));
}

static void the_fetch_goes_on_when_its_client_leaves(void **state)
{
	(void)state;
	BEGIN(.first_routes = CACHED);
	struct exchange fetch = exchange_of(new_client(), PAGE ADMITTED);
	struct crowd crowd = crowd_asking(PAGE);

	peer_signal(&fetch.client, RST);
	pour(&fetch.server, page_of(100000));
	assert_all_get(&crowd, 200, filler(100000));
	assert_int_equal(requests(ADMITTED), 1 + CROWD);
}

static void a_fetcher_that_reads_nothing_holds_up_nobody(void **state)
{
	(void)state;
	BEGIN(.first_routes = CACHED);
	struct exchange fetch = exchange_of(new_client(), PAGE);
	struct crowd crowd = crowd_asking(PAGE);

	pour(&fetch.server, page_of(LARGEST_PAGE_BYTES));
	assert_all_get(&crowd, 200, filler(LARGEST_PAGE_BYTES));
	assert_true(strcmp(body_of(peer_read(&fetch.client)), filler(LARGEST_PAGE_BYTES)) == 0);
}

static void fetchers_whose_clients_time_out_are_no_failure_of_the_backend(void **state)
{
	(void)state;
	BEGIN(.first_routes = CACHED, .top_keys = "timeouts: {send: 100ms}");
	struct exchange fetch = exchange_of(new_client(), PAGE);
	struct crowd crowd = crowd_asking(PAGE);
	unsigned served = 0;

	for (unsigned i = 0; i < 2; i++) {
		peer_send(&fetch.server, CHUNKED);
		scene_wait(100 * MS + 10 * NEWS_NS);
		fetch.server = accepted_server();
	}
	peer_send(&fetch.server, OK);
	scene_wait(NEWS_NS);
	for (unsigned i = 0; i < CROWD; i++)
		served += strstr(peer_read(&crowd.clients[i]), "\r\n\r\nok") != NULL;
	assert_int_equal(served, CROWD - 1);
}

static void waiters_may_leave(void **state)
{
	(void)state;
	BEGIN(.first_routes = CACHED);
	struct exchange fetch = exchange_of(new_client(), PAGE);
	struct crowd leaving = crowd_asking(PAGE), staying = crowd_asking(PAGE);

	for (unsigned i = 0; i < CROWD; i++)
		peer_signal(&leaving.clients[i], RST);
	peer_send(&fetch.server, "HTTP/1.1 200 OK\r\n\r\nuntil close");
	peer_signal(&fetch.server, FIN | ACK);
	assert_all_get(&staying, 200, "until close");
}

static void a_page_that_is_cut_short_is_fetched_once_more(void **state)
{
	static const char *const broken[] = {
		"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf",
		CHUNKED "4\r\nhalf\r\n",
		CHUNKED "4\r\nhalf\r\nnonsense\r\n",
		"HTTP/1.1 200 OK\r\n\r\nhalf",
		"HTTP/1.1 2",
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(broken); i++) {
		BEGIN(.first_routes = CACHED);
		struct exchange fetch = exchange_of(new_client(), PAGE);
		struct crowd crowd = crowd_asking(PAGE);

		peer_send(&fetch.server, broken[i]);
		peer_signal(&fetch.server, RST);
		assert_int_equal(serve_all(OK), 1);
		assert_all_get(&crowd, 200, "ok");
	}
}

static void when_the_second_fetch_fails_too_so_do_the_waiters(void **state)
{
	(void)state;
	BEGIN(.first_routes = CACHED);
	struct exchange fetch = exchange_of(new_client(), PAGE);
	struct crowd crowd = crowd_asking(PAGE);

	peer_signal(&fetch.server, RST);
	assert_int_equal(serve_all("nonsense\r\n\r\n"), 1);
	assert_all_get(&crowd, 502, NULL);
	assert_int_equal(status_of(passed_reply(PAGE, OK)), 200);
}

static void a_silent_backend_keeps_nobody_past_the_timeout(void **state)
{
	(void)state;
	BEGIN(.first_routes = CACHED, .top_keys = "timeouts: {backend: 200ms}");
	struct exchange fetch = exchange_of(new_client(), PAGE);
	struct crowd crowd = crowd_asking(PAGE);

	scene_wait(200 * MS);
	assert_all_get(&crowd, 504, NULL);
	assert_status(&fetch.client, 504);
}

static void a_waiter_tries_alone_when_a_page_trickles_on(void **state)
{
	(void)state;
	BEGIN(.first_routes = CACHED, .top_keys = "timeouts: {backend: 200ms}");
	struct exchange fetch = exchange_of(new_client(), PAGE);
	struct peer waiter = client_asking(PAGE);

	scene_wait(150 * MS);
	peer_send(&fetch.server, CHUNKED "1\r\na\r\n");
	assert_contains(peer_read(&fetch.client), "1\r\na\r\n");
	scene_wait(50 * MS);
	assert_int_equal(serve_all(OK), 1);
	assert_status(&waiter, 200);
}

static void a_page_too_large_to_keep_still_arrives_whole(void **state)
{
	enum {
		BYTES = 400000
	};
	static char reply[BYTES + 100], got[BYTES + 100];

	(void)state;
	for (unsigned is_counted = 0; is_counted < 2; is_counted++) {
		BEGIN(.first_routes = CACHED);
		struct exchange fetch = {
			client_asking("GET /page/1 HTTP/1.0\r\nHost: shop\r\n\r\n"),
			accepted_server()};
		char *end = got;

		client_asking(PAGE);
		strcpy(reply,
		       is_counted ? page_of(BYTES)
				  : text(CHUNKED "%x\r\n%s\r\n0\r\n\r\n", BYTES, filler(BYTES)));
		for (struct span rest = span_of(reply); !fetch.client.got_fin;
		     peer_read(&fetch.server)) {
			rest = span_after(rest, peer_write(&fetch.server, rest));
			end = stpcpy(end, peer_read(&fetch.client));
		}
		assert_true(strcmp(body_of(got), filler(BYTES)) == 0);
		assert_int_equal(serve_all(OK), 1);
		assert_int_equal(events(CACHE_FULL), 2);
	}
}

static void the_longest_unused_page_gives_way(void **state)
{
	(void)state;
	BEGIN(.first_routes = CACHED);
	for (unsigned i = 1; i <= 12; i++) {
		struct exchange fetch = exchange_of(new_client(), text(GET("/page/%u"), i));

		pour(&fetch.server, page_of(100000));
		peer_read(&fetch.client);
		assert_true(strcmp(body_of(reply_to(PAGE)), filler(100000)) == 0);
	}
	assert_false(is_hit(GET("/page/2")));
	assert_true(is_hit(GET("/page/12")));
	assert_int_equal(events(CACHE_FULL), 0);
}

static void pages_and_their_waiters_outlast_a_reload(void **state)
{
	(void)state;
	BEGIN(.first_routes = CACHED);
	struct exchange fetch = exchange_of(new_client(), PAGE);
	struct crowd crowd = crowd_asking(PAGE);

	RELOAD(.first_routes = "{path: /new}," CACHED,
	       .first_pools = "{name: new, servers: ['198.18.0.77:8080']},");
	peer_send(&fetch.server, OK_WITH("Connection: close\r\n"));
	assert_all_get(&crowd, 200, "ok");
	scene_wait(500 * MS);
	assert_true(is_hit(PAGE));
	RELOAD(.first_routes = "{name: page, path: '/page/{item}', cache: 100ms},");
	assert_false(is_hit(PAGE));
}

static void waiters_whose_route_is_removed_are_routed_anew(void **state)
{
	(void)state;
	BEGIN(.first_routes = CACHED);
	struct exchange fetch = exchange_of(new_client(), PAGE);
	struct crowd crowd = crowd_asking(PAGE);

	RELOAD(SHUFFLED);
	peer_signal(&fetch.server, RST);
	assert_int_equal(serve_all(OK), CROWD);
	assert_all_get(&crowd, 200, "ok");
}

static void a_stop_waits_for_the_waiters(void **state)
{
	(void)state;
	BEGIN(.first_routes = CACHED);
	struct exchange fetch = exchange_of(new_client(), PAGE);
	struct crowd crowd = crowd_asking(PAGE);

	assert_false(box_wind_down(scene.box));
	scene_wait(2 * SECONDS);
	peer_send(&fetch.server, OK);
	assert_all_get(&crowd, 200, "ok");
	assert_true(crowd.clients[0].got_fin);
}

static void waiters_leave_buffers_for_the_page_that_they_wait_for(void **state)
{
	static struct peer waiters[120];
	unsigned served = 0;

	(void)state;
	BEGIN(.lcores = 1, .first_routes = CACHED, .tables = {.buffer_megabytes = 1});
	struct exchange fetch = exchange_of(new_client(), PAGE);

	for (size_t i = 0; i < ARRAY_LENGTH(waiters); i++)
		waiters[i] =
			client_asking(text(GET_WITH("/page/1", "Cookie: %s\r\n"), filler(7000)));
	pour(&fetch.server, page_of(10000));
	scene_wait(NEWS_NS);
	for (size_t i = 0; i < ARRAY_LENGTH(waiters); i++) {
		unsigned status = status_of(peer_read(&waiters[i]));

		assert_true(status == 200 || status == 503);
		served += status == 200;
	}
	assert_in_range(served, 40, 80);
	assert_int_equal(events(CACHE_FULL), ARRAY_LENGTH(waiters) - served);
}

/* The reply to a request of the next story, whose body says for whom it was made. */
static void answer_by_chance(struct dice *dice)
{
	static const char *const heads[] = {
		"200 OK\r\nVary: Lang",   "200 OK\r\nVary: Lang",      "200 OK\r\nVary: Lang, Name",
		"500 Oops\r\nVary: Lang", "200 OK\r\nSet-Cookie: a=b", "302 Found",
	};
	struct peer server = accepted_server();
	const char *request = peer_read(&server), *name = strstr(request, "Name: ");
	size_t choice = dice_roll(dice) % (ARRAY_LENGTH(heads) + 1);

	if (name && choice < ARRAY_LENGTH(heads))
		peer_send(&server, text("HTTP/1.1 %s\r\nConnection: close\r\nContent-Length: "
					"4\r\n\r\n%c%c%.2s",
					heads[choice], request[strlen("GET /page/")],
					strstr(request, "Lang: ")[6],
					choice < 2 || choice == 3 ? "**" : name + 6));
	peer_signal(&server, RST);
}

static void whatever_happens_each_client_gets_a_reply_that_was_meant_for_it(void **state)
{
	static const char routes[] = "{name: page, path: '/page/*', cache: 3ms},";
	struct peer clients[40];

	(void)state;
	for (uint64_t seed = 0; seed < 20; seed++) {
		struct dice dice = {seed};
		uint64_t leavers = dice_roll(&dice);

		BEGIN(.first_routes = routes);
		for (unsigned i = 0; i < ARRAY_LENGTH(clients); i++) {
			clients[i] = client_asking(
				text(GET_WITH("/page/%u", "Lang: %u\r\nName: %02u\r\n"), i % 2,
				     i % 3, i));
			if (i > 1 && leavers >> (i - 2) & 1)
				peer_signal(&clients[i - 2], RST);
			if (dice_roll(&dice) % 20 == 0)
				RELOAD(.first_routes = dice_roll(&dice) % 4 ? routes : "");
			if (dice_roll(&dice) % 3 == 0 && peer_server_is_called())
				answer_by_chance(&dice);
			scene_wait(dice_roll(&dice) % MS);
		}
		for (unsigned round = 0; round < 10; round++)
			for (scene_wait(NEWS_NS); peer_server_is_called();)
				answer_by_chance(&dice);
		for (unsigned i = 0; i < ARRAY_LENGTH(clients); i++) {
			const char *reply = peer_read(&clients[i]);

			if (leavers >> i & 1 || status_of(reply) == 502)
				continue;
			assert_memory_equal(body_of(reply), text("%u%u", i % 2, i % 3), 2);
			if (strcmp(body_of(reply) + 2, "**") != 0)
				assert_string_equal(body_of(reply) + 2, text("%02u", i));
		}
		scene_drain();
	}
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(a_page_is_fetched_once_for_all_who_ask_meanwhile),
		STORY(it_is_served_for_the_routes_time_and_no_longer),
		STORY(a_page_is_its_host_and_whole_target),
		STORY(and_all_that_a_trusted_proxy_says_of_it),
		STORY(some_requests_pass_the_cache_by),
		STORY(hits_are_judged_like_any_request),
		STORY(a_hit_needs_no_backend_connection),
		STORY(readers_of_a_page_leave_the_admissions_to_orders),
		STORY(a_late_copy_of_a_miss_or_of_an_order_behind_a_hit_reaches_no_server),
		STORY(hits_suit_each_client),
		STORY(the_reply_to_a_head_is_not_taken_for_the_page),
		STORY(conditions_are_answered_from_the_page_and_kept_from_its_fetch),
		STORY(each_variant_is_fetched_once),
		STORY(a_compressed_page_goes_only_to_those_who_asked_alike),
		STORY(a_private_reply_reaches_nobody_else),
		STORY(after_a_private_reply_nobody_waits_until_one_can_be_shared),
		STORY(a_verified_users_page_is_their_own),
		STORY(so_is_that_of_a_user_whom_only_the_backend_may_believe),
		STORY(unless_it_is_public),
		STORY(an_error_is_shared_with_those_who_wait_and_not_stored),
		STORY(the_fetch_goes_on_when_its_client_leaves),
		STORY(a_fetcher_that_reads_nothing_holds_up_nobody),
		STORY(fetchers_whose_clients_time_out_are_no_failure_of_the_backend),
		STORY(waiters_may_leave),
		STORY(a_page_that_is_cut_short_is_fetched_once_more),
		STORY(when_the_second_fetch_fails_too_so_do_the_waiters),
		STORY(a_silent_backend_keeps_nobody_past_the_timeout),
		STORY(a_waiter_tries_alone_when_a_page_trickles_on),
		STORY(a_page_too_large_to_keep_still_arrives_whole),
		STORY(the_longest_unused_page_gives_way),
		STORY(pages_and_their_waiters_outlast_a_reload),
		STORY(waiters_whose_route_is_removed_are_routed_anew),
		STORY(a_stop_waits_for_the_waiters),
		STORY(waiters_leave_buffers_for_the_page_that_they_wait_for),
		STORY(whatever_happens_each_client_gets_a_reply_that_was_meant_for_it),
	};

	return TELL(stories);
}
