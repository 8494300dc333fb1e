/*
 * Plays against a server on memif, where nothing is lost or reordered, so every reply is known
 * beforehand. Exits with a description at the first that is wrong or missing.
 */
#pragma once

#include "memif.h"
#include "play.h"

enum script {
	SCRIPT_ECHO,         /* a frame of the least size, which comes back as it went */
	SCRIPT_IGNORED,      /* a SYN from a blacklisted address, which gets nothing */
	SCRIPT_SYN,          /* a SYN and its SYN-ACK */
	SCRIPT_SOLD_OUT,     /* SYN, ACK, request and FIN; SYN-ACK, refusal and ACK */
	SCRIPT_RATE_LIMITED, /* the same, for the limited item */
	SCRIPT_BUSY,         /* the same, as a signed user and for an item on sale */
};

struct score lockstep_play(struct memif *link, struct crowd *crowd, enum script script,
			   const struct order *order);
