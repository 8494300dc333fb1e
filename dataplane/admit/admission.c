#include "admit/admission.h"

#include "admit/judge.h"
#include "admit/token_mac.h"
#include "admit/user.h"

void admit_describe(const struct judge *judge, struct admit_workspace *workspace,
		    const struct admit_request *request, uint64_t now_ns,
		    struct admission *admission)
{
	struct http_scratch scratch = workspace_scratch(workspace);
	struct key_reader reader = {judge->policy, &judge->key, request, &scratch};
	struct route_match match;
	bool has_item = router_match(&judge->router, &reader, &match) == ROUTE_CHOSEN &&
			match.item.state == KEY_FOUND;
	struct user user = user_read(&reader, judge_user_keyring(judge, request->service),
				     judge_unix_s(judge, now_ns));

	*admission = (struct admission){
		.route = match.route,
		.user = user.name,
		.item = has_item ? match.item.text : SPAN(""),
		.user_is_verified = user.state == PROOF_GOOD &&
				    request->service->rules.user_proof != USER_UNVERIFIED,
		.offers_proof = user.state != PROOF_ABSENT &&
				request->service->rules.user_proof != USER_UNVERIFIED,
	};
	if (user.state == PROOF_GOOD)
		admission->user_hash = pools_hash(user.name);
	if (has_item) {
		admission->item_hash = pools_hash(admission->item);
		admission->item_key = lists_item_key(judge->lists, admission->item);
	}
}

struct token admit_mint_token(const struct judge *judge, struct admit_workspace *workspace,
			      const struct admission *admission, uint64_t now_ns)
{
	const struct token_grant *grant = &judge->policy->routes[admission->route].rules.grant;
	struct token_subject subject = {policy_span(judge->policy, grant->step), admission->user,
					admission->item};
	/* Rounded up, so that a token lasts no less than its ttl. */
	struct token token = {
		.expiry_s = judge_unix_s(judge, now_ns + NS_PER_S - 1) + grant->ttl_s,
		.nonce = hash_pair(&judge->rules.nonce_key, (uintptr_t)workspace,
				   workspace->tokens_minted++),
	};

	token_sign(&judge->rules.keyring, &subject, &token);
	return token;
}
