#include "common/replies.h"

const struct policy_reply *policy_reply_for(const struct policy *policy, uint16_t route,
					    enum reply_kind kind)
{
	struct policy_range own = {0};

	if (route < policy->route_count)
		own = policy->routes[route].answers.replies;
	for (unsigned i = own.first; i < own.first + own.count; i++)
		if (policy->answers.replies[i].kind == kind)
			return &policy->answers.replies[i].reply;
	return &policy->replies[kind];
}

uint16_t policy_reply_status(const struct policy *policy, const struct policy_reply *reply)
{
	struct span head = policy_span(policy, reply->head);
	uint16_t status = 0;

	for (size_t i = strlen("HTTP/1.1 "); i < MIN(head.length, strlen("HTTP/1.1 200")); i++)
		status = (uint16_t)(status * 10 + head.data[i] - '0');
	return status;
}

static bool valid_text(const struct policy *policy, struct policy_text text, uint32_t most)
{
	return text.length <= most && (uint64_t)text.offset + text.length <= policy->text_length;
}

static bool valid_lines(const struct policy *policy, struct policy_text text)
{
	return valid_text(policy, text, POLICY_MAX_REPLY_HEAD_BYTES);
}

static bool is_boolean(const bool *flag)
{
	return *(const unsigned char *)flag <= 1;
}

static bool valid_reply(const struct policy *policy, const struct policy_reply *reply)
{
	if (reply->stamp_count > POLICY_MAX_REPLY_STAMPS)
		return false;
	for (unsigned i = 0; i < reply->stamp_count; i++)
		if ((uint64_t)reply->stamps[i] + REPLY_STAMP_BYTES > reply->body.length)
			return false;
	return valid_lines(policy, reply->head) && is_boolean(&reply->quotes_request) &&
	       valid_text(policy, reply->body, POLICY_MAX_REPLY_BODY_BYTES);
}

static bool valid_cors(const struct policy *policy, const struct policy_cors *cors)
{
	return cors->origins.first + cors->origins.count <= policy->answers.origin_count &&
	       is_boolean(&cors->allows_credentials) &&
	       valid_text(policy, cors->allowance, POLICY_MAX_ALLOWANCE_BYTES) &&
	       valid_text(policy, cors->exposed, POLICY_MAX_EXPOSED_BYTES) &&
	       valid_lines(policy, cors->refusal_lines) &&
	       valid_lines(policy, cors->preflight_lines);
}

static bool valid_route(const struct policy *policy, const struct route_answers *route)
{
	return route->replies.first + route->replies.count <= policy->answers.reply_count &&
	       is_boolean(&route->redirects);
}

bool policy_replies_are_valid(const struct policy *policy)
{
	const struct policy_answers *answers = &policy->answers;
	bool valid = is_boolean(&answers->has_any) && is_boolean(&answers->has_redirects);

	if (answers->reply_count > POLICY_MAX_ROUTE_REPLIES ||
	    answers->origin_count > POLICY_MAX_ORIGINS)
		return false;
	for (unsigned i = 0; i < REPLY_COUNT; i++)
		valid &= valid_reply(policy, &policy->replies[i]) &&
			 valid_reply(policy, &policy->short_replies[i]);
	for (unsigned i = 0; i < answers->reply_count; i++)
		valid &= valid_reply(policy, &answers->replies[i].reply);
	for (unsigned i = 0; i < answers->origin_count; i++)
		valid &= valid_text(policy, answers->origins[i].text, POLICY_MAX_ORIGIN_BYTES);
	for (unsigned i = 0; i < policy->service_count; i++)
		valid &= valid_cors(policy, &policy->services[i].cors);
	for (unsigned i = 0; i < policy->route_count; i++)
		valid &= valid_route(policy, &policy->routes[i].answers) &&
			 policy->routes[i].rules.grant.header.length <= POLICY_MAX_TOKEN_NAME_BYTES;
	return valid;
}
