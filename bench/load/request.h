/* The 400 bytes that a browser sends. Only the path, the item and the user's number vary. */
#pragma once

#include "common/span.h"

#define REQUEST_BYTES 400
#define REQUEST_NUMBER_BYTES 6

#define REQUEST_TO_PATH "GET "
#define REQUEST_TO_ITEM REQUEST_TO_PATH "/buy?sku="
#define REQUEST_TO_CONNECTION REQUEST_TO_ITEM "000000 HTTP/1.1\r\nHost: shop.example\r\n"
#define REQUEST_TO_AGENT REQUEST_TO_CONNECTION "Connection: keep-alive\r\n"
#define REQUEST_TO_USER                                                             \
	REQUEST_TO_AGENT                                                            \
	"User-Agent: Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 " \
	"(KHTML, like Gecko) Chrome/120.0.0.0 Safari/537.36\r\n"                    \
	"Accept: application/json, text/plain, */*\r\n"                             \
	"Referer: https://shop.example/sale\r\n"                                    \
	"Accept-Encoding: gzip, deflate, br\r\n"                                    \
	"Accept-Language: en-US,en;q=0.9\r\n"                                       \
	"Cookie: uid="
#define REQUEST REQUEST_TO_USER "841290; session=5f0c1d9a7be24386d1c07\r\n\r\n"

/* REQUEST_OFFSET(ITEM) is where the item starts, and so on. */
#define REQUEST_OFFSET(part) (sizeof(REQUEST_TO_##part) - 1)

_Static_assert(sizeof(REQUEST) - 1 == REQUEST_BYTES, "the request has the size that is reported");

/* Six digits in the low bytes of a word, in the order in which they are sent. */
static inline uint64_t request_digits(uint32_t number)
{
	uint64_t digits = 0;

	for (int i = 0; i < REQUEST_NUMBER_BYTES / 2; i++, number /= 100) {
		uint32_t pair = number % 100;

		digits = digits << 16 | ('0' + pair % 10) << 8 | ('0' + pair / 10);
	}
	return digits;
}

static inline void request_put_number(void *out, uint32_t number)
{
	uint64_t digits = request_digits(number);

	memcpy(out, &digits, REQUEST_NUMBER_BYTES);
}
