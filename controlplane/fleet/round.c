#include "controlplane/fleet/round.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/log.h"
#include "controlplane/system.h"

/* Redis's work grows with boxes times pots, and the shop needs Redis too. */
#define MOST_MEMBERSHIPS 256
#define MEMBERSHIPS_PER_PAUSE_MS 3
#define SHORTEST_PAUSE_MS 25
#define LONGEST_PAUSE_MS 100

/* Leases that keep lapsing on the way would be counted both in the pot and as a share. */
#define SLOW_ROUND_MS 200
#define TRIAL_ROUNDS 3
/* After a break the roster may lack boxes that are only slower to come back. */
#define ROSTER_DOUBT_MS 2000

/* The ending keeps Lua from reading it as a number. */
#define POT_NAME "%016" PRIx64 ".%016" PRIx64 ".pot"

extern const char round_script[], round_script_end[];

bool policy_has_fleet_rules(const struct policy *policy)
{
	for (unsigned i = 0; i < policy->route_count; i++)
		if (policy->routes[i].rules.fleet.name)
			return true;
	return false;
}

/* False for a rule that this box does not have, or no longer. A window's size is left 0. */
static bool find_terms(const struct policy *policy, uint64_t rule, struct purse_terms *terms)
{
	*terms = (struct purse_terms){0};
	for (unsigned i = 0; i < policy->limit_count; i++)
		if (policy->limits[i].fleet.name == rule)
			*terms = (struct purse_terms){policy->limits[i].interval_ns,
						      policy->limits[i].burst, .is_window = false};
	for (unsigned i = 0; i < policy->route_count; i++)
		if (policy->routes[i].rules.fleet.stock_name == rule)
			*terms = (struct purse_terms){policy->routes[i].rules.stock.window_ms *
							      NS_PER_MS,
						      .is_window = true};
	return rule != 0 && terms->period_ns != 0;
}

PRINTF_LIKE(2) static void add_word(struct round_command *command, const char *format, ...)
{
	va_list arguments;
	char *word;

	va_start(arguments, format);
	if (vasprintf(&word, format, arguments) < 0)
		word = NULL;
	va_end(arguments);
	command->words[command->count++] = span_of(must_have(word));
}

static void add_report(struct round_command *command, const struct purse_report *report,
		       const struct purse_terms *terms)
{
	add_word(command, POT_NAME " %u %.6f %u %.6f %.6f %u %u %d %d", report->name.rule,
		 report->name.subject, terms->is_window, (double)terms->period_ns / NS_PER_MS,
		 terms->is_window ? report->window_size : terms->size, report->held,
		 (double)report->window_left_ns / NS_PER_MS, report->spent, report->refused,
		 report->is_leased, report->wants_pot);
}

static bool is_in_touch(const struct lessee *lessee, int64_t now_ms)
{
	return lessee->answered_ms != 0 && now_ms - lessee->answered_ms < LEASE_MS;
}

bool lessee_is_leasing(const struct lessee *lessee, int64_t now_ms)
{
	return is_in_touch(lessee, now_ms) && lessee->rounds_on_trial == 0;
}

void round_compose(struct lessee *lessee, const struct policy *policy,
		   const struct purse_report *reports, size_t report_count, int64_t now_ms,
		   struct round_command *command)
{
	bool trusts_roster =
		is_in_touch(lessee, now_ms) && now_ms - lessee->listed_since_ms >= ROSTER_DOUBT_MS;
	const struct purse_report *known[FLEET_SEATS];
	struct purse_terms terms[FLEET_SEATS];
	size_t count = 0;

	lessee->asked_ms = now_ms;
	for (size_t i = 0; i < report_count && lessee->rounds_on_trial == 0; i++)
		if (find_terms(policy, reports[i].name.rule, &terms[count]))
			known[count++] = &reports[i];

	*command = (struct round_command){
		{SPAN("EVAL"), {round_script, round_script_end - round_script}}, .count = 2};
	add_word(command, "%zu", 2 + count);
	/* The braces put them all in one slot of a Redis Cluster. */
	add_word(command, "%s{fleet}:boxes", lessee->key_prefix);
	add_word(command, "%s{fleet}:busy", lessee->key_prefix);
	for (size_t i = 0; i < count; i++)
		add_word(command, "%s{fleet}:" POT_NAME, lessee->key_prefix, known[i]->name.rule,
			 known[i]->name.subject);
	add_word(command, "%s", lessee->name);
	add_word(command, "%u", trusts_roster ? 1 : lessee->boxes);
	add_word(command, "%u", lessee->boxes);
	add_word(command, "%u", MIN(MAX(MOST_MEMBERSHIPS / lessee->boxes, 1), FLEET_MAX_POTS));
	add_word(command, "%d", LEASE_MS);
	for (size_t i = 0; i < count; i++)
		add_report(command, known[i], &terms[i]);
}

void round_release(struct round_command *command)
{
	for (size_t i = 2; i < command->count; i++)
		free((char *)command->words[i].data);
}

/* "RULE.SUBJECT.pot TOKENS WINDOW_LEFT_MS", with -1 tokens for a pot that gave no lease. */
static bool read_lease(const struct policy *policy, const char *line, struct lease *lease)
{
	char *rest;

	lease->name.rule = strtoull(line, &rest, 16);
	if (*rest != '.' || !find_terms(policy, lease->name.rule, &lease->terms))
		return false;
	lease->name.subject = strtoull(rest + 1, &rest, 16);
	if (strncmp(rest, ".pot ", strlen(".pot ")) != 0)
		return false;

	long long tokens = strtoll(rest + strlen(".pot "), &rest, 10);
	double left_ns = strtod(rest, NULL) * NS_PER_MS;
	lease->is_granted = tokens >= 0;
	lease->tokens = (uint32_t)MIN(MAX(tokens, 0), INT32_MAX);
	lease->window_left_ns =
		left_ns > 0 ? (uint64_t)MIN(left_ns, (double)lease->terms.period_ns) : 0;
	return true;
}

/* The first line is "BOXES WAS_LISTED", and each further one a pot. */
bool round_conclude(struct lessee *lessee, const struct policy *policy, const char *answer,
		    int64_t now_ms, struct lease_order *order)
{
	char *rest;
	unsigned long boxes = strtoul(answer, &rest, 10);
	bool was_listed = strtoul(rest, &rest, 10);

	if (boxes == 0)
		return false;
	if (!was_listed || !is_in_touch(lessee, now_ms))
		lessee->listed_since_ms = now_ms;
	if (now_ms - lessee->asked_ms > SLOW_ROUND_MS)
		lessee->rounds_on_trial = TRIAL_ROUNDS;
	else if (lessee->rounds_on_trial > 0)
		lessee->rounds_on_trial--;
	lessee->answered_ms = now_ms;
	lessee->boxes = MIN(boxes, FLEET_MAX_BOXES);

	*order = (struct lease_order){.step = LEASE_APPLY, .boxes = lessee->boxes};
	for (const char *line = strchr(rest, '\n'); line && order->count < FLEET_MAX_POTS;
	     line = strchr(line + 1, '\n'))
		order->count += read_lease(policy, line + 1, &order->leases[order->count]);
	lessee->pots = order->count;
	return true;
}

int64_t lessee_pause_ms(const struct lessee *lessee)
{
	return MIN(SHORTEST_PAUSE_MS + lessee->boxes * lessee->pots / MEMBERSHIPS_PER_PAUSE_MS,
		   LONGEST_PAUSE_MS);
}
