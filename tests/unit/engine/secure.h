/* OpenSSL's client on a scripted connection, and the certificates that it is shown. */
#pragma once

#include <openssl/ssl.h>

#include "unit/engine/story.h"

struct secure_client {
	struct peer peer;
	SSL *ssl;
	bool got_close_notify;
};

/* Keys for box_options.service_keys. Each `serial`, from 1 to 3, has its own certificate. */
const char *tls_keys(unsigned serial, const char *more_keys);

/* Connected, and with its ClientHello written but not sent. It lasts until secure_story_end. */
struct secure_client *secure_begin(struct peer peer, int version, SSL_SESSION *session);
/* What OpenSSL has written since the last call. It lasts until the next one. */
struct span secure_take_output(struct secure_client *client);
void secure_flush(struct secure_client *client);
/* Goes on until the handshake is done or the box falls silent, and says which. */
bool secure_shake_hands(struct secure_client *client);
/* Of TLS 1.3, with the handshake done. */
struct secure_client *secure_client(void);

void secure_send(struct secure_client *client, const char *text);
/* As peer_read. */
const char *secure_read(struct secure_client *client);
unsigned serial_shown_to(const struct secure_client *client);

void secure_forget_clients(void);

#define SECURE_STORY(name) cmocka_unit_test_teardown(name, secure_story_end)
int secure_story_end(void **state);
