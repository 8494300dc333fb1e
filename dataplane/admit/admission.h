/* What the proxy needs to know of a request besides its ruling. Nothing here writes to a table. */
#pragma once

#include "admit/admit.h"
#include "admit/token.h"

/* The texts borrow the request and the workspace, until that is next used. */
struct admission {
	uint16_t route;
	struct span user; /* empty if there is none, or its proof is bad */
	struct span item; /* empty if there is none */
	bool user_is_verified;
	bool offers_proof; /* of a user, good or not: a backend may believe what we do not */
	/* From pools_hash, and so the same on every box; 0 for one that is empty. */
	uint64_t user_hash, item_hash;
	uint64_t item_key; /* from lists_item_key */
};

/* Reads the request anew, signature and all: call it only where its answer is needed. */
void admit_describe(const struct judge *judge, struct admit_workspace *workspace,
		    const struct admit_request *request, uint64_t now_ns,
		    struct admission *admission);

/* For a route whose `rules.grant` has a step. The token's life begins now. */
struct token admit_mint_token(const struct judge *judge, struct admit_workspace *workspace,
			      const struct admission *admission, uint64_t now_ns);
