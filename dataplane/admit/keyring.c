/* OpenSSL 3's EVP and HMAC calls allocate for every message. These older ones do not. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include "admit/keyring.h"

#include <openssl/crypto.h>

#include "http/syntax.h"

#define INNER_PAD 0x36
#define OUTER_PAD 0x5c

static void begin_with_key(SHA256_CTX *state, struct span secret, uint8_t pad)
{
	uint8_t block[SHA256_CBLOCK] = {0};

	if (secret.length > sizeof(block))
		SHA256((const uint8_t *)secret.data, secret.length, block);
	else
		span_put((char *)block, secret);
	for (size_t i = 0; i < sizeof(block); i++)
		block[i] ^= pad;
	SHA256_Init(state);
	SHA256_Update(state, block, sizeof(block));
}

void keyring_init(struct keyring *keyring, const struct policy *policy,
		  const struct policy_secrets *secrets)
{
	keyring->count = secrets->count;
	for (unsigned i = 0; i < secrets->count; i++) {
		struct span secret = policy_span(policy, secrets->texts[i]);

		begin_with_key(&keyring->keys[i].inner, secret, INNER_PAD);
		begin_with_key(&keyring->keys[i].outer, secret, OUTER_PAD);
	}
}

static void sign_with(const struct keyring *keyring, unsigned key, struct signed_lines text,
		      uint8_t mac[MAC_BYTES])
{
	SHA256_CTX state = keyring->keys[key].inner;

	for (size_t i = 0; i < text.count; i++) {
		if (i > 0)
			SHA256_Update(&state, "\n", 1);
		SHA256_Update(&state, text.lines[i].data, text.lines[i].length);
	}
	SHA256_Final(mac, &state);
	state = keyring->keys[key].outer;
	SHA256_Update(&state, mac, MAC_BYTES);
	SHA256_Final(mac, &state);
}

void keyring_sign(const struct keyring *keyring, struct signed_lines text, uint8_t mac[MAC_BYTES])
{
	sign_with(keyring, 0, text, mac);
}

bool keyring_verifies(const struct keyring *keyring, struct signed_lines text,
		      const uint8_t mac[MAC_BYTES])
{
	for (unsigned key = 0; key < keyring->count; key++) {
		uint8_t expected[MAC_BYTES];

		sign_with(keyring, key, text, expected);
		if (CRYPTO_memcmp(expected, mac, MAC_BYTES) == 0)
			return true;
	}
	return false;
}

bool mac_from_hex(struct span hex, uint8_t mac[MAC_BYTES])
{
	if (hex.length != MAC_HEX_BYTES)
		return false;
	for (size_t i = 0; i < MAC_BYTES; i++) {
		int high = http_hex_value(hex.data[2 * i]),
		    low = http_hex_value(hex.data[2 * i + 1]);

		if (high < 0 || low < 0)
			return false;
		mac[i] = (uint8_t)(high << 4 | low);
	}
	return true;
}
