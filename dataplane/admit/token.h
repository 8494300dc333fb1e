/* The tokens that lead from one step of a purchase to the next. docs/tokens.md has the format. */
#pragma once

#include "common/span.h"

#define TOKEN_MAX_TEXT_BYTES 96

/* One that Rushgate has minted. It borrows nothing, so it outlasts its request and a reload. */
struct token {
	int64_t expiry_s; /* 0: there is none */
	uint64_t nonce;
	uint8_t mac[32];
};

/* The text holds only digits, a to f, and dots. */
struct span token_format(const struct token *token, char text[TOKEN_MAX_TEXT_BYTES]);
