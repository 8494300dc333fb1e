#include "admit/own_answer.h"

#include "admit/judge.h"
#include "common/replies.h"
#include "http/cors.h"
#include "http/fields.h"

/* It is counted under the route of the request that it announces. */
OUT_OF_LINE static struct ruling answer_preflight(const struct judge *judge,
						  struct admit_workspace *workspace,
						  const struct admit_request *request)
{
	struct http_request http = *request->http;
	struct admit_request announced = *request;
	struct admit_case routed;

	http.method = http_first_value(&http.head, CORS_ASKED_METHOD);
	announced.http = &http;
	admit_route(judge, workspace, &announced, &routed);
	return (struct ruling){
		.kind = RULING_REFUSE, .reply = REPLY_PREFLIGHT, .route = routed.ruling.route};
}

static bool redirects(const struct policy *policy, const struct admit_request *request,
		      const struct admit_case *routed, struct ruling *answer)
{
	uint16_t route = routed->ruling.route;

	if (!routed->knows_route || !policy->routes[route].answers.redirects)
		return false;

	struct span head =
		policy_span(policy, policy_reply_for(policy, route, REPLY_TO_HTTPS)->head);
	bool has_nowhere_to_go = request->http->host.length == 0 &&
				 memmem(head.data, head.length, BLANK_HOST, strlen(BLANK_HOST));

	*answer = (struct ruling){.kind = RULING_REFUSE,
				  .reply = has_nowhere_to_go ? REPLY_INVALID : REPLY_TO_HTTPS,
				  .route = route};
	return true;
}

bool own_answer_to_routed(const struct judge *judge, struct admit_workspace *workspace,
			  const struct admit_request *request, const struct admit_case *routed,
			  struct ruling *answer)
{
	if (!cors_is_preflight(request->service, request->http))
		return redirects(judge->policy, request, routed, answer);
	*answer = answer_preflight(judge, workspace, request);
	return true;
}

bool own_answer(const struct judge *judge, struct admit_workspace *workspace,
		const struct admit_request *request, bool is_secure, struct ruling *answer)
{
	struct admit_case routed;

	if (cors_is_preflight(request->service, request->http)) {
		*answer = answer_preflight(judge, workspace, request);
		return true;
	}
	if (is_secure || !judge->policy->answers.has_redirects)
		return false;
	admit_route(judge, workspace, request, &routed);
	return redirects(judge->policy, request, &routed, answer);
}
