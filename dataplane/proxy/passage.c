/* `mode: tcp`: a connection is judged once, by its address, and then its bytes pass unread. */
#include "http/client.h"
#include "proxy/internal.h"

/* The judge takes requests. This one has no key, so every rule goes by the address. */
#define STAND_IN SPAN("GET / HTTP/1.0\r\n\r\n")

bool passage_step(struct proxy *proxy, struct session *session)
{
	struct http_request stand_in;

	http_parse_request(STAND_IN, POLICY_MAX_HEAD_BYTES, &stand_in);
	session->opening.stage = OPENING_DONE;
	session->exchange.wants_upgrade = true; /* it will be a tunnel */
	return request_judge(proxy, session, &stand_in);
}

/* Of a client that a balancer has named, we keep the address alone. */
static struct span write_preamble(const struct session *session, char *out)
{
	const struct flow *flow = &session->tcp.flow;
	bool is_direct = address_equal(&session->peer, &flow->remote);
	struct socket_address client = {session->peer, is_direct ? flow->remote_port : 0};
	struct socket_address listener = {flow->local, flow->local_port};

	return (struct span){out, proxy_protocol_write(out, &client, &listener)};
}

bool passage_open(struct proxy *proxy, struct session *session)
{
	struct span preamble = write_preamble(session, proxy->scratch.rewritten);

	if (!session->service->omits_proxy_protocol &&
	    !tcp_write(proxy->tcp, &session->upstream->tcp, &preamble, 1))
		return false;
	relay_start_tunnel(&session->exchange.upload);
	relay_start_tunnel(&session->exchange.download);
	return session_enter(session, PHASE_TUNNEL);
}
