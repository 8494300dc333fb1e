#include "controlplane/cli/pools.h"

#include <time.h>

#include "common/pool_messages.h"
#include "controlplane/config/syntax.h"
#include "controlplane/text.h"

void check_server(const char *text)
{
	if (!socket_address_parse(span_of(text), &(struct socket_address){0}) &&
	    !address_parse(span_of(text), &(struct address){0}))
		MISUSE("\"%s\" is not a server; write it like 198.18.0.10:8080, or without the "
		       "port "
		       "for all at that address",
		       text);
}

void check_route(const char *text)
{
	if (!*text || strlen(text) > POLICY_MAX_ITEM_BYTES)
		MISUSE("a route's name has 1 to %d bytes", POLICY_MAX_ITEM_BYTES);
}

/* 0 if it is none. */
static uint8_t percent_of(const char *text)
{
	size_t digits = strspn(text, "0123456789");
	uint64_t percent;

	if (strcmp(text + digits, "%") != 0 || !number_parse((struct span){text, digits}, &percent))
		return 0;
	return percent <= SHED_ALL_PERCENT ? (uint8_t)percent : 0;
}

void check_share(const char *text)
{
	if (percent_of(text) == 0)
		MISUSE("\"%s\" is not a whole percentage from 1%% to 100%%; write it like 50%%, or "
		       "use unshed",
		       text);
}

int shed_route(const struct invocation *invocation)
{
	char percent = (char)percent_of(invocation->second_operand);

	return ask_gateway_with(invocation, (struct span){&percent, 1});
}

static const char *printable_name(const char *name, char text[PRINTABLE_BYTES])
{
	return text_printable(span_of(name), text, PRINTABLE_BYTES);
}

static bool is_up(const json_t *server)
{
	return strcmp(PRINTABLE(json_object_get(server, "state")), "up") == 0;
}

static void print_pool(const char *name, const json_t *pool)
{
	json_t *servers = json_object_get(pool, "servers"), *server;
	char text[PRINTABLE_BYTES];
	const char *address;
	size_t up = 0;

	json_object_foreach (servers, address, server)
		up += is_up(server);
	printf("pool           %s: %zu of %zu servers up%s\n", printable_name(name, text), up,
	       json_object_size(servers),
	       flag_at(pool, "slow")   ? ", slow"
	       : flag_at(pool, "busy") ? ", busy"
				       : "");
	json_object_foreach (servers, address, server)
		if (!is_up(server))
			printf("               %s %s\n", address,
			       PRINTABLE(json_object_get(server, "state")));
}

static void print_shed(const json_t *shed)
{
	time_t until = (number_at(shed, "until_ms") + 999) / 1000;
	char date[40];

	printf("shed           %lld%% of %s/%s", number_at(shed, "percent"),
	       PRINTABLE(json_object_get(shed, "service")),
	       PRINTABLE(json_object_get(shed, "route")));
	if (until && strftime(date, sizeof(date), "%FT%T%z", localtime(&until)))
		printf(" until %s", date);
	putchar('\n');
}

void print_pool_status(json_t *status)
{
	const json_t *sheds = json_object_get(json_object_get(status, "orders"), "shed");
	const char *name;
	json_t *pool;

	json_object_foreach (json_object_get(status, "pools"), name, pool)
		print_pool(name, pool);
	for (size_t i = 0; i < json_array_size(sheds); i++)
		print_shed(json_array_get(sheds, i));
}

void print_pool_caps(json_t *stats)
{
	char text[PRINTABLE_BYTES];
	bool titled = false;
	const char *name;
	json_t *pool;

	json_object_foreach (json_object_get(stats, "pools"), name, pool) {
		const json_t *cap = json_object_get(pool, "cap");

		if (!json_is_object(cap))
			continue;
		if (!titled)
			printf("\n%12s %12s %12s %12s  pool\n", "in_flight", "max", "queued",
			       "queue");
		titled = true;
		printf("%12lld %12lld %12lld %12lld  %s\n", number_at(cap, "in_flight"),
		       number_at(cap, "max_in_flight"), number_at(cap, "queued"),
		       number_at(cap, "queue"), printable_name(name, text));
	}
}
