/*
 * One routed request before the rules of a sale. Each function answers one rule's question and
 * writes to no table; what several rules ask is worked out once. rules.c turns the answers into a
 * ruling, and explain_rules.c into words.
 */
#pragma once

#include "admit/judge.h"
#include "admit/user.h"

struct hearing {
	const struct judge *judge;
	const struct key_reader *reader;
	struct admit_case *prepared;
	const struct route_rules *rules; /* none while the route is in doubt */
	const struct timetable *timetable;
	uint64_t now_ns;
	int64_t unix_ns, unix_s;
	bool awaits_body; /* which could change an answer given so far */
	bool knows_user, knows_item;
	struct user user;
	struct span item;
};

void hearing_begin(struct hearing *hearing, const struct judge *judge,
		   struct admit_workspace *workspace, const struct key_reader *reader,
		   struct admit_case *prepared, uint64_t now_ns);

const struct user *hearing_user(struct hearing *hearing);
/* Whether the user, or the item, has not been found and may be in the body. */
bool hearing_lacks_user(struct hearing *hearing);
bool hearing_lacks_item(const struct hearing *hearing);

/* A rule has read the user, and a backend might find another than it did. */
static inline bool hearing_doubts_user(const struct hearing *hearing)
{
	return hearing->knows_user && hearing->user.state == PROOF_AMBIGUOUS;
}

/* For an admission that will name its user: to the backend, or in a token. */
void hearing_await_user(struct hearing *hearing);

bool hearing_is_blocked(struct hearing *hearing);
/* These two need a good user and an item. */
bool hearing_is_reserved(struct hearing *hearing);
bool hearing_has_bought(struct hearing *hearing);

/* Empty without an item. */
struct span hearing_item_text(struct hearing *hearing);
/* Unknown without an item. */
struct stock_level hearing_stock(const struct hearing *hearing);

bool hearing_demands_token(const struct hearing *hearing);
/* One that may yet come is good so far. Notes in the case a token that admission would spend. */
enum proof_state hearing_token(struct hearing *hearing);

/* Each notes in the case what admit_decide needs of its rule. */
void hearing_note_user(struct hearing *hearing);
void hearing_note_draw(struct hearing *hearing);
void hearing_note_stock(struct hearing *hearing, struct stock_level stock);
