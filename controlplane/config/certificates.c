/* Reads a certificate's chain and its key into the policy, and refuses what could not serve. */
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>

#include "controlplane/config/pem.h"
#include "controlplane/config/tls.h"

#define MOST_FILE_BYTES ((size_t)1 << 20)

/* A refusal jumps out, so whatever OpenSSL has made hangs from here, and is freed on the way. */
struct draft {
	struct policy_certificate certificate;
	const char *file;
	STACK_OF(X509) * chain;
	EVP_PKEY *key;
	BIO *input;
	unsigned char *encoded;
	GENERAL_NAMES *names;
	SSL_CTX *trial;
};

/* Returns the contents, which last until the next file is read. */
static struct span open_file(const struct value *value, struct draft *draft, const char *converter)
{
	struct span contents = value_file(value, MOST_FILE_BYTES);

	if (contents.length >= 2 && memcmp(contents.data, "\xff\xfe", 2) == 0)
		value_fail(value, "%s is UTF-16; save it as UTF-8", value_path(value));
	/* The tag is in every DER file, and in no text. */
	if (memchr(contents.data, V_ASN1_INTEGER, contents.length))
		value_fail(
			value,
			"%s is binary; give a PEM file, which `openssl %s -inform der` makes from "
			"DER and `openssl pkcs12 -noenc` from PKCS #12",
			value_path(value), converter);
	BIO_free(draft->input);
	draft->input = pem_open(contents);
	value_allocated(value, draft->input);
	ERR_clear_error();
	return contents;
}

/* Takes what an i2d function has just put in the draft. */
static struct policy_text add_encoded(const struct value *value, struct draft *draft, int length)
{
	struct policy_text text = policy_add_text(
		value, (struct span){value_allocated(value, draft->encoded), (size_t)length});

	OPENSSL_clear_free(draft->encoded, (size_t)length);
	draft->encoded = NULL;
	return text;
}

static time_t seconds_of(const ASN1_TIME *time)
{
	struct tm parts;

	return ASN1_TIME_to_tm(time, &parts) ? timegm(&parts) : 0;
}

static const char *date_of(time_t seconds, char text[32])
{
	strftime(text, 32, "%F %T UTC", gmtime_r(&seconds, &(struct tm){0}));
	return text;
}

/* Only a reload that would newly bring it in can refuse it and keep no service down. */
static bool may_have_expired(const struct value *value, const struct draft *draft)
{
	const struct policy *running = value->reader->running;
	struct span chain = policy_span(policy_of(value), draft->certificate.chain);

	for (unsigned i = 0; running && i < running->certificate_count; i++)
		if (span_equal(policy_span(running, running->certificates[i].chain), chain))
			return true;
	return value->reader->must_serve && !running;
}

static void check_dates(const struct value *value, struct draft *draft, int position)
{
	const X509 *link = sk_X509_value(draft->chain, position);
	time_t starts_s = seconds_of(X509_get0_notBefore(link));
	time_t ends_s = seconds_of(X509_get0_notAfter(link));
	char date[32], which[48] = "the certificate";

	draft->certificate.expires_at_s = MIN(draft->certificate.expires_at_s, ends_s);
	if (position > 0)
		snprintf(which, sizeof(which), "certificate %d of the chain", position + 1);
	if (ends_s < time(NULL))
		(may_have_expired(value, draft) ? value_warn : value_fail)(
			value, "%s in %s expired on %s; %s", which, value_path(value),
			date_of(ends_s, date), position > 0 ? "replace or remove it" : "renew it");
	if (starts_s > time(NULL))
		value_warn(value, "%s in %s is not valid before %s; clients refuse it until then",
			   which, value_path(value), date_of(starts_s, date));
}

static void add_name(const struct value *value, struct draft *draft, const ASN1_STRING *name)
{
	struct span text = {(const char *)ASN1_STRING_get0_data(name),
			    (size_t)ASN1_STRING_length(name)};

	*POLICY_APPEND(value, words, word_count, &draft->certificate.names) =
		policy_add_text(value, text);
}

/* The common name counts only where there is no other (RFC 6125 section 6.4.4). */
static void add_names(const struct value *value, struct draft *draft, const X509 *own)
{
	const X509_NAME *subject = X509_get_subject_name(own);
	int common = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);

	draft->names = X509_get_ext_d2i(own, NID_subject_alt_name, NULL, NULL);
	for (int i = 0; i < sk_GENERAL_NAME_num(draft->names); i++)
		if (sk_GENERAL_NAME_value(draft->names, i)->type == GEN_DNS)
			add_name(value, draft, sk_GENERAL_NAME_value(draft->names, i)->d.dNSName);
	if (draft->certificate.names.count == 0 && common >= 0)
		add_name(value, draft,
			 X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, common)));
}

/* Without it OpenSSL would ask at the terminal. */
static int give_no_passphrase(char *passphrase, int room, int is_writing, void *unused)
{
	(void)passphrase;
	(void)room;
	(void)is_writing;
	(void)unused;
	return -1;
}

static void read_links(const struct value *value, struct draft *draft)
{
	open_file(value, draft, "x509");
	draft->chain = value_allocated(value, sk_X509_new_null());
	for (X509 *link; (link = PEM_read_bio_X509(draft->input, NULL, give_no_passphrase, NULL));)
		sk_X509_push(draft->chain, link);
	if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
		value_fail(value,
			   "certificate %d in %s is damaged or cut short; copy the file again",
			   sk_X509_num(draft->chain) + 1, value_path(value));
	if (sk_X509_num(draft->chain) == 0)
		value_fail(value,
			   "%s holds no certificate; give a PEM file, with a line \"-----BEGIN "
			   "CERTIFICATE-----\"",
			   value_path(value));
}

/* So that neither is quoted back as a file that cannot be read. */
static void refuse_contents(const struct value *value)
{
	if (strstr(value_text(value), "-----") || strchr(value_text(value), '\n'))
		value_fail(value, "this looks like a file's contents; give the file's path");
}

static void read_chain(const struct value *value, void *target)
{
	struct draft *draft = target;
	struct policy_certificate *certificate = &draft->certificate;

	refuse_contents(value);
	read_links(value, draft);
	draft->file = value_text(value);
	certificate->file = policy_add_text(value, span_of(draft->file));
	certificate->chain.offset = policy_of(value)->text_length;
	certificate->expires_at_s = INT64_MAX;
	for (int i = 0; i < sk_X509_num(draft->chain); i++) {
		X509 *link = sk_X509_value(draft->chain, i);

		certificate->chain.length +=
			add_encoded(value, draft, i2d_X509(link, &draft->encoded)).length;
	}
	for (int i = 0; i < sk_X509_num(draft->chain); i++)
		check_dates(value, draft, i);
	add_names(value, draft, sk_X509_value(draft->chain, 0));
}

static void check_match(const struct value *value, const struct draft *draft)
{
	for (int i = 0; i < sk_X509_num(draft->chain); i++) {
		if (!X509_check_private_key(sk_X509_value(draft->chain, i), draft->key))
			continue;
		if (i == 0)
			return;
		value_fail(
			value,
			"%s is the key of certificate %d in %s; put the server's own certificate "
			"first, then its issuers",
			value_path(value), i + 1, draft->file);
	}
	value_fail(value,
		   "%s does not match the certificate in %s; give that certificate's own key",
		   value_path(value), draft->file);
}

static void read_key(const struct value *value, void *target)
{
	struct draft *draft = target;

	refuse_contents(value);
	struct span contents = open_file(value, draft, "pkey");
	draft->key = PEM_read_bio_PrivateKey(draft->input, NULL, give_no_passphrase, NULL);
	if (!draft->key && memmem(contents.data, contents.length, "ENCRYPTED", strlen("ENCRYPTED")))
		value_fail(value, "%s needs a passphrase; remove that with `openssl pkey`",
			   value_path(value));
	if (!draft->key)
		value_fail(value,
			   "%s holds no private key that can be read; give a PEM file, with a line "
			   "like \"-----BEGIN PRIVATE KEY-----\"",
			   value_path(value));
	check_match(value, draft);
	draft->certificate.key =
		add_encoded(value, draft, i2d_PrivateKey(draft->key, &draft->encoded));
}

/* OpenSSL would load others, such as DSA or secp256k1, and then fail every handshake. */
static bool can_sign_handshakes(const EVP_PKEY *key)
{
	char curve[32] = "";

	EVP_PKEY_get_group_name(key, curve, sizeof(curve), NULL);
	int name = OBJ_txt2nid(curve);
	return EVP_PKEY_is_a(key, "RSA") || EVP_PKEY_is_a(key, "ED25519") ||
	       name == NID_X9_62_prime256v1 || name == NID_secp384r1 || name == NID_secp521r1;
}

/* The dataplane's OpenSSL will have the same objections, such as to a short key. */
static void try_out(const struct value *value, struct draft *draft)
{
	if (!can_sign_handshakes(draft->key))
		value_fail(value,
			   "%s has a kind of key that clients do not take; use ECDSA P-256, or RSA "
			   "of 2048 bits",
			   draft->file);
	draft->trial = value_allocated(value, SSL_CTX_new(TLS_server_method()));
	ERR_clear_error();
	if (!SSL_CTX_use_cert_and_key(draft->trial, sk_X509_value(draft->chain, 0), draft->key,
				      draft->chain, true))
		value_fail(value,
			   "OpenSSL will not serve %s: %s; use ECDSA P-256, or RSA of 2048 bits",
			   draft->file, ERR_reason_error_string(ERR_peek_error()) ?: "no reason");
}

static const struct key certificate_keys[] = {
	{"cert", read_chain, .required = "shop.pem"},
	{"key", read_key, .required = "shop.key"},
	{0},
};

static bool compile(const struct value *value, struct draft *draft)
{
	if (setjmp(value->reader->failed))
		return false;
	value_read_mapping(value, certificate_keys, draft);
	try_out(value, draft);
	return true;
}

static void refuse_repeat(const struct value *value, struct policy_range range, const char *file)
{
	const struct policy *policy = policy_of(value);

	for (unsigned i = range.first; i < range.first + range.count; i++)
		if (span_equal(policy_span(policy, policy->certificates[i].file), span_of(file)))
			value_fail(value, "%s is listed twice; keep one", file);
}

void read_certificate(const struct value *value, void *range)
{
	struct draft draft = {0};
	jmp_buf outer;

	if (value->reader->is_for_replay) {
		*POLICY_APPEND(value, certificates, certificate_count, range) = draft.certificate;
		return;
	}
	memcpy(outer, value->reader->failed, sizeof(outer));
	bool is_sound = compile(value, &draft);
	memcpy(value->reader->failed, outer, sizeof(outer));

	sk_X509_pop_free(draft.chain, X509_free);
	EVP_PKEY_free(draft.key);
	BIO_free(draft.input);
	OPENSSL_free(draft.encoded);
	GENERAL_NAMES_free(draft.names);
	SSL_CTX_free(draft.trial);
	ERR_clear_error();
	if (!is_sound)
		longjmp(value->reader->failed, 1);
	refuse_repeat(value, *(struct policy_range *)range, draft.file);
	*POLICY_APPEND(value, certificates, certificate_count, range) = draft.certificate;
}
