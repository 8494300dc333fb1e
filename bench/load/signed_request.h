/* The request of request.h with a signed user, for which other headers have made room. */
#pragma once

#include "request.h"

/* Under the secret in bench/in_memory.py, and good until 2100. */
#define SIGNED_USER \
	"841290.4102444800.7cfffd4d6a4e2a500d2fbcd1cd63cbea93cdd02988ba41f5bdf7f4fc88c5c007"

#define SIGNED_REQUEST                                                              \
	REQUEST_TO_AGENT                                                            \
	"User-Agent: Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 " \
	"(KHTML, like Gecko) Chrome/120.0.0.0 Safari/537.36\r\n"                    \
	"Accept: application/json\r\n"                                              \
	"Accept-Encoding: gzip, br\r\n"                                             \
	"Accept-Language: en-US\r\n"                                                \
	"Cookie: uid=" SIGNED_USER "; session=5f0c1d9a7be24386\r\n\r\n"

_Static_assert(sizeof(SIGNED_REQUEST) - 1 == REQUEST_BYTES, "it is as long as the plain request");
