/* The table of channels, and what OpenSSL asks about one during its handshake. */
#include <openssl/err.h>

#include "tls/internal.h"

static int on_server_name(SSL *ssl, int *alert, void *unused)
{
	const struct channel *channel = BIO_get_data(SSL_get_rbio(ssl));
	const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);

	(void)unused;
	*alert = SSL_AD_INTERNAL_ERROR;
	return SSL_set_SSL_CTX(ssl, keyring_choose(channel->terminator->keyring, channel->service,
						   span_of(name ?: "")))
		       ? SSL_TLSEXT_ERR_OK
		       : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static int on_ticket(SSL *ssl, unsigned char *name, unsigned char *vector, EVP_CIPHER_CTX *cipher,
		     EVP_MAC_CTX *mac, int issues)
{
	const struct channel *channel = BIO_get_data(SSL_get_rbio(ssl));
	struct terminator *terminator = channel->terminator;
	uint64_t now_ns = channel->tcp->network->now_ns, first_ns = 0;

	if (atomic_compare_exchange_strong(&terminator->all->first_handshake_ns, &first_ns, now_ns))
		first_ns = now_ns;
	tickets_rotate(&terminator->tickets, now_ns - MIN(now_ns, first_ns));

	enum ticket_outcome outcome =
		tickets_prepare(&terminator->tickets, name, vector, cipher, mac, issues);
	/* A client of TLS 1.3 uses a ticket only once (RFC 8446 appendix C.4). */
	bool is_used_up = !issues && outcome == TICKET_GOOD && SSL_version(ssl) >= TLS1_3_VERSION;
	return is_used_up ? TICKET_TO_RENEW : outcome;
}

void channel_set_callbacks(SSL_CTX *context)
{
	SSL_CTX_set_tlsext_servername_callback(context, on_server_name);
	SSL_CTX_set_tlsext_ticket_key_evp_cb(context, on_ticket);
}

static void count_open(struct channel *channel, int change)
{
	channel->terminator->open_count += change;
	COUNTER_SET(channel->tcp->network->counters->gauges[GAUGE_TLS_SESSIONS],
		    channel->terminator->open_count);
}

void channel_touch(struct channel *channel)
{
	TAILQ_REMOVE(&channel->terminator->open, channel, link);
	TAILQ_INSERT_TAIL(&channel->terminator->open, channel, link);
}

bool channel_is_available(const struct terminator *terminator)
{
	return !TAILQ_EMPTY(&terminator->free);
}

struct tcp_endpoint *channel_next_stalest(struct terminator *terminator)
{
	struct channel *channel = TAILQ_FIRST(&terminator->open);

	if (!channel)
		return NULL;
	channel_touch(channel);
	return channel->endpoint;
}

bool channel_open(struct terminator *terminator, struct tcp_stack *tcp,
		  struct tcp_endpoint *endpoint, const struct policy_service *service)
{
	struct channel *channel = TAILQ_FIRST(&terminator->free);
	SSL *ssl = SSL_new(keyring_choose(terminator->keyring, service, SPAN("")));
	BIO *wire = BIO_new_ex(terminator->library, terminator->all->wire_method);

	if (!ssl || !wire) {
		SSL_free(ssl);
		BIO_free(wire);
		ERR_clear_error();
		return false;
	}
	TAILQ_REMOVE(&terminator->free, channel, link);
	*channel = (struct channel){
		.layer = {.write = channel_write, .close = channel_close},
		.terminator = terminator,
		.tcp = tcp,
		.endpoint = endpoint,
		.ssl = ssl,
		.credit = MOST_CREDIT,
	};
	TAILQ_INSERT_TAIL(&terminator->open, channel, link);
	count_open(channel, 1);

	BIO_set_data(wire, channel);
	BIO_set_init(wire, true);
	SSL_set_bio(ssl, wire, wire);
	SSL_set_accept_state(ssl);
	tcp_add_layer(endpoint, &channel->layer);
	return true;
}

void channel_release(struct tcp_endpoint *endpoint)
{
	struct channel *channel = channel_of(endpoint);
	struct terminator *terminator = channel->terminator;

	if (terminator->writer == channel)
		terminator->writer = NULL;
	SSL_free(channel->ssl);
	endpoint->layer = NULL;
	TAILQ_REMOVE(&terminator->open, channel, link);
	TAILQ_INSERT_HEAD(&terminator->free, channel, link);
	count_open(channel, -1);
}

void channel_break_off(struct channel *channel)
{
	ERR_clear_error();
	channel->is_broken = true;
	channel->layer.has_ended = true;
}
