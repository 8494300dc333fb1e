/* Collects the dataplane's samples, for the sketches and the verdict log. */
#include "controlplane/observe/log_writer.h"
#include "controlplane/observe/observe.h"
#include "controlplane/observe/sketch.h"
#include "controlplane/text.h"

#define COLLECT_MS 100
#define BUSIEST_SHOWN 20

struct samples {
	struct controlplane *plane;
	struct event *timer;
	struct log_writer *log;
	struct sketch clients, items;
};

static void add_to_sketches(struct samples *samples, const struct sample *sample)
{
	const struct decision *decision = &sample->decision;
	struct address customer = address_customer(&decision->client);
	bool is_refused = verdict_is_refusal(decision->verdict);

	sketch_add(&samples->clients, (struct span){(const char *)&customer, sizeof(customer)},
		   sample->weight, is_refused, sample->time_ns);
	if (decision->item.length > 0)
		sketch_add(&samples->items, SHORT_TEXT_SPAN(decision->item), sample->weight,
			   is_refused, sample->time_ns);
}

static void on_samples(void *context, struct span answer)
{
	struct samples *samples = context;
	const struct sample *each = (const void *)answer.data;
	size_t count = answer.length / sizeof(*each);

	for (size_t i = 0; i < count; i++)
		add_to_sketches(samples, &each[i]);
	log_writer_add(samples->log, each, count);
	timer_start(samples->timer, count == SAMPLES_PER_MESSAGE ? 0 : COLLECT_MS);
}

static void collect(struct samples *samples)
{
	if (!link_ask_for_bytes(samples->plane->feeder.link, MESSAGE_GET_SAMPLES, SPAN(""),
				on_samples, samples))
		timer_start(samples->timer, COLLECT_MS);
}
TIMER_CALLBACK(on_timer, collect)

void samples_switch_log(struct samples *samples, int descriptor)
{
	log_writer_switch(samples->log, descriptor,
			  samples->plane->config->verdict_log.lines_per_second);
}

struct samples *samples_start(struct controlplane *plane, int log_descriptor)
{
	struct samples *samples = NEW(struct samples);

	samples->plane = plane;
	samples->log = log_writer_create();
	samples_switch_log(samples, log_descriptor);
	sketch_init(&samples->clients);
	sketch_init(&samples->items);
	samples->timer = must_have(evtimer_new(plane->loop, on_timer, samples));
	timer_start(samples->timer, COLLECT_MS);
	return samples;
}

void samples_add_warnings(const struct samples *samples, json_t *warnings)
{
	const char *trouble = log_writer_trouble(samples->log);

	if (trouble)
		json_array_append_new(
			warnings,
			text_json_format("lines of the verdict log are lost: %s", trouble));
}

static json_t *describe_customer(struct span key)
{
	struct prefix customer;
	char text[ADDRESS_TEXT_BYTES];

	memcpy(&customer.address, key.data, sizeof(customer.address));
	customer.length = address_is_ipv4(&customer.address) ? PREFIX_HOST_LENGTH : 64;
	return json_string(prefix_format(&customer, text));
}

static json_t *describe_busiest(const struct sketch *sketch, const char *name,
				json_t *(*describe_key)(struct span key))
{
	struct tally tallies[BUSIEST_SHOWN];
	unsigned count = sketch_busiest(sketch, (uint64_t)monotonic_ms() * NS_PER_MS, tallies,
					BUSIEST_SHOWN);
	json_t *rows = json_array();

	for (const struct tally *tally = tallies; tally < tallies + count; tally++)
		json_array_append_new(rows, json_pack("{so sI sI sI}", name,
						      describe_key(SHORT_TEXT_SPAN(tally->key)),
						      "requests", (json_int_t)tally->requests,
						      "refused", (json_int_t)tally->refused,
						      "margin", (json_int_t)tally_margin(tally)));
	return rows;
}

void report_busiest(struct client *client)
{
	const struct samples *samples = client->plane->samples;

	client_answer(client,
		      json_pack("{si so so}", "window_s", SKETCH_SECONDS, "clients",
				describe_busiest(&samples->clients, "client", describe_customer),
				"items", describe_busiest(&samples->items, "item", text_json)),
		      NULL);
}
