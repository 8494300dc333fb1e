/* Steps a session through its phases, and ends it. */
#include "proxy/internal.h"
#include "tls/channel.h"

/* A window moves by whole segments, so it needs this much beyond what must fit. */
#define WINDOW_SLACK_BYTES 2048

/* Backends are near. With more, a few downloads at once would overrun a receive ring. */
#define MOST_BACKEND_WINDOW_BYTES (256u << 10)

void proxy_set_protocol(struct tcp_endpoint *client, enum listener_protocol protocol)
{
	struct session *session = CONTAINER_OF(client, struct session, tcp);

	session->protocol = (uint8_t)protocol;
	session->opening.stage = protocol == PROTOCOL_HTTP ? OPENING_DONE : OPENING_NEW;
}

bool session_close(struct proxy *proxy, struct session *session)
{
	caching_leave(proxy, session);
	handshake_leave_queue(proxy, session);
	backend_abort(proxy, session);
	tcp_close(proxy->tcp, &session->tcp);
	return session_enter(session, PHASE_CLOSING);
}

bool session_abort(struct proxy *proxy, struct session *session)
{
	caching_leave(proxy, session);
	handshake_leave_queue(proxy, session);
	backend_abort(proxy, session);
	if (session->tcp.state != TCP_STATE_CLOSED)
		spent_record_reset(proxy->spent, session->tcp.flow_hash, session->tcp.receive.next,
				   proxy->network->now_ns, proxy->network->counters);
	tcp_abort(proxy->tcp, &session->tcp);
	return session_enter(session, PHASE_ENDED);
}

void session_evict(struct proxy *proxy, struct session *session)
{
	count_event(proxy->network->counters, EVENT_CONNECTIONS_EVICTED);
	proxy_abandon(proxy, &session->tcp);
}

static void remember(struct proxy *proxy, const struct session *session, uint32_t cookie,
		     uint16_t sequence_span)
{
	struct spent_cookie entry = {
		.cookie = cookie, .sequence_span = sequence_span, .reply = SPENT_ON_CONNECTION};

	spent_record_refusal(proxy->spent, session->tcp.flow_hash, &entry, proxy->network->now_ns,
			     proxy->network->counters);
}

/*
 * Once our FIN is acknowledged the client has everything. A spent cookie then lets the door
 * acknowledge whatever else it sends, in place of FIN-WAIT-2 and TIME-WAIT.
 */
static bool step_closing(struct proxy *proxy, struct session *session)
{
	struct tcp_endpoint *client = &session->tcp;

	tcp_consume(proxy->tcp, client, stream_length(&client->receive.bytes));
	if (tcp_is_sending(client))
		return false;
	if (session->closed_first)
		remember(proxy, session, client->send.next - 2, 1);
	return session_enter(session, PHASE_ENDED);
}

/* Text that a handshake has left behind it, or that has come since. */
static void decrypt(struct proxy *proxy, struct session *session)
{
	if (session->opening.stage != OPENING_DONE || channel_receive(&session->tcp))
		return;
	count_event(proxy->network->counters, EVENT_TLS_BAD_RECORDS);
	if (session->phase < PHASE_CLOSING)
		session_close(proxy, session);
}

static bool step_head(struct proxy *proxy, struct session *session)
{
	if (LIKELY(session->opening.stage == OPENING_DONE))
		return request_step_head(proxy, session);
	return session_is_secure(session) ? handshake_step(proxy, session)
					  : passage_step(proxy, session);
}

static bool step(struct proxy *proxy, struct session *session)
{
	switch (session->phase) {
	case PHASE_PREAMBLE:
		return request_step_preamble(proxy, session);
	case PHASE_HEAD:
		return step_head(proxy, session);
	case PHASE_HELD_BODY:
		return request_step_held_body(proxy, session);
	case PHASE_CONNECT:
		return backend_step_connect(proxy, session);
	case PHASE_AWAIT_REPLY:
		return backend_step_await_reply(proxy, session);
	case PHASE_RELAY_REPLY:
		return backend_step_relay_reply(proxy, session);
	case PHASE_OWN_REPLY:
		if (UNLIKELY(session->protocol == PROTOCOL_TCP))
			return session_abort(proxy, session); /* its only way to say no */
		return answer_step_own_reply(proxy, session);
	case PHASE_AWAIT_PAGE:
		return caching_step_await_page(proxy, session);
	case PHASE_SEND_PAGE:
		return caching_step_send_page(proxy, session);
	case PHASE_FINISH_BODY:
		return answer_step_finish_body(proxy, session);
	case PHASE_TUNNEL:
		return backend_step_tunnel(proxy, session);
	case PHASE_CLOSING:
		return step_closing(proxy, session);
	case PHASE_QUEUED:
	case PHASE_ENDED:
		break;
	}
	return false;
}

static void end(struct proxy *proxy, struct session *session)
{
	/* A late copy of the first segment must not open the connection a second time. */
	if (!session->has_admitted)
		remember(proxy, session, session->tcp.send.initial, 0);
	if (UNLIKELY(session->held_policy))
		session_release_policy(session);
	timer_stop(&session->timer);
	tcp_release(proxy->tcp, &session->tcp);
	if (UNLIKELY(session_is_secure(session)))
		handshake_end(proxy, session);
	roster_give_back(&proxy->roster, session);
}

uint32_t session_head_capacity(const struct proxy *proxy)
{
	return proxy->policy->sizes.head_bytes + WINDOW_SLACK_BYTES;
}

/* A window cannot be taken back, and what follows the body would lie in it. */
static uint32_t upload_capacity(const struct proxy *proxy, const struct session *session,
				uint32_t least)
{
	const struct http_body *body = &session->exchange.upload.body;
	uint64_t share = buffer_pool_share(&proxy->tcp->buffers);

	if (body->framing == HTTP_LENGTH)
		share = MIN(share, body->remaining);
	return (uint32_t)MAX(least, share);
}

/* A leg may run ahead by about what the other leg can take. */
static void size_windows(struct proxy *proxy, struct session *session)
{
	struct tcp_stack *tcp = proxy->tcp;
	uint32_t head = session_head_capacity(proxy);
	uint32_t from_client = MAX(head, UINT16_MAX);

	if (session->phase == PHASE_HELD_BODY)
		from_client = head + most_held_wire_bytes(proxy);
	else if (session->exchange.upload.status == RELAY_RUNNING && session->upstream)
		from_client = upload_capacity(proxy, session, from_client);
	/* The last byte that must fit cannot be read until all of its record has come. */
	if (UNLIKELY(session->tcp.layer))
		from_client += TLS_MOST_RECORD_BYTES;
	tcp_set_receive_capacity(tcp, &session->tcp, from_client);

	if (session->phase == PHASE_RELAY_REPLY || session->phase == PHASE_TUNNEL) {
		uint32_t onward = tcp_send_limit(tcp, &session->tcp);

		tcp_set_receive_capacity(tcp, &session->upstream->tcp,
					 MAX(head, MIN(onward, MOST_BACKEND_WINDOW_BYTES)));
	}
}

static enum session_standing standing_of(const struct session *session)
{
	if (session->owes_reply)
		return STANDING_IN_FLIGHT;
	if (session->phase == PHASE_HEAD && session->opening.stage == OPENING_DONE &&
	    tcp_buffers_held(&session->tcp) == 0)
		return STANDING_IDLE;
	return STANDING_UNFINISHED;
}

/* A reset ends everything at once. A finished close may leave a tunnel's last bytes to pass on. */
static bool client_is_gone(const struct session *session)
{
	return session->tcp.state == TCP_STATE_CLOSED && session->phase < PHASE_CLOSING &&
	       !(session->phase == PHASE_TUNNEL && session->exchange.download.status == RELAY_DONE);
}

void session_advance(struct proxy *proxy, struct session *session)
{
	session_follow_policy(proxy, session);
	if (client_is_gone(session) && !caching_outlives_client(session))
		session_abort(proxy, session);
	if (UNLIKELY(session->tcp.layer))
		decrypt(proxy, session);
	while (step(proxy, session))
		;
	if (UNLIKELY(session->tcp.layer))
		channel_flush(&session->tcp);
	if (session->phase == PHASE_ENDED) {
		end(proxy, session);
		return;
	}

	session->closed_first |= session->tcp.state == TCP_STATE_FIN_WAIT_1;
	if (!session->upstream && session->phase != PHASE_OWN_REPLY &&
	    session->phase != PHASE_QUEUED && session->exchange.caching.role == CACHING_NONE &&
	    !tcp_is_sending(&session->tcp))
		session->owes_reply = false;
	size_windows(proxy, session);
	roster_place(&proxy->roster, session, standing_of(session));
	if (session->standing == STANDING_UNFINISHED && cap_evicts_unfinished(proxy, session)) {
		count_event(proxy->network->counters, EVENT_CONNECTIONS_EVICTED);
		session_abort(proxy, session);
		end(proxy, session);
		return;
	}
	timeouts_watch(proxy, session);
}
