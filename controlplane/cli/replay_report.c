/* What a replay played and what it could not, ahead of the funnel. */
#include <time.h>

#include "controlplane/cli/replay.h"
#include "controlplane/stats.h"
#include "controlplane/text.h"

#define MOST_SERVERS_SHOWN 10 /* of those that were not played */

static json_t *describe_servers(const struct policy *policy, const struct replay_outcome *outcome)
{
	json_t *servers = json_array();
	char text[ADDRESS_TEXT_BYTES];

	for (const struct replay_server *server = outcome->servers;
	     server < outcome->servers + outcome->server_count; server++) {
		json_t *service =
			server->service == REPLAY_NO_SERVICE
				? json_null()
				: text_json(policy_span(policy,
							policy->services[server->service].name));

		json_array_append_new(
			servers, json_pack("{ss so sI sI}", "address",
					   socket_address_format(&server->address, text), "service",
					   service, "requests_seen", (json_int_t)server->requests,
					   "tls_handshakes", (json_int_t)server->tls_handshakes));
	}
	return servers;
}

static void warn_if(bool applies, json_t *warnings, const char *text)
{
	if (applies)
		json_array_append_new(warnings, json_string(text));
}

static json_t *list_warnings(const struct policy *policy, const struct replay_order *order,
			     const struct replay_outcome *outcome,
			     const bool has_entries[LIST_COUNT])
{
	bool needs_reservations = false, needs_stock = false, takes_stock = false;
	bool lacks_stock = !has_entries[LIST_STOCK];
	json_t *warnings = json_array();

	for (unsigned i = 0; i < policy->route_count; i++) {
		needs_reservations |= policy->routes[i].rules.needs_reservation;
		needs_stock |= policy->routes[i].rules.stock.factor > 0;
		takes_stock |= order->takes_stock[i];
	}
	if (outcome->ran_out_of_memory || outcome->damage[0])
		json_array_append_new(
			warnings,
			text_json_format("nothing past frame %llu was played: %s",
					 (unsigned long long)outcome->tally.frames,
					 outcome->ran_out_of_memory
						 ? "too many bytes were waiting; raise --memory"
						 : outcome->damage));
	warn_if(needs_reservations && !has_entries[LIST_RESERVED], warnings,
		"a route requires a reservation, and nobody has one: list them for --state");
	warn_if(lacks_stock && order->missing_stock_is_sold_out, warnings,
		"every item is sold out, as missing_stock says: give its --stock");
	warn_if(lacks_stock && !order->missing_stock_is_sold_out && needs_stock, warnings,
		"a route's `stock` rule did nothing, as no stock was known: give --stock");
	warn_if(!lacks_stock && !takes_stock, warnings,
		"no request took from the stock: name the route that sells with --orders");
	warn_if(policy->answers.has_redirects, warnings,
		"no request was redirected: each was judged as if it had come over HTTPS");
	return warnings;
}

json_t *replay_describe(const struct config *config, const struct replay_order *order,
			const struct replay_outcome *outcome, const bool has_entries[LIST_COUNT])
{
	json_t *report = stats_describe(config, &outcome->counters);
	json_t *played = json_object(), *left_out = json_object();
	time_t first_s = (time_t)(outcome->first_unix_ns / NS_PER_S);
	char began[32];

#define X(name, help) json_object_set_new(played, #name, json_integer(outcome->tally.name));
	REPLAY_COUNTS(X)
#undef X
#define X(name, help) json_object_set_new(left_out, #name, json_integer(outcome->tally.name));
	REPLAY_OMISSIONS(X)
#undef X
	strftime(began, sizeof(began), "%FT%TZ", gmtime(&first_s));
	json_object_set_new(report, "replay",
			    json_pack("{ss sI so so so so}", "began", began, "duration_ns",
				      (json_int_t)outcome->duration_ns, "servers",
				      describe_servers(config->policy, outcome), "played", played,
				      "not_played", left_out, "warnings",
				      list_warnings(config->policy, order, outcome, has_entries)));
	return report;
}

static void print_servers(const json_t *servers)
{
	size_t unplayed = 0;

	for (size_t i = 0; i < json_array_size(servers); i++) {
		const json_t *server = json_array_get(servers, i);
		const json_t *service = json_object_get(server, "service");
		const char *address = json_string_value(json_object_get(server, "address"));

		if (json_is_string(service))
			printf("%s is played as service %s\n", address, PRINTABLE(service));
		else if (++unplayed > MOST_SERVERS_SHOWN)
			continue;
		else if (number_at(server, "tls_handshakes") > number_at(server, "requests_seen"))
			printf("%s is not played: it speaks TLS\n", address);
		else
			printf("%s is not played; requests seen: %lld; choose it with --server\n",
			       address, number_at(server, "requests_seen"));
	}
	if (unplayed > MOST_SERVERS_SHOWN)
		printf("%zu more are not played; --json lists them\n",
		       unplayed - MOST_SERVERS_SHOWN);
}

/* The title is printed before the first count above zero. */
static void print_count(const char **title, json_int_t count, const char *help)
{
	if (count == 0)
		return;
	if (*title)
		printf("\n%s\n", *title);
	*title = NULL;
	printf("%12lld  %s\n", count, help);
}

void replay_print(json_t *report)
{
	const json_t *replay = json_object_get(report, "replay");
	const json_t *warnings = json_object_get(replay, "warnings");
	const json_t *counts = json_object_get(replay, "played");
	const char *title = "played";

	if (number_at(counts, "frames"))
		printf("the capture lasts %.3f s from %s\n",
		       (double)number_at(replay, "duration_ns") / (double)NS_PER_S,
		       json_string_value(json_object_get(replay, "began")));
	print_servers(json_object_get(replay, "servers"));
#define X(name, help) print_count(&title, number_at(counts, #name), help);
	REPLAY_COUNTS(X)
	counts = json_object_get(replay, "not_played");
	title = "not played";
	REPLAY_OMISSIONS(X)
#undef X
	if (number_at(json_object_get(replay, "played"), "connections")) {
		putchar('\n');
		print_stats(report);
	}
	fflush(stdout);
	for (size_t i = 0; i < json_array_size(warnings); i++)
		log_warning("%s", PRINTABLE(json_array_get(warnings, i)));
}
