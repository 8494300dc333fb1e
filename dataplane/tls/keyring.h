/*
 * One policy's certificates, made ready for one lcore. The control thread builds and frees a
 * keyring; a connection that still uses one of its contexts keeps that alive.
 */
#pragma once

#include <openssl/ssl.h>

#include "common/policy.h"

struct keyring {
	const struct policy *policy;
	SSL_CTX *contexts[POLICY_MAX_CERTIFICATES]; /* by certificate */
};

/* NULL if OpenSSL refuses a certificate or has no memory. It borrows the policy. */
struct keyring *keyring_create(OSSL_LIB_CTX *library, const struct policy *policy);
void keyring_destroy(struct keyring *keyring);

/* The first certificate with the very name, else the first with its wildcard, else the first. */
SSL_CTX *keyring_choose(const struct keyring *keyring, const struct policy_service *service,
			struct span server_name);
