/*
 * A refusal from the door: one segment with FIN, written over the request. It is never two,
 * because a client that got the first would not retransmit, and nothing here could resend the
 * second.
 */
#pragma once

#include "door/door.h"

#define DOOR_WINDOW UINT16_MAX

/* Joins the bits of enum http_reply_style: use the short built-in reply, which always fits. */
#define REFUSAL_BUILT_IN 0x80
/* And these count the reloads that have reworded the reply. */
#define REFUSAL_WORDING_STEP 0x20
#define REFUSAL_WORDING_BITS ((DOOR_WORDINGS - 1) * REFUSAL_WORDING_STEP)

/* Sends, remembers and counts a refusal. False, with nothing done, if it needs two segments. */
bool refusal_give(struct door *door, const struct visit *visit, const struct ruling *ruling,
		  uint8_t extra_style);

/* Sends the same bytes again, for a retransmitted request. */
void refusal_repeat(struct door *door, const struct visit *visit, const struct spent_cookie *spent);

/* Before the door takes another policy: keeps the replies that it changes, for refusal_repeat. */
void refusal_change_wording(struct door *door, const struct policy *next);
