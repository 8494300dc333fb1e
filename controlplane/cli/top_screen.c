/* A view of `top` as people read it. Names go last on a line, where any width will do. */
#include "controlplane/cli/observing.h"
#include "controlplane/system.h"
#include "controlplane/text.h"

#define AT json_object_get
#define NAME(text) text_printable(span_of(text), (char[PRINTABLE_BYTES]){0}, PRINTABLE_BYTES)

#define BAR "####################"
#define LCORES_A_LINE 8
#define MOST_ROWS 20

static double real_at(const json_t *object, const char *key)
{
	return json_number_value(AT(object, key));
}

static double sum_of(json_t *numbers)
{
	const char *name;
	json_t *number;
	double sum = 0;

	json_object_foreach (numbers, name, number)
		sum += json_number_value(number);
	return sum;
}

static void print_packets(FILE *out, json_t *view)
{
	json_t *events = AT(AT(view, "per_second"), "events"), *rate;
	json_t *drops = AT(AT(view, "per_second"), "drops");
	const json_t *lcores = AT(view, "lcores");
	const char *name;

	fprintf(out,
		"frames/s %.0f in, %.0f out   SYNs/s %.0f   connections %lld, %lld to backends\n",
		real_at(events, "frames_received"), real_at(events, "frames_sent"),
		real_at(events, "syns_answered"), number_at(AT(view, "gauges"), "connections"),
		number_at(AT(view, "gauges"), "backend_connections"));
	fprintf(out, "drops/s  %.0f", sum_of(drops));
	json_object_foreach (drops, name, rate)
		if (json_number_value(rate) > 0)
			fprintf(out, "   %s %.0f", name, json_number_value(rate));
	for (size_t i = 0; i < json_array_size(lcores); i++)
		fprintf(out, "%s%2zu:%3.0f%% ", i % LCORES_A_LINE ? "" : "\nlcores  ", i,
			100 * real_at(json_array_get(lcores, i), "load"));
	fputc('\n', out);
}

static void print_funnel(FILE *out, json_t *view)
{
	json_t *rates = AT(AT(view, "per_second"), "requests"), *rate;
	double all = sum_of(rates);
	const char *name;

	fprintf(out, "%10s %13s %10s  verdict\n", "requests/s", "total", "dry run/s");
	json_object_foreach (rates, name, rate) {
		double share = all > 0 ? json_number_value(rate) / all : 0;

		if (number_at(AT(view, "requests"), name) + number_at(AT(view, "dry_run"), name) >
			    0 ||
		    strcmp(name, verdict_names[VERDICT_ADMITTED]) == 0)
			fprintf(out, "%10.0f %13lld %10.0f  %-14s %3.0f%% %.*s\n",
				json_number_value(rate), number_at(AT(view, "requests"), name),
				real_at(AT(AT(view, "per_second"), "dry_run"), name), name,
				100 * share, (int)(share * (sizeof(BAR) - 1) + 0.5), BAR);
	}
}

static void print_routes(FILE *out, const json_t *routes, unsigned most)
{
	json_t *left = json_copy((json_t *)routes);

	fprintf(out, "%10s %13s  route\n", "requests/s", "admitted/s");
	for (; most > 0; most--) {
		size_t busiest = 0;
		double highest = 0;

		for (size_t i = 0; i < json_array_size(left); i++)
			if (sum_of(AT(json_array_get(left, i), "requests")) > highest) {
				highest = sum_of(AT(json_array_get(left, i), "requests"));
				busiest = i;
			}
		if (highest == 0)
			break;

		const json_t *route = json_array_get(left, busiest);
		fprintf(out, "%10.0f %13.0f  %s/%s\n", highest,
			real_at(AT(route, "requests"), verdict_names[VERDICT_ADMITTED]),
			PRINTABLE(AT(route, "service")), PRINTABLE(AT(route, "route")));
		json_array_remove(left, busiest);
	}
	json_decref(left);
}

static void print_pools(FILE *out, json_t *pools, unsigned most)
{
	json_t *pool, *server;
	const char *pool_name, *name;
	unsigned count = 0;

	fprintf(out, "%10s %13s %10s %9s  pool and server\n", "requests/s", "failures/s",
		"in flight", "mean ms");
	json_object_foreach (pools, pool_name, pool)
		json_object_foreach (AT(pool, "servers"), name, server)
			if (count++ < most)
				fprintf(out, "%10.0f %13.0f %10lld %9.1f  %s %s\n",
					real_at(server, "requests"), real_at(server, "failures"),
					number_at(server, "in_flight"),
					real_at(server, "mean_latency_ms"), NAME(pool_name),
					NAME(name));
	if (count > most)
		fprintf(out, "%47sand %u more\n", "", count - most);
}

static void print_busiest(FILE *out, const json_t *view, const char *list, const char *key,
			  unsigned most)
{
	const json_t *rows = AT(view, list);

	fprintf(out, "%10s %13s  busiest %s, last %lld s\n", "requests", "refused", list,
		number_at(view, "window_s"));
	for (size_t i = 0; i < MIN(json_array_size(rows), most); i++) {
		const json_t *row = json_array_get(rows, i);

		fprintf(out, "%9lld%c %13lld  %s\n", number_at(row, "requests"),
			number_at(row, "margin") ? '~' : ' ', number_at(row, "refused"),
			PRINTABLE(AT(row, key)));
	}
}

/* Returns text to free. Each table gets up to `most` rows. */
static char *compose(json_t *view, unsigned most, bool is_cramped)
{
	const char *gap = is_cramped ? "" : "\n";
	char *text;
	size_t length;
	FILE *out = must_have(open_memstream(&text, &length));

	print_packets(out, view);
	fputs(gap, out);
	print_funnel(out, view);
	fputs(gap, out);
	print_routes(out, AT(view, "routes"), most);
	fputs(gap, out);
	print_pools(out, AT(view, "pools"), most);
	fputs(gap, out);
	print_busiest(out, view, "clients", "client", most);
	fputs(gap, out);
	print_busiest(out, view, "items", "item", most);
	fclose(out);
	return text;
}

/* The length of the first `count` lines. */
static size_t first_lines(const char *text, unsigned count)
{
	const char *end = text;

	for (; *end && count > 0; count--)
		end = strchr(end, '\n') + 1;
	return end - text;
}

void top_print(FILE *out, json_t *view, unsigned rows)
{
	char *text = compose(view, rows ? MOST_ROWS : POLICY_MAX_SERVERS, false);

	for (unsigned most = MOST_ROWS - 1; rows && most > 0 && text[first_lines(text, rows)];
	     most--) {
		free(text);
		text = compose(view, most, most <= 3);
	}
	fwrite(text, 1, rows ? first_lines(text, rows) : strlen(text), out);
	free(text);
}
