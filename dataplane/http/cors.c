#include "http/cors.h"

#include "http/fields.h"

const struct policy_origin *cors_origin_of(const struct policy *policy,
					   const struct policy_service *service,
					   const struct http_head *head)
{
	const struct policy_origin *allowed = &policy->answers.origins[service->cors.origins.first];
	struct span origin = http_first_value(head, CORS_ORIGIN);

	for (unsigned i = 0; origin.length > 0 && i < service->cors.origins.count; i++) {
		struct span text = policy_span(policy, allowed[i].text);

		if (span_equal(text, origin) || span_equal(text, SPAN("*")))
			return &allowed[i];
	}
	return NULL;
}

const struct policy_origin *cors_origin_marked(const struct policy *policy,
					       const struct policy_service *service, uint64_t mark)
{
	const struct policy_origin *allowed = &policy->answers.origins[service->cors.origins.first];

	for (unsigned i = 0; mark != 0 && i < service->cors.origins.count; i++)
		if (allowed[i].mark == mark)
			return &allowed[i];
	return NULL;
}

bool cors_is_preflight(const struct policy_service *service, const struct http_request *request)
{
	return cors_applies(service) && span_equal(request->method, SPAN("OPTIONS")) &&
	       http_first_value(&request->head, CORS_ORIGIN).length > 0 &&
	       http_first_value(&request->head, CORS_ASKED_METHOD).length > 0;
}
