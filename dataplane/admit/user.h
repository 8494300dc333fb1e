/* Finds out who sent a request: as the client says, or as a signed value or a JWT proves. */
#pragma once

#include "admit/keyring.h"
#include "admit/keys.h"
#include "admit/proof.h"

struct user {
	enum proof_state state;
	bool awaits_body;
	struct span name; /* empty unless good; borrows the request or the scratch */
};

/* `keyring` has the secrets of the request's service. */
struct user user_read(const struct key_reader *reader, const struct keyring *keyring,
		      int64_t now_s);
/* Checks no signature. If false, user_read finds neither a blocked user nor any doubt. */
bool user_may_be_blocked(const struct key_reader *reader, const struct lists *lists);
