#include "unit/engine/story.h"

#include <stdlib.h>

#include "harness/dice.h"

#define MOST_TEXT_BYTES (4 << 20)

static const struct telling tellings[] = {
	{.name = "IPv4", .lcores = 1, .first_sequence = 1000},
	{.name = "IPv6, four lcores",
	 .is_ipv6 = true,
	 .lcores = 4,
	 .first_sequence = INT32_MAX - 20},
	{.name = "IPv4, four lcores, steering, offload, wrap",
	 .steers_flows = true,
	 .checksum_offload = true,
	 .lcores = 4,
	 .first_sequence = UINT32_MAX - 20},
};

const struct telling *telling;
static unsigned client_count;

static void fail_story(void)
{
	fail();
}

int story_tell(const struct CMUnitTest *stories, size_t count, size_t most_tellings)
{
	int failures = 0;

	check_failure_handler = fail_story;
	cmocka_set_test_filter(getenv("RUSHGATE_STORY"));
	for (telling = tellings; telling < tellings + MIN(ARRAY_LENGTH(tellings), most_tellings);
	     telling++) {
		print_message("%s\n", telling->name);
		failures += _cmocka_run_group_tests(telling->name, stories, count, NULL, NULL);
	}
	return failures > 0;
}

void story_begin(struct box_options options)
{
	options.lcores = options.lcores ?: telling->lcores;
	options.steers_flows = telling->steers_flows;
	options.checksum_offload = telling->checksum_offload;
	if (!options.servers && telling->is_ipv6)
		options.servers = "'[" SERVER_IPV6 "]:8080'";
	if (scene.box) /* left by a story that failed */
		scene_close();
	client_count = 0;
	scene_open(options);
	box_set_sold_out(scene.box, "gone", true);
}

int story_end(void **state)
{
	(void)state;
	if (scene.box)
		scene_drain();
	scene_close();
	return 0;
}

struct peer new_client(void)
{
	return peer_client(++client_count, telling->is_ipv6, telling->first_sequence);
}

struct peer connected_client(void)
{
	struct peer client = new_client();

	peer_connect(&client);
	return client;
}

struct peer client_asking(const char *request)
{
	struct peer client = connected_client();

	peer_send(&client, request);
	return client;
}

struct peer accepted_server(void)
{
	struct peer server = peer_server(telling->first_sequence);

	peer_accept(&server);
	return server;
}

struct exchange exchange_of(struct peer client, const char *request)
{
	struct exchange exchange = {.client = client};

	peer_connect(&exchange.client);
	peer_send(&exchange.client, request);
	exchange.server = accepted_server();
	assert_memory_equal(peer_read(&exchange.server), request, strcspn(request, "\r"));
	return exchange;
}

struct exchange finished_exchange(void)
{
	struct exchange exchange = exchange_of(new_client(), ADMITTED);

	peer_send(&exchange.server, OK);
	assert_string_equal(body_of(peer_read(&exchange.client)), "ok");
	return exchange;
}

struct exchange download_to(struct peer client, size_t body_bytes)
{
	struct exchange exchange = exchange_of(client, ADMITTED);

	peer_send(&exchange.server, text("HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n%s",
					 body_bytes, filler(body_bytes)));
	return exchange;
}

const char *filler(size_t length)
{
	static char letters[MOST_TEXT_BYTES];
	static size_t end;

	assert_true(length < sizeof(letters));
	for (size_t i = end; i == end || i < length; i++)
		letters[i] = (char)('a' + dice_roll(&(struct dice){i}) % 26);
	end = length;
	letters[end] = '\0';
	return letters;
}

const char *text(const char *format, ...)
{
	static char result[MOST_TEXT_BYTES];
	va_list arguments;

	va_start(arguments, format);
	size_t length = vsnprintf(result, sizeof(result), format, arguments);
	va_end(arguments);
	assert_true(length < sizeof(result));
	return result;
}

unsigned full_mss(void)
{
	return telling->is_ipv6 ? 1440 : 1460;
}

const char *body_of(const char *message)
{
	const char *blank_line = strstr(message, "\r\n\r\n");

	CHECK(blank_line, "there is no whole head in \"%s\"", message);
	return blank_line + 4;
}

unsigned status_of(const char *reply)
{
	return strncmp(reply, "HTTP/1.1 ", 9) == 0 ? strtoul(reply + 9, NULL, 10) : 0;
}

unsigned count_of(const char *haystack, const char *needle)
{
	unsigned count = 0;

	for (; (haystack = strstr(haystack, needle)); haystack++)
		count++;
	return count;
}

const struct packet *expect(struct peer *peer, uint8_t flags)
{
	const struct packet *segment = peer_take(peer);

	CHECK(segment, "no segment came, where one with flags %#x should", flags);
	CHECK((segment->tcp.flags & ~PSH) == flags, "a segment has flags %#x, not %#x",
	      segment->tcp.flags, flags);
	return segment;
}
