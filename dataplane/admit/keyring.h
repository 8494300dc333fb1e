/* HMAC-SHA256 under the secrets of one file. A keyring is read-only once made. */
#pragma once

#include <openssl/sha.h>

#include "common/policy.h"

#define MAC_BYTES SHA256_DIGEST_LENGTH
#define MAC_HEX_BYTES ((size_t)2 * MAC_BYTES)

struct keyring {
	/* Each has taken its block of RFC 2104's padded key. */
	struct {
		SHA256_CTX inner, outer;
	} keys[POLICY_MAX_SECRETS];
	unsigned count;
};

/* What is signed: these parts, with a line feed between each two. */
struct signed_lines {
	const struct span *lines;
	size_t count;
};

#define SIGNED_LINES(...)                                    \
	((struct signed_lines){(struct span[]){__VA_ARGS__}, \
			       sizeof((struct span[]){__VA_ARGS__}) / sizeof(struct span)})

void keyring_init(struct keyring *keyring, const struct policy *policy,
		  const struct policy_secrets *secrets);
/* With the first secret. */
void keyring_sign(const struct keyring *keyring, struct signed_lines text, uint8_t mac[MAC_BYTES]);
/* With any of the secrets. */
bool keyring_verifies(const struct keyring *keyring, struct signed_lines text,
		      const uint8_t mac[MAC_BYTES]);

/* Takes either case. */
bool mac_from_hex(struct span hex, uint8_t mac[MAC_BYTES]);
