/* What the files of tls/ share. */
#pragma once

#include "tls/channel.h"
#include "tls/keyring.h"
#include "tls/tickets.h"

struct channel {
	struct tcp_layer layer;
	struct terminator *terminator;
	struct tcp_stack *tcp;
	struct tcp_endpoint *endpoint;
	const struct policy_service *service; /* during a step of the handshake */
	SSL *ssl;
	TAILQ_ENTRY(channel) link;

	uint32_t readable_bytes; /* of the wire: what is left of the record that OpenSSL is given */
	uint32_t message_bytes;  /* still to come of a handshake message in the clear */
	int32_t credit;          /* for records that carry nothing */
	bool has_changed_cipher;
	bool is_established;
	bool is_broken;
	bool has_closed;
};

TAILQ_HEAD(channel_list, channel);

struct terminator {
	struct terminators *all;
	/* One of its own, since OpenSSL takes a library's locks dozens of times in a handshake. */
	OSSL_LIB_CTX *library;
	struct keyring *keyring;
	struct keyring *spare_keyring; /* the control thread's: the next one, or the last */
	struct tickets tickets;

	struct channel *channels;
	struct channel_list free;
	struct channel_list open; /* the longest silent first */
	uint32_t open_count;

	/* One channel's writes gather here, so that a head and its body leave in one record. */
	struct channel *writer;
	char unsent[SSL3_RT_MAX_PLAIN_LENGTH];
	char received[SSL3_RT_MAX_PLAIN_LENGTH];
};

struct terminators {
	const struct settings *settings;
	const struct hash_key *secret;
	bool is_equipped;
	BIO_METHOD *wire_method;
	struct throttle throttle;
	_Atomic uint64_t first_handshake_ns; /* from which the tickets' keys count their age */
	struct terminator each[];
};

/* channel.c */
BIO_METHOD *channel_create_wire_method(void);
void channel_set_callbacks(SSL_CTX *context);
