/* What Rushgate vouches for: the user toward a backend, and a token toward a client. */
#include "unit/engine/asking.h"
#include "unit/engine/signed.h"

#define VERIFIED "{from: ['cookie:uid', 'form:uid'], verify: signed}"
#define STEPS(issue)                                                                    \
	"{name: cart, path: /cart, token: {issue: {step: pay, ttl: 2min, " issue "}}}," \
	"{name: pay, path: /pay, token: {require: {step: pay, in: ['header:St', 'cookie:st']}}},"
#define FORGERIES                                                                  \
	"X-Rushgate-User: eve\r\nx_rushgate_user: eve\r\nX.RUSHGATE-USER: eve\r\n" \
	"X~Rushgate+User: eve\r\nConnection: X-Rushgate-User\r\n"

static const char *forwarded(const char *request)
{
	struct peer client = client_asking(request);
	struct peer server = accepted_server();

	(void)client;
	return peer_read(&server);
}

static void the_backend_is_told_the_verified_user_and_no_other(void **state)
{
	(void)state;
	for (unsigned is_trusted = 0; is_trusted < 2; is_trusted++) {
		BEGIN(.user = VERIFIED, .top_keys = secret_key(),
		      .service_keys = is_trusted ? TRUSTED : "");
		const char *request =
			forwarded(text(GET_WITH("/", FORGERIES "Cookie: uid=ann%s\r\n"),
				       proof_of("ann", NO_EXPIRY)));

		assert_line(request, "X-Rushgate-User: ann");
		assert_lacks(request, ": eve");
		request = forwarded(text(GET_WITH("/", FORGERIES "Cookie: uid=bob%s\r\n"),
					 proof_of("ann", NO_EXPIRY)));
		assert_null(strcasestr(request, "rushgate"));
	}
}

static void a_user_that_nothing_proves_is_not_vouched_for(void **state)
{
	(void)state;
	BEGIN();
	assert_null(
		strcasestr(forwarded(GET_WITH("/", FORGERIES "Cookie: uid=ann\r\n")), "rushgate"));
}

static void a_trailer_cannot_name_the_user(void **state)
{
	(void)state;
	BEGIN();
	const char *request =
		forwarded("POST / HTTP/1.1\r\nHost: shop\r\nTransfer-Encoding: chunked\r\n\r\n"
			  "0\r\nX-Rushgate-User: eve\r\nX_Rushgate_User: eve\r\nX-Sum: 1\r\n\r\n");

	assert_string_equal(body_of(request), "0\r\nX-Sum: 1\r\n\r\n");
}

static void a_name_stays_one_value_whatever_it_holds(void **state)
{
	(void)state;
	BEGIN(.user = VERIFIED, .top_keys = secret_key());
	assert_line(forwarded(text(GET_WITH("/", "Cookie: uid=a%%20b%%25%%C3%%A9@c%s\r\n"),
				   proof_of("a b%é@c", NO_EXPIRY))),
		    "X-Rushgate-User: a%20b%25%C3%A9@c");
}

static void a_user_in_the_body_is_named_though_the_proof_expires_on_the_way(void **state)
{
	(void)state;
	BEGIN(.user = VERIFIED, .top_keys = secret_key(),
	      .first_routes = "{path: /mine, require: user},");
	const char *proof = proof_of("ann", (unsigned)(scene_now() / SECONDS) + 1);

	scene_wait(scene_now() / SECONDS * SECONDS + 900 * MS - scene_now());
	client_asking(text("POST /mine HTTP/1.1\r\nHost: shop\r\nContent-Type: "
			   "application/x-www-form-urlencoded\r\n"
			   "Content-Length: %zu\r\n\r\nuid=ann%s",
			   strlen(proof) + 7, proof));
	struct peer server = peer_server(telling->first_sequence);

	scene_wait(150 * MS);
	peer_accept(&server);
	assert_line(peer_read(&server), "X-Rushgate-User: ann");
}

/* Lasts until the next call. */
static const char *token_after(const char *reply, const char *mark)
{
	static char token[128];

	assert_contains(reply, mark);
	assert_int_equal(sscanf(strstr(reply, mark) + strlen(mark), "%127[0-9a-f.]", token), 1);
	return token;
}

static void a_successful_reply_carries_the_token_that_the_next_step_takes(void **state)
{
	(void)state;
	BEGIN(.top_keys = secret_key(), .first_routes = STEPS("in: 'header:St'"));
	const char *reply =
		passed_reply(GET_WITH("/cart", "Cookie: uid=ann\r\n"),
			     OK_WITH("st: theirs\r\nCache-Control: public, max-age=60\r\n"
				     "X-Accel-Expires: 60\r\nA-CDN-Cache-Control: public\r\n"));
	const char *token = token_after(reply, "\r\nSt: ");

	assert_lacks(reply, "theirs");
	assert_lacks(reply, "public");
	assert_lacks(reply, "Expires");
	assert_line(reply, "Cache-Control: no-store");
	assert_int_equal(
		status_of(reply_to(text(GET_WITH("/pay", "Cookie: uid=bob\r\nSt: %s\r\n"), token))),
		403);
	assert_int_equal(
		status_of(passed_reply(
			text(GET_WITH("/pay", "Cookie: uid=ann\r\nSt: %s\r\n"), token), OK)),
		200);
}

static void other_replies_carry_none(void **state)
{
	static const char *const replies[] = {
		OK,
		"HTTP/1.1 302 Found\r\nX-Ok: 1\r\nContent-Length: 0\r\n\r\n",
		"HTTP/1.1 103 Hints\r\nX-Ok: 1\r\n\r\nHTTP/1.1 409 No\r\nX-Ok: 1\r\n\r\n",
		"nonsense\r\n\r\n",
	};

	(void)state;
	BEGIN(.top_keys = secret_key(),
	      .first_routes = STEPS("in: 'header:St', when: 'header:X-Ok'"));
	for (size_t i = 0; i < ARRAY_LENGTH(replies); i++)
		assert_lacks(passed_reply(GET_WITH("/cart", "Cookie: uid=ann\r\n"), replies[i]),
			     "St:");
	assert_contains(passed_reply(GET_WITH("/cart", "Cookie: uid=ann\r\n"),
				     "HTTP/1.1 204 No Content\r\nx-ok: 1\r\n\r\n"),
			"\r\nSt: ");
}

static void a_token_can_be_a_cookie(void **state)
{
	(void)state;
	BEGIN(.top_keys = secret_key(), .first_routes = STEPS("in: 'cookie:st'"),
	      .service_keys = TRUSTED "cors: {origins: 'https://a.example', credentials: true},");
	const char *reply = passed_reply(GET_WITH("/cart", "Cookie: uid=ann\r\n"),
					 OK_WITH("Set-Cookie: cart=1\r\n"));
	const char *token = token_after(reply, "\r\nSet-Cookie: st=");

	assert_line(reply, "Set-Cookie: cart=1");
	assert_contains(reply, "; Path=/; Max-Age=120; HttpOnly; SameSite=Lax\r\n");
	assert_int_equal(status_of(passed_reply(
				 text(GET_WITH("/pay", "Cookie: uid=ann; st=%s\r\n"), token), OK)),
			 200);
	assert_contains(
		passed_reply(GET_WITH("/cart", "Cookie: uid=ann\r\nX-Forwarded-Proto: https\r\n"),
			     OK),
		"; HttpOnly; Secure; SameSite=None\r\n");
}

static void a_page_of_another_origin_may_read_and_send_the_token(void **state)
{
	(void)state;
	BEGIN(.top_keys = secret_key(), .first_routes = STEPS("in: 'header:St'"),
	      .service_keys = "cors: {origins: 'https://a.example', headers: X-A},");
	assert_line(passed_reply(GET_WITH("/cart", "Origin: https://a.example\r\n"), OK),
		    "Access-Control-Expose-Headers: Retry-After, St");
	assert_line(reply_to("OPTIONS /pay HTTP/1.1\r\nHost: shop\r\nOrigin: https://a.example\r\n"
			     "Access-Control-Request-Method: GET\r\n\r\n"),
		    "Access-Control-Allow-Headers: X-A, St");
}

static void each_reader_of_a_cached_page_gets_a_token_of_their_own(void **state)
{
	(void)state;
	BEGIN(.top_keys = secret_key(),
	      .first_routes = "{path: /page, cache: 1s, token: {issue: {step: pay, ttl: 2min, in: "
			      "'cookie:st'}}}," STEPS("in: 'header:St'"));
	passed_reply(GET_WITH("/page", "Cookie: uid=ann\r\n"), OK_WITH("ETag: \"1\"\r\n"));

	const char *reply =
		reply_to(GET_WITH("/page", "Cookie: uid=bob\r\nIf-None-Match: \"1\"\r\n"));
	const char *token = token_after(reply, "Set-Cookie: st=");

	assert_int_equal(count_of(reply, "Set-Cookie"), 1);
	assert_int_equal(events(CACHE_HITS), 1);
	assert_int_equal(status_of(passed_reply(
				 text(GET_WITH("/pay", "Cookie: uid=bob; st=%s\r\n"), token), OK)),
			 200);
}

static void a_token_outlasts_a_reload_unless_its_route_is_removed(void **state)
{
	(void)state;
	BEGIN(.top_keys = secret_key(), .first_routes = STEPS("in: 'header:St'"));
	struct exchange first = exchange_of(new_client(), GET_WITH("/cart", "Cookie: uid=ann\r\n"));
	struct exchange second =
		exchange_of(new_client(), GET_WITH("/cart", "Cookie: uid=ann\r\n"));

	RELOAD(.top_keys = secret_key(), .first_routes = "{path: /new}," STEPS("in: 'header:St'"));
	peer_send(&first.server, OK);
	assert_contains(peer_read(&first.client), "\r\nSt: ");
	RELOAD(SHUFFLED);
	peer_send(&second.server, OK);
	assert_string_equal(peer_read(&second.client), OK);
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(the_backend_is_told_the_verified_user_and_no_other),
		STORY(a_user_that_nothing_proves_is_not_vouched_for),
		STORY(a_trailer_cannot_name_the_user),
		STORY(a_name_stays_one_value_whatever_it_holds),
		STORY(a_user_in_the_body_is_named_though_the_proof_expires_on_the_way),
		STORY(a_successful_reply_carries_the_token_that_the_next_step_takes),
		STORY(other_replies_carry_none),
		STORY(a_token_can_be_a_cookie),
		STORY(a_page_of_another_origin_may_read_and_send_the_token),
		STORY(each_reader_of_a_cached_page_gets_a_token_of_their_own),
		STORY(a_token_outlasts_a_reload_unless_its_route_is_removed),
	};

	return TELL(stories);
}
