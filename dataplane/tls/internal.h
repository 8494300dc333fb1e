/* What the files of tls/ share. */
#pragma once

#include "tls/channel.h"
#include "tls/keyring.h"
#include "tls/tickets.h"

/* A key update costs far more than its bytes, so records without text must be paid for by text. */
#define EMPTY_RECORD_PRICE 16384
#define MOST_CREDIT (64 * EMPTY_RECORD_PRICE)

struct record_header {
	uint8_t type;
	uint8_t major, minor;
	uint8_t length[2];
};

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

static inline struct channel *channel_of(const struct tcp_endpoint *endpoint)
{
	return CONTAINER_OF(endpoint->layer, struct channel, layer);
}

static inline uint32_t record_bytes(const struct record_header *header)
{
	return sizeof(*header) + (header->length[0] << 8 | header->length[1]);
}

/* wire.c */
BIO_METHOD *wire_create_method(void);
/* Its size, or 0 until it is whole. Of one that cannot be right, the header will do. */
uint32_t wire_next_record(struct stream *wire, struct record_header *header);

/* channel.c */
void channel_set_callbacks(SSL_CTX *context);
void channel_touch(struct channel *channel);
/* After an error. Nothing more is read or written. */
void channel_break_off(struct channel *channel);

/* send.c, for the channel's struct tcp_layer. */
bool channel_write(struct tcp_layer *layer, const struct span *parts, size_t part_count);
void channel_close(struct tcp_layer *layer);
