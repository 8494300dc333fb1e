/*
 * TLS clients that misbehave. The input is a script: each line is a step, named by its first byte,
 * and the rest is its text. Afterwards every session and buffer must come back, and an honest
 * client must be served.
 */
#include <openssl/err.h>

#include "fuzz/fuzz.h"
#include "unit/engine/secure.h"

#define MOST_STEPS 64
#define MOST_CLIENTS 4 /* more than there are sessions */
#define MOST_JUMPS 1000

static struct secure_client *client;
static unsigned client_count;

static void connect_client(int version)
{
	if (client_count++ < MOST_CLIENTS)
		client = secure_begin(peer_client(client_count, false, 0), version, NULL);
}

/* Sends what OpenSSL has written, with one byte changed if the text says which and how. */
static void send_output(struct span damage)
{
	struct span output = secure_take_output(client);

	if (output.length > 0 && damage.length >= 2) {
		char *byte = (char *)output.data + (uint8_t)damage.data[0] % output.length;

		*byte = (char)(*byte ^ damage.data[1]);
	}
	peer_write(&client->peer, output);
}

static void answer_as_backend(struct span reply)
{
	if (!peer_server_is_called())
		return;

	struct peer server = peer_server(0);
	peer_accept(&server);
	peer_read(&server);
	peer_write(&server, reply);
}

/* A script cannot hold a line feed, so a bar stands for a line's end. */
static struct span with_line_ends(struct span line)
{
	static char text[2 * 4096];
	char *end = text;

	for (size_t i = 0; i < MIN(line.length, sizeof(text) / 2); i++)
		end = span_put(end, line.data[i] == '|' ? SPAN("\r\n")
							: (struct span){line.data + i, 1});
	return (struct span){text, (size_t)(end - text)};
}

static void take_step(char name, struct span text)
{
	switch (name) {
	case '2':
	case '3':
		connect_client(name == '2' ? TLS1_2_VERSION : TLS1_3_VERSION);
		break;
	case 'w':
		SSL_write(client->ssl, text.data, (int)text.length);
		break;
	case 'k':
		SSL_key_update(client->ssl, SSL_KEY_UPDATE_REQUESTED);
		break;
	case 'n':
		SSL_renegotiate(client->ssl);
		break;
	case 'c':
		SSL_shutdown(client->ssl);
		break;
	case 's':
		send_output(text);
		break;
	case 'x':
		peer_write(&client->peer, text);
		break;
	case 'f':
		peer_signal(&client->peer, text.length % 2 ? RST : FIN | ACK);
		break;
	case 'b':
		answer_as_backend(text);
		break;
	case 't':
		scene_wait(text.length * SECONDS);
		break;
	default:
		secure_read(client);
	}
	ERR_clear_error();
}

static void drain(void)
{
	secure_forget_clients();
	for (unsigned jumps = 0; jumps < MOST_JUMPS && !box_is_drained(scene.box); jumps++) {
		box_oversleep(scene.box, 200 * SECONDS);
		scene_wait(0);
	}
	box_check_drained(scene.box);
	CHECK(gauge(TLS_SESSIONS) + gauge(WAITING_HANDSHAKES) == 0, "a session is left over");
	box_oversleep(scene.box, 200 * SECONDS); /* so that no cookie is still spent */
	scene_wait(0);
	scene_forget();
	client_count = 0;
}

static void check_client_is_served(void)
{
	connect_client(TLS1_3_VERSION);
	CHECK(secure_shake_hands(client), "a handshake no longer succeeds");
	secure_send(client, SOLD_OUT);
	CHECK(strstr(secure_read(client), " 410 "), "a client is no longer answered");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct span script = {(const char *)data, size};

	if (!scene.box) {
		scene_open((struct box_options){.service_keys = tls_keys(1, ""),
						.tables = {.tls_sessions = 2}});
		box_set_sold_out(scene.box, "gone", true);
	}
	connect_client(TLS1_3_VERSION);
	for (unsigned step = 0; step < MOST_STEPS && script.length > 0; step++) {
		const char *end = memchr(script.data, '\n', script.length);
		struct span line = {script.data, end ? (size_t)(end - script.data) : script.length};

		if (line.length > 0)
			take_step(line.data[0], with_line_ends(span_after(line, 1)));
		script = span_after(script, MIN(line.length + 1, script.length));
	}
	drain();
	check_client_is_served();
	drain();
	return 0;
}
