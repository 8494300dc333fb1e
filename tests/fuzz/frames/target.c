/*
 * Frames into the engine. The input is a script of steps, played against new engines. Every frame
 * that leaves must be well formed and pass the watch. Once the timeouts have passed, the pools must
 * be full again and a buyer must be served. RUSHGATE_TRACE=1 prints an input's packets.
 */
#include "fuzz/frames/script.h"
#include "fuzz/frames/steps.h"
#include "fuzz/frames/watch.h"
#include "fuzz/fuzz.h"
#include "harness/dice.h"
#include "harness/peer.h"
#include "net/spent.h"

#define MOST_STEPS 400
#define MOST_JUMPS 10000  /* each request of a long pipeline waits out timeouts of its own */
#define LAST_BUYER 0x7000 /* a client number that no step uses */

static void open_scene(void)
{
	unsigned choices = draw();
	uint32_t scale = choices & 1 ? 1 : 16;

	if (!scene.box)
		scene_open((struct box_options){
			.servers = "'" SERVER_IPV4 ":8080', '[" SERVER_IPV6 "]:8080'",
			.service_keys =
				"trusted_proxies: 198.19.128.0/17, client_from: proxy_protocol,"
				"cors: {origins: 'https://a'},",
			.first_routes =
				"{path: '/page/*', cache: 1s}, {path: /secure, redirect: https},"
				"{path: /cart, require: user,"
				" responses: {login_required: {redirect: '/login?to={target}'}}},",
			.top_keys = "sizes: {head_bytes: 8000, inspected_body_bytes: 8000}",
		});
	scene.neighbours_are_silent = choices & 16;
	scene_restart((struct box_options){
		.lcores = choices & 2 ? 2 : 1,
		.steers_flows = choices & 4,
		.checksum_offload = choices & 8,
		.tables = {.buckets = 16,
			   .refusals_per_second = scale,
			   .admitted_connections_per_second = 1,
			   .connections = 4 * scale,
			   .unfinished_connections = 2 * scale,
			   .connections_per_address = scale,
			   .backend_connections = 2 * scale,
			   .buffer_megabytes = 1},
	});
	box_set_sold_out(scene.box, "gone", true);
}

static void sleep_for(unsigned seconds)
{
	box_oversleep(scene.box, seconds * NS_PER_S);
	scene_wait(0);
}

/* In jumps: stopping at every deadline would be most of an input's cost. */
static void check_pools_refill(void)
{
	for (unsigned jumps = 0; jumps < MOST_JUMPS && !box_is_drained(scene.box); jumps++)
		sleep_for(1u << MIN(jumps, 7));
	box_check_drained(scene.box);
}

/* A count or a list that the script left wrong shows here, even if every gauge is at zero. */
static void check_buyer_is_served(unsigned number, const char *request)
{
	struct peer buyer = peer_client(number, false, 0);

	box_starve(scene.box, false);
	scene.neighbours_are_silent = false;
	sleep_for(COOKIE_LIFETIME_S);
	scene_forget();
	watch_trust(&buyer.header.source);
	peer_connect(&buyer);
	peer_send(&buyer, request);

	struct peer server = peer_server(0);
	peer_accept(&server);
	CHECK(strstr(peer_read(&server), "GET /"), "a request no longer reaches a server");
	peer_send(&server, "HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n");
	CHECK(strstr(peer_read(&buyer), " 204 "), "a reply no longer reaches a buyer");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	script_begin((struct span){(const char *)data, size});
	open_scene();
	watch_begin();
	steps_begin();
	for (unsigned i = 0; i < MOST_STEPS && !script_has_ended(); i++) {
		steps_take_one();
		watch_settle();
	}
	check_pools_refill();
	check_buyer_is_served(LAST_BUYER, "GET /buy/1 HTTP/1.1\r\nHost: a\r\n\r\n");
	/* It would wait in vain for a fetch that the script left open. */
	check_buyer_is_served(LAST_BUYER + 1, "GET /page/1 HTTP/1.1\r\nHost: a\r\n\r\n");
	return 0;
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most_size, unsigned seed);

/* Half of the time, carries a script on: most of the engine lies several steps in. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most_size, unsigned seed)
{
	struct dice dice = {seed};

	if (dice_percent(&dice, 50))
		return LLVMFuzzerMutate(data, size, most_size);
	for (size_t left = dice_between(&dice, 1, 16); left > 0 && size < most_size; left--)
		data[size++] = (uint8_t)dice_roll(&dice);
	return size;
}
