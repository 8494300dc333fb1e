/* The findings on what Rushgate answers itself, or adds to a reply. */
#include "admit/inquiry.h"
#include "admit/own_answer.h"
#include "http/caching.h"
#include "http/cors.h"
#include "http/fields.h"

static const char *reason_to_answer(const struct inquiry *inquiry, enum reply_kind reply)
{
	const struct admit_request *request = &inquiry->request;

	if (reply == REPLY_TO_HTTPS)
		return "the request came without TLS, and the route redirects it to HTTPS";
	if (reply == REPLY_INVALID)
		return "the route redirects to HTTPS, and the request names no host";
	return cors_origin_of(inquiry->judge->policy, request->service, &request->http->head)
		       ? "a preflight from an allowed origin; no rule judges it"
		       : "a preflight from an origin that is not listed, so its answer allows "
			 "nothing";
}

bool explain_own_answer(struct inquiry *inquiry, struct admit_workspace *workspace,
			struct ruling *answer)
{
	struct explanation *explanation = inquiry->explanation;

	if (explanation->is_dropped ||
	    !own_answer(inquiry->judge, workspace, &inquiry->request, inquiry->is_secure, answer))
		return false;

	enum verdict verdict = reply_descriptions[answer->reply].verdict;
	explanation_add(explanation, answer->reply == REPLY_PREFLIGHT ? "cors" : "redirect",
			verdict, false, "%s", reason_to_answer(inquiry, answer->reply));
	if (!verdict_is_refusal(verdict))
		explanation->findings[explanation->finding_count - 1].outcome = FINDING_ANSWERS;
	return true;
}

void explain_cors(struct inquiry *inquiry)
{
	const struct admit_request *request = &inquiry->request;
	const struct http_head *head = &request->http->head;

	if (!cors_applies(request->service) || http_first_value(head, CORS_ORIGIN).length == 0)
		return;
	FIND(inquiry, "cors", VERDICT_ADMITTED, "%s",
	     cors_origin_of(inquiry->judge->policy, request->service, head)
		     ? "the origin is allowed to read the reply"
		     : "the origin is not listed, so a browser will hide the reply from its page");
}

void explain_cache(struct inquiry *inquiry)
{
	uint32_t cache_ms = inquiry->judge->policy->routes[inquiry->match.route].answers.cache_ms;

	if (cache_ms == 0 || inquiry->routing == ROUTE_INVALID)
		return;
	if (http_may_use_cache(inquiry->request.http))
		FIND(inquiry, "cache", VERDICT_ADMITTED,
		     "a page that may be shared is served from memory for %g s", cache_ms / 1000.0);
	else
		FIND(inquiry, "cache", VERDICT_ADMITTED,
		     "passed by: it serves only GET and HEAD with a Host and without a body, "
		     "Authorization, Range, If-Match or If-Unmodified-Since");
}
