/* A secret, and users that it has signed, for the stories that need them. */
#pragma once

#include <openssl/hmac.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "unit/engine/story.h"

#define SECRET "a secret that is long enough to sign with"
#define NO_EXPIRY 4000000000u

/* For `top_keys`. */
static inline const char *secret_key(void)
{
	static char key[64];

	if (!key[0]) {
		int file = memfd_create("secret", 0);

		assert_int_equal(write(file, SECRET, strlen(SECRET)), strlen(SECRET));
		snprintf(key, sizeof(key), "secret_file: /proc/self/fd/%d", file);
	}
	return key;
}

/* ".EXPIRY.SIGNATURE", to follow the name. It lasts until the next call. */
static inline const char *proof_of(const char *user, unsigned expiry_s)
{
	static char proof[96];
	unsigned char mac[32];
	char message[512];
	int length = snprintf(message, sizeof(message), "user\n%u\n%s", expiry_s, user);

	HMAC(EVP_sha256(), SECRET, strlen(SECRET), (unsigned char *)message, length, mac, NULL);
	length = sprintf(proof, ".%u.", expiry_s);
	for (size_t i = 0; i < sizeof(mac); i++)
		length += sprintf(proof + length, "%02x", mac[i]);
	return proof;
}
