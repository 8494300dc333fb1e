/* Writes the heads that pass between client and backend, with what Rushgate adds to them. */
#include "admit/admission.h"
#include "http/additions.h"
#include "http/cors.h"
#include "http/fields.h"
#include "proxy/internal.h"

/* As of the admission, so that a proof which has expired since still names its user. */
static struct span verified_user(struct proxy *proxy, struct session *session,
				 const struct http_request *http)
{
	struct exchange *exchange = &session->exchange;
	struct admit_request request = {
		.service = session->service,
		.client = session->peer,
		.http = http,
		.has_body = exchange->was_judged_with_body,
	};
	struct admission admission;

	/* The judge has no secrets for a service that a reload has removed. */
	if (LIKELY(session->service->rules.user_proof == USER_UNVERIFIED) || session->held_policy)
		return SPAN("");
	if (request.has_body && http->head.framing != HTTP_NO_BODY)
		request.body = held_body_content(&exchange->held, &http->head,
						 &session->tcp.receive.bytes, proxy->scratch.body);
	admit_describe(proxy->judge, proxy->workspace, &request, exchange->notes.admitted_at_ns,
		       &admission);
	exchange->caching.is_for_user |= admission.offers_proof;
	return admission.user_is_verified ? admission.user : SPAN("");
}

OUT_OF_LINE static size_t forward_for_everybody(char *out, const struct http_request *request,
						const struct http_origin *origin)
{
	struct http_request unconditional = *request;

	http_withhold_conditions(&unconditional.head);
	return http_forward_request(out, &unconditional, origin);
}

struct span request_forwarded_head(struct proxy *proxy, struct session *session,
				   const struct http_request *request)
{
	struct http_origin origin = {
		.peer = session->peer,
		.is_trusted = session->peer_is_trusted,
		.is_secure = session_is_secure(session),
		.listener = {session->tcp.flow.local, session->tcp.flow.local_port},
		.client_header = policy_span(session_policy(proxy, session),
					     session->service->client_header),
		.user = verified_user(proxy, session, request),
	};
	char *text = proxy->scratch.rewritten;

	if (UNLIKELY(session->exchange.caching.page))
		return (struct span){text, forward_for_everybody(text, request, &origin)};
	return (struct span){text, http_forward_request(text, request, &origin)};
}

static struct http_cors_addition cors_for(const struct proxy *proxy, const struct session *session)
{
	const struct policy *policy = session_policy(proxy, session);
	const struct policy_service *service = session->service;
	const struct policy_origin *origin =
		cors_origin_marked(policy, service, session->exchange.notes.origin_mark);

	return (struct http_cors_addition){
		.applies = cors_applies(service),
		.origin = origin ? policy_span(policy, origin->text) : SPAN(""),
		.allowance = policy_span(policy, service->cors.allowance),
		.exposed = policy_span(policy, service->cors.exposed),
	};
}

static bool has_field(const struct http_head *head, struct span name)
{
	for (unsigned i = 0; i < head->field_count; i++)
		if (span_equal_any_case(http_field_name(head, i), name))
			return true;
	return false;
}

static struct http_token_addition token_for(const struct proxy *proxy,
					    const struct session *session,
					    const struct http_response *response,
					    char text[TOKEN_MAX_TEXT_BYTES])
{
	const struct policy *policy = proxy->policy;
	const struct exchange *exchange = &session->exchange;

	if (exchange->notes.token.expiry_s == 0 || exchange->route == INDEX_GONE ||
	    response->status / 100 != 2)
		return (struct http_token_addition){0};

	const struct token_grant *grant = &policy->routes[exchange->route].rules.grant;
	if (grant->step.length == 0 ||
	    (grant->condition.length > 0 &&
	     !has_field(&response->head, policy_span(policy, grant->condition))))
		return (struct http_token_addition){0};
	return (struct http_token_addition){
		.text = token_format(&exchange->notes.token, text),
		.name = policy_span(policy, grant->header),
		.is_cookie = grant->is_cookie,
		.is_secure = exchange->is_secure,
		.crosses_sites = session->service->cors.allows_credentials,
		.ttl_s = grant->ttl_s,
	};
}

OUT_OF_LINE static struct span with_additions(struct proxy *proxy, const struct session *session,
					      const struct http_response *response,
					      const struct http_recipient *recipient,
					      const struct page *page)
{
	char token[TOKEN_MAX_TEXT_BYTES], *text = proxy->scratch.rewritten;
	uint64_t now_ns = proxy->network->now_ns;
	struct http_additions additions = {
		.cors = cors_for(proxy, session),
		.token = token_for(proxy, session, response, token),
		.is_from_cache = page != NULL,
	};

	if (page && now_ns > page->settled_at_ns)
		additions.age_s = (uint32_t)((now_ns - page->settled_at_ns) / NS_PER_S);
	return (struct span){text,
			     http_forward_with_additions(text, response, recipient, &additions)};
}

struct span answer_forwarded_head(struct proxy *proxy, struct session *session,
				  const struct http_response *response,
				  const struct http_recipient *recipient)
{
	const struct exchange *exchange = &session->exchange;
	char *text = proxy->scratch.rewritten;
	bool is_final = response->status >= 200;

	if (UNLIKELY(exchange->caching.role == CACHING_FETCHES) && is_final)
		caching_take_reply(proxy, session, response);
	if (UNLIKELY(cors_applies(session->service) || exchange->notes.token.expiry_s) && is_final)
		return with_additions(proxy, session, response, recipient, NULL);
	return (struct span){text, http_forward_response(text, response, recipient)};
}

struct span answer_stored_head(struct proxy *proxy, const struct session *session,
			       const struct http_response *response,
			       const struct http_recipient *recipient)
{
	return with_additions(proxy, session, response, recipient, session->exchange.caching.page);
}
