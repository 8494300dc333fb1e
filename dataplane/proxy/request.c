/* Reads a request from a client's connection and brings it before the judge. */
#include "admit/admission.h"
#include "admit/own_answer.h"
#include "http/client.h"
#include "http/cors.h"
#include "http/reply.h"
#include "proxy/internal.h"

static void record(struct proxy *proxy, const struct admit_request *request, uint16_t route,
		   enum verdict verdict, enum verdict would_be)
{
	struct network *network = proxy->network;

	count_request(network->counters, route, verdict);
	if (UNLIKELY(would_be != VERDICT_ADMITTED))
		COUNTER_ADD(network->counters->dry_run[route][would_be], 1);
	if (sampler_is_due(proxy->sampler, verdict, network->now_ns))
		sampler_take(proxy->sampler,
			     &(struct sampled_request){proxy->judge, proxy->workspace, request,
						       route, verdict, would_be},
			     network->now_ns);
}

static bool refuse(struct proxy *proxy, struct session *session,
		   const struct admit_request *request, enum reply_kind reply,
		   uint32_t retry_after_s)
{
	record(proxy, request, session->exchange.route, reply_descriptions[reply].verdict,
	       VERDICT_ADMITTED);
	return answer_begin(proxy, session, reply, retry_after_s);
}

/* Nobody can tell where the next request would start, so the connection ends with the reply. */
static bool refuse_unreadable(struct proxy *proxy, struct session *session, enum reply_kind reply)
{
	struct admit_request unread = {.service = session->service, .client = session->peer};

	session->exchange.route = policy_unmatched_route(session->service);
	session->exchange.keep_alive = false;
	session->exchange.upload.status = RELAY_BROKEN;
	return refuse(proxy, session, &unread, reply, 0);
}

static bool await_more(struct proxy *proxy, struct session *session)
{
	if (!tcp_input_has_ended(&session->tcp))
		return false;
	/* Some clients put a line end after their last body. */
	if (stream_length(&session->tcp.receive.bytes) <= SPAN("\r\n").length)
		return session_close(proxy, session);
	return refuse_unreadable(proxy, session, REPLY_INVALID);
}

bool request_step_preamble(struct proxy *proxy, struct session *session)
{
	struct stream *input = &session->tcp.receive.bytes;
	struct span bytes = stream_view(input, MIN(stream_length(input), PROXY_PROTOCOL_MAX_BYTES),
					proxy->scratch.gathered);
	size_t length;
	enum http_parse parse = proxy_protocol_parse(bytes, &length, &session->peer);

	if (parse == HTTP_INCOMPLETE)
		return await_more(proxy, session);
	if (parse != HTTP_COMPLETE)
		return refuse_unreadable(proxy, session, REPLY_INVALID);

	/* Such a balancer passes on headers as the client wrote them. */
	session->peer_is_trusted = policy_trusts(proxy->policy, session->service, &session->peer);
	roster_charge_to(&proxy->roster, session, &session->peer);
	tcp_consume(proxy->tcp, &session->tcp, (uint32_t)length);
	return session_enter(session, PHASE_HEAD);
}

void request_parse_kept_head(struct proxy *proxy, struct session *session,
			     struct http_request *request)
{
	struct span head = stream_view(&session->tcp.receive.bytes,
				       session->exchange.kept_head_bytes, proxy->scratch.gathered);

	/* It was within the limit when it came, which a reload may have lowered since. */
	http_parse_request(head, POLICY_MAX_HEAD_BYTES, request);
}

void request_drop_kept_head(struct proxy *proxy, struct session *session)
{
	session->exchange.may_retry = false;
	/* Only the reply will say which of its fields choose the page. */
	if (UNLIKELY(session->exchange.caching.role == CACHING_FETCHES) ||
	    session->exchange.kept_head_bytes == 0)
		return;
	tcp_consume(proxy->tcp, &session->tcp, session->exchange.kept_head_bytes);
	session->exchange.kept_head_bytes = 0;
}

/* A client that gets no 100 sends its body anyway, after a while. */
static void invite_body(struct proxy *proxy, struct session *session)
{
	if (session->exchange.owes_continue)
		tcp_write(proxy->tcp, &session->tcp, &HTTP_CONTINUE, 1);
	session->exchange.owes_continue = false;
}

static struct address identify_client(struct proxy *proxy, struct session *session,
				      const struct http_request *http)
{
	if (!session->peer_is_trusted || session->service->client_naming != CLIENT_IN_HEADER)
		return session->peer;

	struct address client =
		http_forwarded_client(proxy->policy, session->service, http, &session->peer);
	roster_charge_to(&proxy->roster, session, &client);
	return client;
}

/* Only a miss needs what a backend's request needs, and finds any lack of that by itself. */
OUT_OF_LINE static bool goes_to_cache(const struct proxy *proxy,
				      const struct admit_request *request)
{
	struct admit_case routed;

	admit_route(proxy->judge, proxy->workspace, request, &routed);
	return routed.knows_route && caching_applies(proxy, routed.ruling.route, request->http);
}

/* EVENT_COUNT if there is room; else what to count if the judge would have admitted. */
static enum counted_event shortage_toward_backend(const struct proxy *proxy,
						  const struct session *session)
{
	if (!session->has_admitted &&
	    !spent_has_room_to_admit(proxy->spent, proxy->network->now_ns))
		return EVENT_ADMISSIONS_FULL;
	/* A tunnel may rightly be silent for minutes, so it gets none of the last connections. */
	if (!upstreams_have_room(&proxy->upstreams) ||
	    (session->exchange.wants_upgrade && upstreams_are_scarce(&proxy->upstreams)))
		return EVENT_BACKENDS_FULL;
	return EVENT_COUNT;
}

static enum counted_event shortage(const struct proxy *proxy, const struct session *session,
				   const struct admit_request *request)
{
	if (session->exchange.waiter.is_turned_away)
		return EVENT_QUEUE_REFUSALS;

	enum counted_event lack = shortage_toward_backend(proxy, session);
	if (lack != EVENT_COUNT && !goes_to_cache(proxy, request))
		return lack;
	return cap_refuses_request(proxy, session, &request->client) ? EVENT_CONNECTIONS_CAPPED
								     : EVENT_COUNT;
}

/* Mints the route's token, if it has one. Returns whether the request offers proof of a user. */
OUT_OF_LINE static bool describe(struct proxy *proxy, struct session *session,
				 const struct admit_request *request)
{
	struct exchange *exchange = &session->exchange;
	uint64_t now_ns = proxy->network->now_ns;
	struct admission admission;

	admit_describe(proxy->judge, proxy->workspace, request, now_ns, &admission);
	admission.route = exchange->route;
	if (proxy->policy->routes[exchange->route].rules.grant.step.length > 0)
		exchange->notes.token =
			admit_mint_token(proxy->judge, proxy->workspace, &admission, now_ns);
	return admission.offers_proof;
}

/* From here on, no late copy of the connection's first segment can bring the request again. */
static bool pass_to_backend(struct proxy *proxy, struct session *session,
			    const struct http_request *http)
{
	if (!session->has_admitted) {
		spent_record_admission(proxy->spent, session->tcp.flow_hash,
				       session->tcp.send.initial, proxy->network->now_ns);
		cap_count_admission(proxy, session);
	}
	session->has_admitted = true;
	return backend_begin(proxy, session, http);
}

bool request_pass_miss_on(struct proxy *proxy, struct session *session,
			  const struct http_request *http)
{
	enum counted_event lack = shortage_toward_backend(proxy, session);

	if (lack == EVENT_COUNT)
		return pass_to_backend(proxy, session, http);
	count_event(proxy->network->counters, lack);
	return answer_begin(proxy, session, REPLY_OVERLOADED, 0);
}

static bool pass_on(struct proxy *proxy, struct session *session,
		    const struct admit_request *request)
{
	struct exchange *exchange = &session->exchange;
	bool is_cached = caching_applies(proxy, exchange->route, request->http);
	bool is_for_user = false;

	exchange->notes.admitted_at_ns = proxy->network->now_ns;
	exchange->was_judged_with_body = request->has_body;
	if (proxy->policy->routes[exchange->route].rules.grant.step.length > 0 ||
	    (is_cached && session->service->rules.user_proof != USER_UNVERIFIED))
		is_for_user = describe(proxy, session, request);
	return is_cached ? caching_begin(proxy, session, request->http, is_for_user)
			 : pass_to_backend(proxy, session, request->http);
}

static bool let_in(struct proxy *proxy, struct session *session,
		   const struct admit_request *request, enum verdict would_be)
{
	session->owes_reply = true;
	record(proxy, request, session->exchange.route, VERDICT_ADMITTED, would_be);
	invite_body(proxy, session);
	return pass_on(proxy, session, request);
}

static bool is_oversized(const struct proxy *proxy, const struct exchange *exchange)
{
	return exchange->held.content_bytes > proxy->policy->sizes.inspected_body_bytes ||
	       exchange->held.scanned - exchange->kept_head_bytes > most_held_wire_bytes(proxy);
}

static bool hold_body(struct proxy *proxy, struct session *session,
		      const struct admit_request *request)
{
	if (request->body_is_too_large)
		return refuse(proxy, session, request, REPLY_BODY_TOO_LARGE, 0);
	invite_body(proxy, session);
	return session_enter(session, PHASE_HELD_BODY);
}

static bool judge(struct proxy *proxy, struct session *session, const struct http_request *http,
		  bool body_is_whole)
{
	struct exchange *exchange = &session->exchange;
	bool is_too_large = is_oversized(proxy, exchange) ||
			    http->head.content_length > proxy->policy->sizes.inspected_body_bytes;
	struct admit_request request = {
		.service = session->service,
		.client = identify_client(proxy, session, http),
		.http = http,
		.has_body = body_is_whole && !is_too_large,
		.body_is_too_large = is_too_large,
		.skips_pool = exchange->waiter.has_turn,
	};

	if (request.has_body && http->head.framing != HTTP_NO_BODY)
		request.body = held_body_content(&exchange->held, &http->head,
						 &session->tcp.receive.bytes, proxy->scratch.body);
	if (body_is_whole)
		tcp_defer_ack(proxy->tcp, &session->tcp);

	enum counted_event lack = shortage(proxy, session, &request);
	struct ruling ruling;

	if (LIKELY(!proxy->policy->answers.has_any) ||
	    !own_answer(proxy->judge, proxy->workspace, &request, exchange->is_secure, &ruling))
		ruling = admit(proxy->judge, proxy->workspace, &request,
			       lack == EVENT_COUNT ? ADMIT_SPEND : ADMIT_CHECK,
			       proxy->network->now_ns);
	exchange->route = ruling.route;
	if (ruling.is_offence)
		admit_note_offence(proxy->judge, proxy->workspace, &request,
				   proxy->network->now_ns);
	if (ruling.kind == RULING_REFUSE)
		return refuse(proxy, session, &request, ruling.reply, ruling.retry_after_s);
	if (ruling.kind == RULING_NEEDS_BODY)
		return hold_body(proxy, session, &request);
	dispatch_note_keys(proxy, session, &request);
	if (lack == EVENT_COUNT && UNLIKELY(ruling.must_wait))
		return queue_await_verdict(proxy, session);
	if (lack == EVENT_COUNT)
		return let_in(proxy, session, &request, ruling.would_be);
	count_event(proxy->network->counters, lack);
	return refuse(proxy, session, &request, REPLY_OVERLOADED, 0);
}

bool request_judge(struct proxy *proxy, struct session *session, const struct http_request *http)
{
	return judge(proxy, session, http, true);
}

static void note_head(struct session *session, const struct http_request *http)
{
	struct exchange *exchange = &session->exchange;
	const struct http_head *head = &http->head;

	exchange->kept_head_bytes = (uint32_t)head->bytes.length;
	exchange->is_secure = session_is_secure(session) ||
			      (session->peer_is_trusted && http_forwarded_securely(head));
	exchange->is_http10 = head->is_http10;
	exchange->keep_alive = head->keep_alive;
	exchange->wants_upgrade = head->upgrade;
	exchange->may_retry = http->is_retryable && head->framing == HTTP_NO_BODY;
	exchange->owes_continue = http->expects_continue &&
				  stream_length(&session->tcp.receive.bytes) == head->bytes.length;
	held_body_start(&exchange->held, head);
	relay_start(&exchange->upload, head, head->framing == HTTP_CHUNKED);
}

/* Also of a head that cannot be read to its end, so that the page can read why. */
static void note_origin(const struct proxy *proxy, struct session *session,
			const struct http_head *head)
{
	const struct policy_origin *origin = cors_origin_of(proxy->policy, session->service, head);

	session->exchange.notes.origin_mark = origin ? origin->mark : 0;
}

bool request_step_head(struct proxy *proxy, struct session *session)
{
	struct exchange *exchange = &session->exchange;
	struct http_request http;

	if (tcp_awaits_input(&session->tcp))
		return false;
	/* A client that reads no replies gets no more of them. */
	if (tcp_send_room(proxy->tcp, &session->tcp) == 0)
		return false;

	http.head.field_count = 0;
	enum http_parse parse = section_read_request(&exchange->head_reader,
						     head_source(proxy, &session->tcp), &http);
	if (parse == HTTP_INCOMPLETE)
		return await_more(proxy, session);
	exchange->is_head = http.is_head;
	if (UNLIKELY(cors_applies(session->service)))
		note_origin(proxy, session, &http.head);
	if (parse != HTTP_COMPLETE)
		return refuse_unreadable(proxy, session, http_reply_for_parse(parse));

	/* A client that has taken every earlier reply starts afresh. */
	if (!tcp_is_sending(&session->tcp))
		pace_restart(&session->pace, &session->tcp);
	note_head(session, &http);
	exchange->keep_alive &= !proxy->stop.has_begun;
	enum held_state body = held_body_scan(&exchange->held, &session->tcp.receive.bytes);
	if (body == HELD_MALFORMED || (body == HELD_PARTIAL && tcp_input_has_ended(&session->tcp)))
		return refuse_unreadable(proxy, session, REPLY_INVALID);
	return judge(proxy, session, &http, body == HELD_WHOLE);
}

bool request_step_held_body(struct proxy *proxy, struct session *session)
{
	struct exchange *exchange = &session->exchange;
	enum held_state body = held_body_scan(&exchange->held, &session->tcp.receive.bytes);
	struct http_request http;

	if (body == HELD_MALFORMED)
		return refuse_unreadable(proxy, session, REPLY_INVALID);
	if (body == HELD_PARTIAL && !is_oversized(proxy, exchange))
		return await_more(proxy, session);

	request_parse_kept_head(proxy, session, &http);
	return judge(proxy, session, &http, body == HELD_WHOLE);
}
