/* Signs and checks tokens. */
#pragma once

#include "admit/keyring.h"
#include "admit/proof.h"
#include "admit/token.h"

/* What a token is bound to. The user and the item may be empty. */
struct token_subject {
	struct span step, user, item;
};

/* Fills in the MAC. */
void token_sign(const struct keyring *keyring, const struct token_subject *subject,
		struct token *token);
/* A good token's expiry and MAC go to `token`. */
enum proof_state token_check(const struct keyring *keyring, const struct token_subject *subject,
			     struct span text, int64_t now_s, struct token *token);
