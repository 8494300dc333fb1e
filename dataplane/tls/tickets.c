#include "tls/tickets.h"

#include <openssl/core_names.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <string.h>

_Static_assert(sizeof(struct ticket_keys) == SHA512_DIGEST_LENGTH, "a digest fills the keys");

static bool turn(struct tickets *tickets)
{
	tickets->former = tickets->present;
	return EVP_Q_digest(tickets->library, "SHA512", NULL, &tickets->former,
			    sizeof(tickets->former), (unsigned char *)&tickets->present, NULL);
}

bool tickets_init(struct tickets *tickets, OSSL_LIB_CTX *library, const struct ticket_keys *seed)
{
	*tickets = (struct tickets){
		.library = library,
		.cipher = EVP_CIPHER_fetch(library, "AES-128-CBC", NULL),
		.present = *seed,
	};
	return tickets->cipher && turn(tickets);
}

void tickets_free(struct tickets *tickets)
{
	EVP_CIPHER_free(tickets->cipher);
	OPENSSL_cleanse(tickets, sizeof(*tickets));
}

void tickets_rotate(struct tickets *tickets, uint64_t age_ns)
{
	while (tickets->period < age_ns / (TICKET_LIFETIME_S * NS_PER_S) && turn(tickets))
		tickets->period++;
}

static bool use(const struct tickets *tickets, const struct ticket_keys *keys,
		const unsigned char *vector, EVP_CIPHER_CTX *cipher, EVP_MAC_CTX *mac, bool issues)
{
	OSSL_PARAM parameters[] = {
		OSSL_PARAM_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", strlen("SHA256")),
		OSSL_PARAM_octet_string(OSSL_MAC_PARAM_KEY, (void *)keys->mac, sizeof(keys->mac)),
		OSSL_PARAM_END,
	};

	return EVP_MAC_CTX_set_params(mac, parameters) &&
	       EVP_CipherInit_ex2(cipher, tickets->cipher, keys->cipher, vector, issues, NULL);
}

enum ticket_outcome tickets_prepare(const struct tickets *tickets,
				    unsigned char name[TICKET_NAME_BYTES], unsigned char *vector,
				    EVP_CIPHER_CTX *cipher, EVP_MAC_CTX *mac, bool issues)
{
	if (issues) {
		memcpy(name, tickets->present.name, TICKET_NAME_BYTES);
		if (RAND_bytes_ex(tickets->library, vector, EVP_MAX_IV_LENGTH, 0) <= 0)
			return TICKET_FAILED;
	}

	bool is_present = memcmp(name, tickets->present.name, TICKET_NAME_BYTES) == 0;
	if (!is_present && memcmp(name, tickets->former.name, TICKET_NAME_BYTES) != 0)
		return TICKET_UNKNOWN;
	if (!use(tickets, is_present ? &tickets->present : &tickets->former, vector, cipher, mac,
		 issues))
		return TICKET_FAILED;
	return is_present ? TICKET_GOOD : TICKET_TO_RENEW;
}
