#include "admit/token_mac.h"

#include <inttypes.h>
#include <stdio.h>

#define MOST_NONCE_BYTES 64

_Static_assert(sizeof((struct token){0}.mac) == MAC_BYTES, "a token holds a whole MAC");

/* Only the item can hold a line feed, and it comes last, so no two subjects sign the same bytes. */
#define TOKEN_LINES(subject, stamp) \
	SIGNED_LINES(SPAN("token"), stamp, (subject)->step, (subject)->user, (subject)->item)

/* "EXPIRY.NONCE" */
static struct span format_stamp(const struct token *token, char text[TOKEN_MAX_TEXT_BYTES])
{
	int length = snprintf(text, TOKEN_MAX_TEXT_BYTES, "%" PRId64 ".%016" PRIx64,
			      token->expiry_s, token->nonce);

	return (struct span){text, (size_t)length};
}

struct span token_format(const struct token *token, char text[TOKEN_MAX_TEXT_BYTES])
{
	static const char digits[] = "0123456789abcdef";
	size_t length = format_stamp(token, text).length;

	text[length++] = '.';
	for (size_t i = 0; i < MAC_BYTES; i++) {
		text[length++] = digits[token->mac[i] >> 4];
		text[length++] = digits[token->mac[i] & 15];
	}
	return (struct span){text, length};
}

void token_sign(const struct keyring *keyring, const struct token_subject *subject,
		struct token *token)
{
	char text[TOKEN_MAX_TEXT_BYTES];
	struct span stamp = format_stamp(token, text);

	keyring_sign(keyring, TOKEN_LINES(subject, stamp), token->mac);
}

static bool is_nonce(struct span nonce)
{
	for (size_t i = 0; i < nonce.length; i++) {
		char c = ascii_lower(nonce.data[i]);

		if (!(c >= '0' && c <= '9') && !(c >= 'a' && c <= 'z') && c != '-' && c != '_')
			return false;
	}
	return nonce.length > 0 && nonce.length <= MOST_NONCE_BYTES;
}

enum proof_state token_check(const struct keyring *keyring, const struct token_subject *subject,
			     struct span text, int64_t now_s, struct token *token)
{
	struct span stamp = text, signature, nonce;

	if (!proof_take_last_part(&stamp, &signature) || !mac_from_hex(signature, token->mac))
		return PROOF_MALFORMED;

	struct span expiry = stamp;
	if (!proof_take_last_part(&expiry, &nonce) || !is_nonce(nonce) ||
	    !proof_read_expiry(expiry, &token->expiry_s))
		return PROOF_MALFORMED;
	if (now_s >= token->expiry_s)
		return PROOF_EXPIRED;
	return keyring_verifies(keyring, TOKEN_LINES(subject, stamp), token->mac) ? PROOF_GOOD
										  : PROOF_FORGED;
}
