#include "tls/keyring.h"

#include <stdlib.h>

#include "tls/tickets.h"

/* Every one is an AEAD with forward secrecy. The fastest comes first. */
#define SUITES_1_3 "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"
#define SUITES_1_2 "ECDHE+AES128+AESGCM:ECDHE+AES256+AESGCM:ECDHE+CHACHA20"
/* Any other would let a client choose a handshake that costs ten times as much, or more. */
#define GROUPS "X25519:P-256"
#define PROTOCOLS "\x08http/1.1\x08http/1.0"

/* A certificate with its chain and key, as OpenSSL holds them. */
struct credential {
	X509 *own;
	STACK_OF(X509) * issuers;
	EVP_PKEY *key;
};

static bool decode(struct credential *credential, OSSL_LIB_CTX *library,
		   const struct policy *policy, const struct policy_certificate *certificate)
{
	struct span key = policy_span(policy, certificate->key);
	struct span chain = policy_span(policy, certificate->chain);
	const unsigned char *next = (const unsigned char *)key.data;
	const unsigned char *end = (const unsigned char *)chain.data + chain.length;

	credential->key = d2i_AutoPrivateKey_ex(NULL, &next, (long)key.length, library, NULL);
	credential->issuers = sk_X509_new_null();
	for (next = (const unsigned char *)chain.data; next < end;) {
		X509 *link = X509_new_ex(library, NULL);

		if (!link || !d2i_X509(&link, &next, end - next) ||
		    sk_X509_push(credential->issuers, link) <= 0) {
			X509_free(link);
			return false;
		}
	}
	credential->own = sk_X509_shift(credential->issuers);
	return credential->own && credential->key;
}

static void release(struct credential *credential)
{
	X509_free(credential->own);
	sk_X509_pop_free(credential->issuers, X509_free);
	EVP_PKEY_free(credential->key);
}

/* RFC 7301 section 3.2: a client that offers only other protocols gets an alert. */
static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_length,
			   const unsigned char *offered, unsigned offered_length, void *unused)
{
	(void)ssl;
	(void)unused;
	return SSL_select_next_proto((unsigned char **)chosen, chosen_length,
				     (const unsigned char *)PROTOCOLS, sizeof(PROTOCOLS) - 1,
				     offered, offered_length) == OPENSSL_NPN_NEGOTIATED
		       ? SSL_TLSEXT_ERR_OK
		       : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static bool configure(SSL_CTX *context, const struct policy_tls *tls)
{
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE |
					     SSL_OP_PRIORITIZE_CHACHA);
	/* An idle connection then holds no buffer, and no handshake searches for a chain. */
	SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_timeout(context, TICKET_LIFETIME_S);
	SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
	return SSL_CTX_set_min_proto_version(context, tls->refuses_version_1_2 ? TLS1_3_VERSION
									       : TLS1_2_VERSION) &&
	       SSL_CTX_set_ciphersuites(context, SUITES_1_3) &&
	       SSL_CTX_set_cipher_list(context, SUITES_1_2) &&
	       SSL_CTX_set1_groups_list(context, GROUPS) && SSL_CTX_set_num_tickets(context, 1);
}

static bool has_name(const struct policy *policy, const struct policy_certificate *certificate,
		     struct span name)
{
	for (unsigned i = 0; i < certificate->names.count; i++)
		if (span_equal_any_case(
			    policy_span(policy, policy->words[certificate->names.first + i]), name))
			return true;
	return false;
}

static bool has_all_names_of(const struct policy *policy, const struct policy_certificate *wide,
			     const struct policy_certificate *narrow)
{
	for (unsigned i = 0; i < narrow->names.count; i++)
		if (!has_name(policy, wide,
			      policy_span(policy, policy->words[narrow->names.first + i])))
			return false;
	return true;
}

static bool use(SSL_CTX *context, const struct credential *credential)
{
	return SSL_CTX_use_cert_and_key(context, credential->own, credential->key,
					credential->issuers, true);
}

/* With another kind of key for the same names beside it, OpenSSL picks one that the client takes.
 */
static bool furnish(SSL_CTX *context, const struct policy *policy, struct policy_range service,
		    const struct credential *credentials, unsigned own)
{
	int own_kind = EVP_PKEY_get_base_id(credentials[own].key);

	/* From the last, since a key replaces one of its kind. */
	for (unsigned other = service.first + service.count; other-- > service.first;)
		if (EVP_PKEY_get_base_id(credentials[other].key) != own_kind &&
		    has_all_names_of(policy, &policy->certificates[other],
				     &policy->certificates[own]) &&
		    !use(context, &credentials[other]))
			return false;
	return use(context, &credentials[own]);
}

static bool create_contexts(struct keyring *keyring, OSSL_LIB_CTX *library,
			    const struct policy_tls *tls, const struct credential *credentials)
{
	struct policy_range range = tls->certificates;

	for (unsigned i = range.first; i < range.first + range.count; i++) {
		SSL_CTX *context = SSL_CTX_new_ex(library, NULL, TLS_server_method());

		SSL_CTX_free(keyring->contexts[i]);
		keyring->contexts[i] = context;
		if (!context || !configure(context, tls) ||
		    !furnish(context, keyring->policy, range, credentials, i))
			return false;
	}
	return true;
}

struct keyring *keyring_create(OSSL_LIB_CTX *library, const struct policy *policy)
{
	struct credential credentials[POLICY_MAX_CERTIFICATES] = {0};
	struct keyring *keyring = calloc(1, sizeof(*keyring));
	bool is_sound = true;

	if (!keyring)
		return NULL;
	keyring->policy = policy;
	for (unsigned i = 0; is_sound && i < policy->certificate_count; i++)
		is_sound = decode(&credentials[i], library, policy, &policy->certificates[i]);
	for (unsigned i = 0; is_sound && i < policy->service_count; i++)
		is_sound = create_contexts(keyring, library, &policy->services[i].tls, credentials);
	for (unsigned i = 0; i < policy->certificate_count; i++)
		release(&credentials[i]);
	if (is_sound)
		return keyring;
	keyring_destroy(keyring);
	return NULL;
}

void keyring_destroy(struct keyring *keyring)
{
	for (unsigned i = 0; keyring && i < POLICY_MAX_CERTIFICATES; i++)
		SSL_CTX_free(keyring->contexts[i]);
	free(keyring);
}

static SSL_CTX *find(const struct keyring *keyring, struct policy_range range, struct span name)
{
	for (unsigned i = range.first; i < range.first + range.count; i++)
		if (has_name(keyring->policy, &keyring->policy->certificates[i], name))
			return keyring->contexts[i];
	return NULL;
}

/* A star stands for one whole label (RFC 6125 section 6.4.3). */
static SSL_CTX *find_wildcard(const struct keyring *keyring, struct policy_range range,
			      struct span name)
{
	const char *dot = memchr(name.data, '.', name.length);
	char pattern[TLSEXT_MAXLEN_host_name] = "*";

	if (!dot || dot == name.data || name.length > sizeof(pattern))
		return NULL;

	char *end = span_put(pattern + 1, span_after(name, (size_t)(dot - name.data)));
	return find(keyring, range, (struct span){pattern, (size_t)(end - pattern)});
}

SSL_CTX *keyring_choose(const struct keyring *keyring, const struct policy_service *service,
			struct span server_name)
{
	struct policy_range range = service->tls.certificates;
	SSL_CTX *context = NULL;

	if (server_name.length > 0 && server_name.data[server_name.length - 1] == '.')
		server_name.length--;
	if (range.count > 1 && server_name.length > 0)
		context = find(keyring, range, server_name)
				  ?: find_wildcard(keyring, range, server_name);
	return context ?: keyring->contexts[range.first];
}
