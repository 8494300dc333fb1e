/*
 * The keys of session tickets. Each lcore has its own copy, and all agree without a word: they
 * start from one random seed, and each hour's keys are a hash of the last hour's. What is past
 * cannot be worked out again.
 */
#pragma once

#include <openssl/evp.h>

#include "common/basics.h"

#define TICKET_LIFETIME_S 3600 /* and so a key is in use for as long, and known for twice that */
#define TICKET_NAME_BYTES 16

/* One output of SHA-512. */
struct ticket_keys {
	unsigned char name[TICKET_NAME_BYTES];
	unsigned char cipher[16];
	unsigned char mac[32];
};

struct tickets {
	OSSL_LIB_CTX *library;
	EVP_CIPHER *cipher;
	uint64_t period; /* of `present` */
	struct ticket_keys present, former;
};

bool tickets_init(struct tickets *tickets, OSSL_LIB_CTX *library, const struct ticket_keys *seed);
void tickets_free(struct tickets *tickets);

/* Brings the keys up to date. `age_ns` counts from a moment that all lcores agree on. */
void tickets_rotate(struct tickets *tickets, uint64_t age_ns);

enum ticket_outcome {
	TICKET_FAILED = -1,
	TICKET_UNKNOWN,
	TICKET_GOOD,
	TICKET_TO_RENEW, /* good, and the client gets a new one */
};

/* The work of the callback that SSL_CTX_set_tlsext_ticket_key_evp_cb(3) describes. */
enum ticket_outcome tickets_prepare(const struct tickets *tickets,
				    unsigned char name[TICKET_NAME_BYTES], unsigned char *vector,
				    EVP_CIPHER_CTX *cipher, EVP_MAC_CTX *mac, bool issues);
