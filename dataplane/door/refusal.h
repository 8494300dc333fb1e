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

/* Sends, remembers and counts a refusal. False, with nothing done, if it needs two segments. */
bool refusal_give(struct door *door, const struct visit *visit, const struct ruling *ruling,
		  uint8_t extra_style);

/* Sends the same bytes again, for a retransmitted request. */
void refusal_repeat(struct door *door, const struct visit *visit, const struct spent_cookie *spent);
