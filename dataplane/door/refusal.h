/*
 * A refusal from the door: one segment with FIN, written over the request. It is never two,
 * because a client that got the first would not retransmit, and nothing here could resend the
 * second. A preflight's answer and a redirect go the same way.
 */
#pragma once

#include "door/door.h"

#define DOOR_WINDOW UINT16_MAX

/* Sends, remembers and counts a refusal. False, with nothing done, if it needs two segments. */
bool refusal_give(struct door *door, const struct visit *visit, const struct ruling *ruling);

/* The same with the short built-in reply, which is sent even into a smaller window. */
void refusal_give_built_in(struct door *door, const struct visit *visit,
			   const struct ruling *ruling);

/* Sends the same bytes again, for a retransmitted request. */
void refusal_repeat(struct door *door, const struct visit *visit, const struct spent_cookie *spent);

/* For when the door takes another policy. */
void refusal_forget_texts(struct door *door);
