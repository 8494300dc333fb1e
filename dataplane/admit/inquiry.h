/* What the files that explain a request share. */
#pragma once

#include "admit/hearing.h"
#include "common/log.h"
#include "common/observing.h"

#define SOURCES_TEXT_BYTES 256

/* For "%.*s". */
#define NAME(policy, text) (int)(text).length, policy_span(policy, text).data

struct inquiry {
	struct judge *judge;
	struct admit_request request;
	bool is_secure;
	struct key_reader reader;
	struct route_match match;
	enum route_outcome routing;
	struct admit_case prepared;
	struct hearing hearing;
	uint64_t now_ns;
	struct explanation *explanation;
};

/* `verdict` is VERDICT_ADMITTED if the rule has no objection. */
PRINTF_LIKE(5)
void explanation_add(struct explanation *explanation, const char *rule, enum verdict verdict,
		     bool is_dry_run, const char *format, ...);

#define FIND(inquiry, rule, verdict, ...)                      \
	explanation_add((inquiry)->explanation, rule, verdict, \
			(inquiry)->request.service->dry_run, __VA_ARGS__)

const char *list_sources(const struct policy *policy, struct policy_range sources,
			 char text[SOURCES_TEXT_BYTES]);

/* explain_rules.c: each adds the findings of its rule, if the request meets it. */
void explain_blocked_user(struct inquiry *inquiry);
void explain_schedule(struct inquiry *inquiry);
void explain_user(struct inquiry *inquiry);
void explain_parameters(struct inquiry *inquiry);
void explain_sold_out(struct inquiry *inquiry);
void explain_reservation(struct inquiry *inquiry);
void explain_purchase_limit(struct inquiry *inquiry);
void explain_token(struct inquiry *inquiry);
void explain_ban(struct inquiry *inquiry);
void explain_lottery(struct inquiry *inquiry);
void explain_stock_window(struct inquiry *inquiry);
void explain_grant(struct inquiry *inquiry);

/* explain_answers.c. If the first returns true, no rule judges the request. */
bool explain_own_answer(struct inquiry *inquiry, struct admit_workspace *workspace,
			struct ruling *answer);
void explain_cors(struct inquiry *inquiry);
void explain_cache(struct inquiry *inquiry);
