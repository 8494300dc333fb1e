/*
 * rushgate-bounce DEVICE: sends every frame back untouched until SIGTERM. At each SIGUSR1 it prints
 * its counts since the last.
 * It opens its port as the gateway does, so it shows what the link and the driver cost alone.
 */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "engine/engine.h"
#include "port/clock.h"
#include "port/port.h"

#include <rte_ethdev.h> /* last, since it defines NS_PER_S too */

static volatile sig_atomic_t stopping;
static volatile sig_atomic_t reporting;

static void take_signal(int number)
{
	if (number == SIGUSR1)
		reporting = true;
	else
		stopping = true;
}

static void bounce(uint16_t port_id)
{
	uint64_t now_ns = clock_now_ns();
	uint64_t busy_ns = 0;
	uint64_t frames = 0;

	while (!stopping) {
		struct rte_mbuf *buffers[ENGINE_MAX_BURST];
		uint64_t start_ns = now_ns;
		uint16_t received = rte_eth_rx_burst(port_id, 0, buffers, ENGINE_MAX_BURST);

		if (received > 0) {
			uint16_t sent = rte_eth_tx_burst(port_id, 0, buffers, received);

			rte_pktmbuf_free_bulk(buffers + sent, received - sent);
		}
		now_ns = clock_now_ns();
		frames += received;
		busy_ns += received > 0 ? now_ns - start_ns : 0;
		if (UNLIKELY(reporting)) {
			reporting = false;
			printf("{\"frames_received\": %" PRIu64 ", \"busy_ns\": %" PRIu64 "}\n",
			       frames, busy_ns);
			frames = busy_ns = 0;
		}
	}
}

int main(int argc, char **argv)
{
	static struct settings settings = {
		.lcore_count = 1,
		.port_count = 1,
		.hugepages = HUGEPAGES_NEVER,
	};
	static struct ports ports;

	if (argc != 2) {
		fputs("usage: rushgate-bounce DEVICE\n", stderr);
		return 2;
	}
	snprintf(settings.ports[0].device, SETTINGS_DEVICE_BYTES, "%s", argv[1]);
	signal(SIGTERM, take_signal);
	signal(SIGUSR1, take_signal);
	setlinebuf(stdout);
	if (!ports_open(&ports, &settings))
		return 1;
	puts("ready");
	bounce(ports.each[0].id);
	ports_close(&ports);
	return 0;
}
