#include "unit/admit/shop.h"

#include <openssl/hmac.h>
#include <stdio.h>

#include "common/span.h"

#define TEXT_BYTES 2048
#define MAC_BYTES 32

static char *next_result(void)
{
	static char results[8][TEXT_BYTES];
	static unsigned taken;

	return results[taken++ % ARRAY_LENGTH(results)];
}

static const uint8_t *mac_of(const char *secret, const char *message)
{
	static uint8_t mac[MAC_BYTES];

	return HMAC(EVP_sha256(), secret, (int)strlen(secret), (const uint8_t *)message,
		    strlen(message), mac, NULL);
}

static void put_signature(char *out, const uint8_t *mac)
{
	*out++ = '.';
	for (int i = 0; i < MAC_BYTES; i++)
		out += sprintf(out, "%02x", mac[i]);
}

const char *shop_token(const char *secret, const char *stamp, const char *subject)
{
	char message[TEXT_BYTES], *token = next_result();

	snprintf(message, sizeof(message), "token\n%s\n%s", stamp, subject);
	put_signature(stpcpy(token, stamp), mac_of(secret, message));
	return token;
}

const char *shop_signed_user(const char *secret, const char *user, const char *expiry)
{
	char message[TEXT_BYTES], *value = next_result();

	snprintf(message, sizeof(message), "user\n%s\n%s", expiry, user);
	put_signature(value + sprintf(value, "%s.%s", user, expiry), mac_of(secret, message));
	return value;
}

static char *put_base64url(char *out, const void *bytes, size_t length)
{
	EVP_EncodeBlock((uint8_t *)out, bytes, (int)length);
	for (; *out && *out != '='; out++)
		*out = (char)(*out == '+' ? '-' : *out == '/' ? '_' : *out);
	*out = '\0';
	return out;
}

const char *shop_jwt(const char *secret, const char *header, const char *claims)
{
	char *jwt = next_result(), *end = put_base64url(jwt, header, strlen(header));

	end = put_base64url(stpcpy(end, "."), claims, strlen(claims));

	const uint8_t *mac = mac_of(secret, jwt);
	put_base64url(stpcpy(end, "."), mac, MAC_BYTES);
	return jwt;
}
