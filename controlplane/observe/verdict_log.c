#include "controlplane/observe/verdict_log.h"

#include <errno.h>
#include <math.h>
#include <sys/uio.h>
#include <time.h>

#include "controlplane/system.h"
#include "controlplane/text.h"

#define LEAST_LINES 0.01 /* for a batch, so that each request has a chance */

static json_t *text_or_null(struct span text)
{
	return text.length ? text_json(text) : json_null();
}

json_t *describe_decision(const struct decision *decision)
{
	char client[ADDRESS_TEXT_BYTES];

	return json_pack("{ss ss? ss so so so}", "verdict",
			 verdict_names[decision->verdict % VERDICT_COUNT], "dry_run",
			 decision->would_be ? verdict_names[decision->would_be % VERDICT_COUNT]
					    : NULL,
			 "client", address_format(&decision->client, client), "service",
			 text_json(SHORT_TEXT_SPAN(decision->service)), "route",
			 text_json(SHORT_TEXT_SPAN(decision->route)), "item",
			 text_or_null(SHORT_TEXT_SPAN(decision->item)));
}

static json_t *describe_time(int64_t unix_ms)
{
	time_t seconds = unix_ms / 1000;
	char text[32];
	struct tm parts;

	strftime(text, sizeof(text), "%FT%T", gmtime_r(&seconds, &parts));
	return json_sprintf("%s.%03dZ", text, (int)(unix_ms % 1000));
}

/* A line that a full disk cut short is ended first, so that it spoils no other. */
static void append(struct verdict_log *log, char *text)
{
	struct iovec parts[] = {{"\n", log->is_mid_line}, {text, strlen(text)}, {"\n", 1}};
	ssize_t length = (ssize_t)(parts[0].iov_len + parts[1].iov_len + 1);
	ssize_t written = writev(log->descriptor, parts, ARRAY_LENGTH(parts));
	int error = written < 0 ? errno : written < length ? ENOSPC : 0;

	if (written > 0)
		log->is_mid_line = written < length && written > log->is_mid_line;
	if (error && !log->error)
		log_warning("lines of the verdict log are lost: %s", strerror(error));
	log->error = error;
}

static void write_line(struct verdict_log *log, const struct sample *sample, double weight,
		       int64_t unix_ms)
{
	json_t *line = json_pack("{so}", "time", describe_time(unix_ms));

	json_object_update_new(line, describe_decision(&sample->decision));
	json_object_update_new(line, json_pack("{so so sI}", "method",
					       text_or_null(SHORT_TEXT_SPAN(sample->method)),
					       "path", text_or_null(SHORT_TEXT_SPAN(sample->path)),
					       "weight", (json_int_t)llround(weight)));

	char *text = must_have(json_dumps(line, JSON_COMPACT | JSON_ENSURE_ASCII));
	append(log, text);
	free(text);
	json_decref(line);
}

/*
 * Each verdict gets an equal share of the lines, and passes on what it does not need. Fills in how
 * many requests a line of each must stand for; 0 where every sample fits.
 */
static void plan(const struct sample *samples, size_t count, double lines,
		 double steps[VERDICT_COUNT])
{
	double weights[VERDICT_COUNT] = {0}, needs[VERDICT_COUNT] = {0};
	unsigned waiting = 0;

	for (size_t i = 0; i < count; i++) {
		unsigned verdict = samples[i].decision.verdict % VERDICT_COUNT;

		waiting += needs[verdict]++ == 0;
		weights[verdict] += samples[i].weight;
	}
	for (; waiting > 0; waiting--) {
		unsigned least = VERDICT_COUNT;

		for (unsigned i = 0; i < VERDICT_COUNT; i++)
			if (needs[i] > 0 && (least == VERDICT_COUNT || needs[i] < needs[least]))
				least = i;

		double share = MIN(needs[least], lines / waiting);
		steps[least] = share < needs[least] ? weights[least] / share : 0;
		lines -= share;
		needs[least] = 0;
	}
}

void verdict_log_write(struct verdict_log *log, const struct sample *samples, size_t count,
		       int64_t now_ms, int64_t unix_ms)
{
	double steps[VERDICT_COUNT] = {0}, gathered[VERDICT_COUNT];
	double earned = (double)(now_ms - log->allowance_at_ms) * log->lines_per_second / 1000;

	log->allowance = MIN(log->allowance + earned, log->lines_per_second);
	log->allowance_at_ms = now_ms;
	plan(samples, count, MAX(log->allowance, LEAST_LINES), steps);

	/*
	 * A line at every step's worth of requests, from a random start so that none is favoured. A
	 * sample is charged its chance of a line, since a debt would silence the next batches.
	 */
	for (unsigned i = 0; i < VERDICT_COUNT; i++)
		gathered[i] = steps[i] * arc4random() * 0x1p-32;
	for (const struct sample *sample = samples; sample < samples + count; sample++) {
		unsigned verdict = sample->decision.verdict % VERDICT_COUNT;
		double weight = sample->weight;

		log->allowance -= weight < steps[verdict] ? weight / steps[verdict] : 1;
		if (weight < steps[verdict]) {
			gathered[verdict] += weight;
			if (gathered[verdict] < steps[verdict])
				continue;
			weight = steps[verdict];
			gathered[verdict] -= weight;
		}
		write_line(log, sample, weight,
			   unix_ms - now_ms + (int64_t)(sample->time_ns / NS_PER_MS));
	}
}
