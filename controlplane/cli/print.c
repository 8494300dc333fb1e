/* Answers as people read them. */
#include <time.h>

#include "controlplane/cli/cli.h"
#include "controlplane/cli/pools.h"
#include "controlplane/text.h"

const char *printable(const json_t *string, char text[PRINTABLE_BYTES])
{
	return text_printable((struct span){json_string_value(string), json_string_length(string)},
			      text, PRINTABLE_BYTES);
}

json_int_t number_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

bool flag_at(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

void print_json(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
	putchar('\n');
}

void print_error(const json_t *text)
{
	fflush(stdout);
	log_error("%s", PRINTABLE(text));
}

static void print_labelled(const char *label, const json_t *texts)
{
	for (size_t i = 0; i < json_array_size(texts); i++)
		printf("%s%s\n", label, PRINTABLE(json_array_get(texts, i)));
}

static void print_port(const json_t *port)
{
	const json_t *xdp = json_object_get(port, "xdp");

	printf("port           %s (%s, %s): link %s, queues %lld%s%s",
	       PRINTABLE(json_object_get(port, "device")),
	       PRINTABLE(json_object_get(port, "driver")), PRINTABLE(json_object_get(port, "mac")),
	       flag_at(port, "link_up") ? "up" : "down", number_at(port, "queues"),
	       flag_at(port, "rss") ? ", RSS" : "",
	       flag_at(port, "checksum_offload") ? ", checksum offload" : "");
	if (json_is_object(xdp))
		printf(", %s XDP, %s, the %s answers SYNs", PRINTABLE(json_object_get(xdp, "mode")),
		       flag_at(xdp, "zero_copy") ? "zero-copy" : "copy",
		       PRINTABLE(json_object_get(xdp, "answer_syns")));
	putchar('\n');
}

static void print_dataplane(const json_t *dataplane)
{
	const json_t *lcores = json_object_get(dataplane, "lcores");
	const json_t *ports = json_object_get(dataplane, "ports");

	printf("dataplane      %s, pid %lld, %s hugepages, lcores on CPU",
	       flag_at(dataplane, "serving") ? "serving" : "starting", number_at(dataplane, "pid"),
	       flag_at(dataplane, "hugepages") ? "with" : "without");
	for (size_t i = 0; i < json_array_size(lcores); i++)
		printf(" %lld", json_integer_value(json_array_get(lcores, i)));
	putchar('\n');
	for (size_t i = 0; i < json_array_size(ports); i++)
		print_port(json_array_get(ports, i));
}

static void print_redis(const json_t *redis)
{
	printf("redis          %s", !flag_at(redis, "configured") ? "not configured"
				    : !flag_at(redis, "in_sync")  ? "out of sync"
				    : flag_at(redis, "tracking")  ? "in sync"
								  : "in sync, by polling");
	if (number_at(redis, "pending_writes"))
		printf(", writes waiting: %lld", number_at(redis, "pending_writes"));
	putchar('\n');

	const json_t *masters = json_object_get(redis, "masters");
	const char *topology = json_string_value(json_object_get(redis, "topology"));
	for (size_t i = 0; i < json_array_size(masters) && strcmp(topology, "single") != 0; i++) {
		const json_t *master = json_array_get(masters, i);

		printf("%-14s master %s port %lld%s\n", topology,
		       PRINTABLE(json_object_get(master, "host")), number_at(master, "port"),
		       flag_at(master, "connected") ? "" : ", not connected");
	}
}

static void print_bans(const json_t *bans)
{
	if (number_at(bans, "addresses") || number_at(bans, "users") || number_at(bans, "dropped"))
		printf("automatic bans addresses %lld, users %lld, dropped %lld\n",
		       number_at(bans, "addresses"), number_at(bans, "users"),
		       number_at(bans, "dropped"));
}

void print_status(json_t *status)
{
	const char *name;
	json_t *list;

	print_dataplane(json_object_get(status, "dataplane"));
	print_pool_status(status);
	printf("control plane  pid %lld\n",
	       number_at(json_object_get(status, "controlplane"), "pid"));
	print_redis(json_object_get(status, "redis"));
	print_fleet(json_object_get(status, "fleet"));
	json_object_foreach (json_object_get(status, "lists"), name, list)
		printf("%-14s %lld\n", name, number_at(list, "entries"));
	print_bans(json_object_get(status, "bans"));
	print_labelled("warning        ", json_object_get(status, "warnings"));
}

static json_int_t sum_of(json_t *counts)
{
	json_int_t sum = 0;
	const char *name;
	json_t *count;

	json_object_foreach (counts, name, count)
		sum += json_integer_value(count);
	return sum;
}

static void print_funnel(json_t *verdicts)
{
	json_int_t all = sum_of(verdicts);
	const char *name;
	json_t *count;

	printf("%12s %7s  verdict\n", "requests", "share");
	json_object_foreach (verdicts, name, count)
		if (json_integer_value(count) > 0)
			printf("%12lld %6.1f%%  %s\n", json_integer_value(count),
			       100 * json_number_value(count) / (double)all, name);
	printf("%12lld %7s  in all\n", all, "");
}

/* A row for each verdict above zero. Names go last, since their width is anyone's guess. */
static void print_routes(json_t *services, const char *key, bool has_shares, const char *title)
{
	char service_text[PRINTABLE_BYTES], route_text[PRINTABLE_BYTES];
	const char *service_name, *name, *verdict;
	json_t *service, *counts, *count;

	json_object_foreach (services, service_name, service)
		json_object_foreach (json_object_get(service, key), name, counts)
			json_object_foreach (counts, verdict, count) {
				if (json_integer_value(count) == 0)
					continue;
				if (title)
					printf("\n%s\n", title);
				title = NULL;
				printf("%12lld", json_integer_value(count));
				if (has_shares)
					printf(" %6.1f%%", 100 * json_number_value(count) /
								   (double)sum_of(counts));
				printf("  %-15s %s/%s\n", verdict,
				       text_printable(span_of(service_name), service_text,
						      PRINTABLE_BYTES),
				       text_printable(span_of(name), route_text, PRINTABLE_BYTES));
			}
}

static void print_counters_above_zero(json_t *stats, const char *group)
{
	bool titled = false;
	const char *name;
	json_t *count;

	json_object_foreach (json_object_get(stats, group), name, count) {
		if (json_integer_value(count) == 0)
			continue;
		if (!titled)
			printf("\n%s\n", group);
		titled = true;
		printf("%12lld  %s\n", json_integer_value(count), name);
	}
}

static void print_milliseconds(const json_t *nanoseconds, int width)
{
	if (json_is_integer(nanoseconds))
		printf("%*.2f ", width,
		       (double)json_integer_value(nanoseconds) / (double)NS_PER_MS);
	else
		printf("%*s ", width, "-");
}

static void print_server(const char *pool, const char *address, const json_t *server)
{
	const json_t *latency = json_object_get(server, "latency");
	char pool_text[PRINTABLE_BYTES];

	printf("%12lld %8lld %6lld %9lld ", number_at(server, "requests"),
	       number_at(server, "failures"), number_at(server, "error_replies"),
	       number_at(server, "in_flight"));
	print_milliseconds(json_object_get(latency, "p50_ns"), 8);
	print_milliseconds(json_object_get(latency, "p99_ns"), 8);
	printf(" %s/%s\n", text_printable(span_of(pool), pool_text, PRINTABLE_BYTES), address);
}

static void print_load(json_t *stats)
{
	const json_t *lcores = json_object_get(stats, "lcores");
	const char *pool_name, *address;
	json_t *pool, *server;

	printf("\n%12s %8s %6s %9s %8s %8s  server\n", "requests", "failures", "5xx", "in_flight",
	       "p50_ms", "p99_ms");
	json_object_foreach (json_object_get(stats, "pools"), pool_name, pool)
		json_object_foreach (json_object_get(pool, "servers"), address, server)
			print_server(pool_name, address, server);

	printf("\n%12s %12s  lcore\n", "frames", "busy_ms");
	for (size_t i = 0; i < json_array_size(lcores); i++) {
		const json_t *lcore = json_array_get(lcores, i);

		printf("%12lld ", number_at(lcore, "frames"));
		print_milliseconds(json_object_get(lcore, "busy_ns"), 12);
		printf(" %zu, on CPU %lld\n", i, number_at(lcore, "cpu"));
	}
}

void print_stats(json_t *stats)
{
	json_t *services = json_object_get(stats, "services");

	print_funnel(json_object_get(stats, "requests"));
	print_routes(services, "routes", true, "    requests   share  verdict         route");
	print_routes(services, "dry_run_routes", false, "admitted by a dry run, and otherwise");
	print_load(stats);
	print_pool_caps(stats);
	print_counters_above_zero(stats, "drops");
	print_counters_above_zero(stats, "events");
	print_counters_above_zero(stats, "gauges");
}

void print_change(json_t *change)
{
	puts(PRINTABLE(json_object_get(change, "message")));
	print_labelled("note: ", json_object_get(change, "notes"));
}

void print_block(json_t *block)
{
	const json_t *sources = json_object_get(block, "sources");
	time_t until = number_at(block, "until");
	char date[40];

	if (json_object_get(block, "user"))
		printf("user %-14s", PRINTABLE(json_object_get(block, "user")));
	else
		printf("%-19s", PRINTABLE(json_object_get(block, "address")));
	for (size_t i = 0; i < json_array_size(sources); i++)
		printf("%c%s", i ? ',' : ' ', PRINTABLE(json_array_get(sources, i)));
	if (until && strftime(date, sizeof(date), "%FT%T%z", localtime(&until)))
		printf(" until %s", date);
	putchar('\n');
}

void print_item(json_t *item)
{
	puts(PRINTABLE(item));
}

void print_stock(json_t *stock)
{
	printf("%12lld  %s\n", number_at(stock, "units"), PRINTABLE(json_object_get(stock, "key")));
}
