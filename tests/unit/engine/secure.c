#include "unit/engine/secure.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <sys/mman.h>

#define MOST_CLIENTS 256
#define MOST_BYTES (1 << 20)
#define DAY_S 86400

static struct secure_client clients[MOST_CLIENTS];
static unsigned client_count;

/* A file in memory that holds a new key and its certificate. */
static int make_certificate(unsigned serial)
{
	int file = memfd_create("certificate", 0);
	BIO *output = BIO_new_fd(file, BIO_NOCLOSE);
	EVP_PKEY *key = EVP_EC_gen("P-256");
	X509 *certificate = X509_new();

	ASN1_INTEGER_set(X509_get_serialNumber(certificate), serial);
	X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_S);
	X509_gmtime_adj(X509_getm_notAfter(certificate), DAY_S);
	X509_set_pubkey(certificate, key);
	assert_true(X509_sign(certificate, key, EVP_sha256()));
	assert_true(PEM_write_bio_X509(output, certificate));
	assert_true(PEM_write_bio_PrivateKey(output, key, NULL, NULL, 0, NULL, NULL));
	X509_free(certificate);
	EVP_PKEY_free(key);
	BIO_free(output);
	return file;
}

const char *tls_keys(unsigned serial, const char *more_keys)
{
	static int files[4];
	static char keys[512];

	files[serial] = files[serial] ?: make_certificate(serial);
	snprintf(keys, sizeof(keys),
		 "tls: {certificates: {cert: /proc/self/fd/%d, key: /proc/self/fd/%d}, %s},",
		 files[serial], files[serial], more_keys);
	return keys;
}

struct secure_client *secure_begin(struct peer peer, int version, SSL_SESSION *session)
{
	static SSL_CTX *context;

	assert_true(client_count < MOST_CLIENTS);
	context = context ?: SSL_CTX_new(TLS_client_method());

	struct secure_client *client = &clients[client_count++];
	*client = (struct secure_client){.peer = peer, .ssl = SSL_new(context)};
	SSL_set_bio(client->ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
	SSL_set_max_proto_version(client->ssl, version);
	SSL_set1_groups_list(client->ssl, "X25519:P-256"); /* as browsers, whatever the system's */
	SSL_set_session(client->ssl, session);
	SSL_connect(client->ssl);
	peer_connect(&client->peer);
	return client;
}

struct span secure_take_output(struct secure_client *client)
{
	static char bytes[MOST_BYTES];
	int length = BIO_read(SSL_get_wbio(client->ssl), bytes, sizeof(bytes));

	return (struct span){bytes, (size_t)MAX(length, 0)};
}

void secure_flush(struct secure_client *client)
{
	struct span output = secure_take_output(client);

	assert_int_equal(peer_write(&client->peer, output), output.length);
	scene_wait(0);
}

static bool take_input(struct secure_client *client)
{
	bool has_news = false;

	scene_wait(0);
	for (const struct packet *segment; (segment = peer_take_content(&client->peer));) {
		struct span bytes = peer_receive(&client->peer, segment);

		BIO_write(SSL_get_rbio(client->ssl), bytes.data, (int)bytes.length);
		if (!client->peer.got_reset)
			peer_signal(&client->peer, ACK);
		has_news = true;
	}
	return has_news;
}

bool secure_shake_hands(struct secure_client *client)
{
	secure_flush(client);
	while (!SSL_is_init_finished(client->ssl) && take_input(client) &&
	       !client->peer.got_reset) {
		SSL_connect(client->ssl);
		secure_flush(client);
	}
	ERR_clear_error();
	return SSL_is_init_finished(client->ssl) && !*secure_read(client);
}

struct secure_client *secure_client(void)
{
	struct secure_client *client = secure_begin(new_client(), TLS1_3_VERSION, NULL);

	assert_true(secure_shake_hands(client));
	return client;
}

void secure_send(struct secure_client *client, const char *text)
{
	assert_int_equal(SSL_write(client->ssl, text, (int)strlen(text)), strlen(text));
	secure_flush(client);
}

const char *secure_read(struct secure_client *client)
{
	static char text[MOST_BYTES];
	int length = 0, more;

	take_input(client);
	while ((more = SSL_read(client->ssl, text + length, MOST_BYTES - 1 - length)) > 0)
		length += more;
	client->got_close_notify = SSL_get_error(client->ssl, more) == SSL_ERROR_ZERO_RETURN;
	ERR_clear_error();
	text[length] = '\0';
	return text;
}

unsigned serial_shown_to(const struct secure_client *client)
{
	return (unsigned)ASN1_INTEGER_get(
		X509_get0_serialNumber(SSL_get0_peer_certificate(client->ssl)));
}

void secure_forget_clients(void)
{
	while (client_count > 0)
		SSL_free(clients[--client_count].ssl);
}

int secure_story_end(void **state)
{
	secure_forget_clients();
	if (scene.box) {
		scene_drain();
		assert_int_equal(gauge(TLS_SESSIONS) + gauge(WAITING_HANDSHAKES), 0);
	}
	return story_end(state);
}
