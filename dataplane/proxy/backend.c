/*
 * Takes an admitted request to a backend and its reply to the client.
 *
 * A request moves to another connection in two cases only: none of it was sent, or it is a GET,
 * HEAD or OPTIONS that met a pooled connection as the backend was closing it.
 */
#include "proxy/internal.h"
#include "proxy/server_tally.h"

static void drop_connection(struct proxy *proxy, struct session *session)
{
	if (session->upstream)
		upstream_abort(&proxy->upstreams, session->upstream);
	session->upstream = NULL;
}

/* One that its server has failed awaits no outcome. */
static bool leaves_an_orphan(const struct proxy *proxy, const struct session *session)
{
	const struct dispatch *dispatch = &session->exchange.dispatch;

	return session->phase == PHASE_AWAIT_REPLY && dispatch->holds_place &&
	       dispatch->awaits_outcome && !proxy->stop.has_begun;
}

void backend_abort(struct proxy *proxy, struct session *session)
{
	if (leaves_an_orphan(proxy, session))
		orphan_adopt(proxy, session);
	drop_connection(proxy, session);
	dispatch_end(proxy, session);
	queue_leave(proxy, session);
}

static bool fail(struct proxy *proxy, struct session *session, enum reply_kind reply)
{
	count_event(proxy->network->counters, reply == REPLY_BACKEND_TIMEOUT
						      ? EVENT_BACKEND_TIMEOUTS
						      : EVENT_BACKEND_FAILURES);
	tally_server_event(proxy->network, session->upstream, SERVER_FAILURES);
	dispatch_note_failure(proxy, session);
	return answer_begin(proxy, session, reply, 0);
}

/* With the reply begun, all we can do is make sure that the client sees it is not whole. */
static bool cut_short(struct proxy *proxy, struct session *session)
{
	const struct relay *download = &session->exchange.download;
	bool end_is_marked = download->writes_chunks || download->body.framing == HTTP_LENGTH;

	tally_server_event(proxy->network, session->upstream, SERVER_FAILURES);
	return end_is_marked ? session_close(proxy, session) : session_abort(proxy, session);
}

static bool connect_to_server(struct proxy *proxy, struct session *session, bool may_reuse)
{
	struct exchange *exchange = &session->exchange;

	drop_connection(proxy, session);
	if (UNLIKELY(exchange->pool == INDEX_GONE) ||
	    (exchange->server == INDEX_GONE && !dispatch_choose_server(proxy, session)))
		return fail(proxy, session, REPLY_BACKEND_FAILED);

	uint16_t server = exchange->server;
	if (may_reuse && session->protocol != PROTOCOL_TCP)
		session->upstream = upstream_take_idle(&proxy->upstreams, server, session);
	if (!session->upstream)
		session->upstream = upstream_open(&proxy->upstreams, server, session,
						  session_head_capacity(proxy));
	if (!session->upstream)
		return fail(proxy, session, REPLY_BACKEND_FAILED);
	if (may_reuse) /* otherwise it is the same request to the same server */
		tally_server_event(proxy->network, session->upstream, SERVER_REQUESTS);
	dispatch_watch_pace(proxy, session);
	session->wait = WAIT_NOTHING;
	return session_enter(session, PHASE_CONNECT);
}

static bool try_next_server(struct proxy *proxy, struct session *session, enum reply_kind failure)
{
	struct exchange *exchange = &session->exchange;
	uint16_t pool = exchange->pool;

	exchange->connect_failures += exchange->server != INDEX_GONE;
	dispatch_note_failure(proxy, session);
	if (pool == INDEX_GONE ||
	    exchange->connect_failures >= proxy->policy->pools[pool].servers.count ||
	    !dispatch_choose_server(proxy, session))
		return fail(proxy, session, failure);
	tally_server_event(proxy->network, session->upstream, SERVER_FAILURES);
	count_event(proxy->network->counters, EVENT_BACKEND_RETRIES);
	return connect_to_server(proxy, session, true);
}

static bool send_head(struct proxy *proxy, struct session *session,
		      const struct http_request *request)
{
	struct span head = request_forwarded_head(proxy, session, request);

	if (!tcp_write(proxy->tcp, &session->upstream->tcp, &head, 1))
		return false;
	session->exchange.backend_keeps_alive = !http_body_may_go_unread(request);
	if (!session->exchange.may_retry || !session->upstream->is_reused)
		request_drop_kept_head(proxy, session);
	return session_enter(session, PHASE_AWAIT_REPLY);
}

bool backend_seek_place(struct proxy *proxy, struct session *session)
{
	session->exchange.server = INDEX_GONE;
	if (UNLIKELY(!dispatch_take_place(proxy, session)))
		return queue_await_place(proxy, session);
	return connect_to_server(proxy, session, true);
}

bool backend_begin(struct proxy *proxy, struct session *session, const struct http_request *request)
{
	struct exchange *exchange = &session->exchange;

	pools_count_item(proxy->pooling.pools, exchange->route, exchange->dispatch.item,
			 proxy->network->now_ns);
	exchange->pool = dispatch_choose_pool(proxy, session);
	if (UNLIKELY(dispatch_refuses_fetch(proxy, session, request)))
		return answer_begin(proxy, session, REPLY_OVERLOADED, 0);
	backend_seek_place(proxy, session);
	if (session->upstream && session->upstream->is_reused)
		send_head(proxy, session, request); /* while it is still parsed */
	return true;
}

bool backend_step_connect(struct proxy *proxy, struct session *session)
{
	const struct tcp_endpoint *backend = &session->upstream->tcp;
	struct http_request request;

	if (backend->state == TCP_STATE_SYN_SENT)
		return false;
	if (tcp_input_has_ended(backend))
		return try_next_server(proxy, session, REPLY_BACKEND_FAILED);
	if (UNLIKELY(session->protocol == PROTOCOL_TCP)) {
		dispatch_note_success(proxy, session);
		return passage_open(proxy, session);
	}
	request_parse_kept_head(proxy, session, &request);
	return send_head(proxy, session, &request);
}

static enum relay_status run_upload(struct proxy *proxy, struct session *session)
{
	return relay_run(&session->exchange.upload, &proxy->relaying, &session->tcp,
			 &session->upstream->tcp);
}

static enum relay_status run_download(struct proxy *proxy, struct session *session)
{
	if (!caching_pass_stored(proxy, session))
		return RELAY_RUNNING;
	return relay_run(&session->exchange.download, &proxy->relaying, &session->upstream->tcp,
			 &session->tcp);
}

static bool pass_reply_head(struct proxy *proxy, struct session *session,
			    const struct http_response *response,
			    const struct http_recipient *recipient)
{
	struct span head = answer_forwarded_head(proxy, session, response, recipient);

	if (!tcp_write(proxy->tcp, &session->tcp, &head, 1))
		return false;
	tcp_consume(proxy->tcp, &session->upstream->tcp, (uint32_t)response->head.bytes.length);
	return true;
}

static bool on_interim_reply(struct proxy *proxy, struct session *session,
			     const struct http_response *response)
{
	struct exchange *exchange = &session->exchange;
	bool switches = response->status == 101;

	if (switches && !(exchange->wants_upgrade && response->head.upgrade))
		return fail(proxy, session, REPLY_BACKEND_FAILED);
	/* The client had its 100 from us, and HTTP/1.0 knows no interim reply. */
	if (response->status == 100 || exchange->is_http10) {
		tcp_consume(proxy->tcp, &session->upstream->tcp,
			    (uint32_t)response->head.bytes.length);
		return true;
	}
	if (!pass_reply_head(proxy, session, response,
			     &(struct http_recipient){.keep_alive = true}))
		return false;
	if (!switches)
		return true;
	tally_reply(proxy->network, session->upstream, response->status);
	dispatch_note_reply(proxy, session, response->status);
	dispatch_give_place_back(proxy, session); /* a tunnel is no request in flight */
	relay_start_tunnel(&exchange->upload);
	relay_start_tunnel(&exchange->download);
	return session_enter(session, PHASE_TUNNEL);
}

static bool on_final_reply(struct proxy *proxy, struct session *session,
			   const struct http_response *response)
{
	struct exchange *exchange = &session->exchange;
	enum http_framing framing = response->head.framing;

	if (framing == HTTP_CHUNKED || framing == HTTP_UNTIL_CLOSE)
		framing = exchange->is_http10 ? HTTP_UNTIL_CLOSE : HTTP_CHUNKED;
	exchange->keep_alive &= framing != HTTP_UNTIL_CLOSE;

	struct http_recipient recipient = {framing, exchange->is_http10, exchange->keep_alive};
	if (!pass_reply_head(proxy, session, response, &recipient))
		return false;
	tally_reply(proxy->network, session->upstream, response->status);
	dispatch_note_reply(proxy, session, response->status);
	exchange->backend_keeps_alive &= response->head.keep_alive;
	relay_start(&exchange->download, &response->head, framing == HTTP_CHUNKED);
	return session_enter(session, PHASE_RELAY_REPLY);
}

bool backend_step_await_reply(struct proxy *proxy, struct session *session)
{
	struct exchange *exchange = &session->exchange;
	struct tcp_endpoint *backend = &session->upstream->tcp;
	struct http_response response;

	if (run_upload(proxy, session) == RELAY_BROKEN) {
		exchange->keep_alive = false;
		return answer_begin(proxy, session, REPLY_INVALID, 0);
	}
	if (tcp_awaits_input(backend))
		return false;
	if (stream_length(&backend->receive.bytes) > 0) {
		request_drop_kept_head(proxy, session);
	} else if (exchange->may_retry) {
		count_event(proxy->network->counters, EVENT_BACKEND_RETRIES);
		exchange->may_retry = false;
		return connect_to_server(proxy, session, false);
	}
	if (tcp_send_room(proxy->tcp, &session->tcp) == 0)
		return false;

	enum http_parse parse = section_read_response(
		&exchange->head_reader, head_source(proxy, backend), exchange->is_head, &response);
	if (parse == HTTP_INCOMPLETE && !tcp_input_has_ended(backend))
		return false;
	if (parse != HTTP_COMPLETE)
		return fail(proxy, session, REPLY_BACKEND_FAILED);
	return response.status < 200 ? on_interim_reply(proxy, session, &response)
				     : on_final_reply(proxy, session, &response);
}

bool backend_step_relay_reply(struct proxy *proxy, struct session *session)
{
	enum relay_status upload = run_upload(proxy, session);
	enum relay_status download = run_download(proxy, session);

	if (download == RELAY_RUNNING)
		return false;
	if (download == RELAY_BROKEN) {
		count_event(proxy->network->counters, EVENT_BACKEND_FAILURES);
		return cut_short(proxy, session);
	}

	if (upload != RELAY_DONE)
		upstream_abort(&proxy->upstreams, session->upstream);
	else if (session->exchange.backend_keeps_alive)
		upstream_keep(&proxy->upstreams, session->upstream);
	else
		upstream_close(&proxy->upstreams, session->upstream);
	session->upstream = NULL;
	dispatch_end(proxy, session);
	return session_enter(session, PHASE_FINISH_BODY);
}

bool backend_step_tunnel(struct proxy *proxy, struct session *session)
{
	struct tcp_endpoint *backend = &session->upstream->tcp;
	enum relay_status upload = run_upload(proxy, session);
	enum relay_status download = run_download(proxy, session);

	if (upload == RELAY_BROKEN)
		return session_abort(proxy, session);
	if (download == RELAY_BROKEN ||
	    (download == RELAY_DONE && backend->state == TCP_STATE_CLOSED))
		return session_close(proxy, session);

	if (upload == RELAY_DONE)
		tcp_close(proxy->tcp, backend);
	if (download == RELAY_DONE)
		tcp_close(proxy->tcp, &session->tcp);
	return false;
}

void backend_time_out(struct proxy *proxy, struct session *session)
{
	if (session->phase == PHASE_QUEUED) {
		queue_turn_away(proxy, session);
	} else if (session->phase == PHASE_CONNECT) {
		try_next_server(proxy, session, REPLY_BACKEND_TIMEOUT);
	} else if (session->phase == PHASE_AWAIT_REPLY) {
		fail(proxy, session, REPLY_BACKEND_TIMEOUT);
	} else {
		count_event(proxy->network->counters, EVENT_BACKEND_TIMEOUTS);
		cut_short(proxy, session);
	}
}
