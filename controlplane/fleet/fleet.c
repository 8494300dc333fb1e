#include "controlplane/fleet/fleet.h"

#include <unistd.h>

#include "controlplane/controlplane.h"
#include "controlplane/fleet/round.h"
#include "controlplane/redis/reply.h"
#include "controlplane/text.h"

#define RECORD_FILE "fleet" STATE_SUFFIX
#define RECORD_BYTES 32
#define DORMANT_MS 100
#define NO_ANSWER "Redis does not answer"

struct fleet {
	struct controlplane *plane;
	int state_directory;
	struct event *timer;
	struct lessee lessee;
	uint32_t tag;
	uint32_t saved_boxes; /* 0: never */
	uint64_t failed_rounds;
	char problem[256]; /* why the last round failed, or empty */
};

/*
 * The file has the number of boxes, for a start while Redis is away, and a random tag that tells
 * this box from a twin. With the same name, a box that restarts is not counted twice.
 */
static void restore(struct fleet *fleet)
{
	struct state_image image = {0};
	char text[RECORD_BYTES] = "", *rest;

	if (state_file_read(fleet->state_directory, RECORD_FILE, &image) == 0)
		span_put(text,
			 (struct span){(char *)image.bytes, MIN(image.length, sizeof(text) - 1)});
	state_image_free(&image);

	unsigned long boxes = strtoul(text, &rest, 10);
	fleet->saved_boxes = boxes <= FLEET_MAX_BOXES ? boxes : 0;
	/* Of boxes that were stopped one by one, the last has saved 1. */
	fleet->lessee.boxes = MAX(fleet->saved_boxes, fleet->plane->config->redis.fleet_size ?: 1);
	fleet->tag = fleet->saved_boxes ? strtoul(rest, NULL, 16) : arc4random();
}

static void save(struct fleet *fleet)
{
	char text[RECORD_BYTES];

	if (fleet->saved_boxes == fleet->lessee.boxes)
		return;
	fleet->saved_boxes = fleet->lessee.boxes;
	log_info("boxes in the fleet: %u", fleet->saved_boxes);

	int length = snprintf(text, sizeof(text), "%u %08x\n", fleet->saved_boxes, fleet->tag);
	int error = state_file_replace(fleet->state_directory, RECORD_FILE,
				       &(struct state_image){(uint8_t *)text, length, length});
	if (error)
		log_warning("cannot save the number of boxes in %s: %s",
			    fleet->plane->config->state_dir, strerror(error));
}

/* The tag alone would not do: a machine's image may be cloned with its state. */
static void choose_name(struct fleet *fleet)
{
	const struct address *own = &fleet->plane->config->settings.ports[0].addresses[0].address;
	char host[HOST_NAME_MAX + 1] = "", address[ADDRESS_TEXT_BYTES];

	gethostname(host, sizeof(host) - 1);
	snprintf(fleet->lessee.name, sizeof(fleet->lessee.name), "%.*s/%s/%08x",
		 (int)strcspn(host, " \t\n\v\f\r"), host, address_format(own, address), fleet->tag);
}

static void rest(struct fleet *fleet)
{
	timer_start(fleet->timer, lessee_pause_ms(&fleet->lessee));
}

static void fail(struct fleet *fleet, const char *cause)
{
	fleet->failed_rounds++;
	if (!fleet->problem[0] && (fleet->lessee.answered_ms || strcmp(cause, NO_ANSWER) != 0))
		log_warning("no leases, so this box keeps to its even share: %s", cause);
	snprintf(fleet->problem, sizeof(fleet->problem), "%s", cause);
	rest(fleet);
}

static void give_order(struct fleet *fleet, const struct lease_order *order,
		       link_body_handler *handler)
{
	if (!link_ask_for_bytes(fleet->plane->feeder.link, MESSAGE_LEASE,
				(struct span){(const char *)order, sizeof(*order)}, handler, fleet))
		rest(fleet);
}

static void on_applied(void *fleet, struct span nothing)
{
	(void)nothing;
	rest(fleet);
}

static void on_leases(void *context, const redisReply *reply)
{
	struct fleet *fleet = context;
	struct lease_order order;

	if (!reply || reply->type != REDIS_REPLY_STRING ||
	    !round_conclude(&fleet->lessee, fleet->plane->config->policy, reply->str,
			    monotonic_ms(), &order)) {
		fail(fleet, reply ? reply_cause(reply) : NO_ANSWER);
		return;
	}
	fleet->problem[0] = '\0';
	give_order(fleet, &order, on_applied);
	save(fleet);
}

static void on_reports(void *context, struct span answer)
{
	struct fleet *fleet = context;
	struct round_command command;

	if (!answer.data) {
		rest(fleet);
		return;
	}
	round_compose(&fleet->lessee, fleet->plane->config->policy, (const void *)answer.data,
		      MIN(answer.length / sizeof(struct purse_report), FLEET_SEATS), monotonic_ms(),
		      &command);
	if (!redis_sync_ask(fleet->plane->redis, command.words[ROUND_FIRST_KEY], command.words,
			    command.count, on_leases, fleet))
		fail(fleet, NO_ANSWER);
	round_release(&command);
}

static bool is_needed(const struct fleet *fleet)
{
	return policy_has_fleet_rules(fleet->plane->config->policy);
}

static void begin_round(struct fleet *fleet)
{
	if (is_needed(fleet))
		give_order(fleet, &(struct lease_order){LEASE_REPORT, .boxes = fleet->lessee.boxes},
			   on_reports);
	else
		timer_start(fleet->timer, DORMANT_MS);
}
TIMER_CALLBACK(on_timer, begin_round)

struct fleet *fleet_start(struct controlplane *plane, int state_directory)
{
	struct fleet *fleet = NEW(struct fleet);

	fleet->plane = plane;
	fleet->state_directory = state_directory;
	restore(fleet);
	choose_name(fleet);
	fleet->lessee.key_prefix = plane->config->redis.prefix;
	fleet->timer = must_have(evtimer_new(plane->loop, on_timer, fleet));
	if (plane->redis)
		timer_start(fleet->timer, 0);
	return fleet;
}

static void ignore(void *context, struct span answer)
{
	(void)context;
	(void)answer;
}

void fleet_greet_dataplane(const struct fleet *fleet)
{
	struct lease_order order = {LEASE_REPORT, .boxes = fleet->lessee.boxes};

	if (is_needed(fleet))
		link_ask_for_bytes(fleet->plane->feeder.link, MESSAGE_LEASE,
				   (struct span){(const char *)&order, sizeof(order)}, ignore,
				   NULL);
}

static bool is_leasing(const struct fleet *fleet)
{
	return lessee_is_leasing(&fleet->lessee, monotonic_ms());
}

static uint32_t pot_count(const struct fleet *fleet)
{
	return is_leasing(fleet) ? fleet->lessee.pots : 0;
}

json_t *fleet_describe(const struct fleet *fleet)
{
	return json_pack("{sb sb sb si si}", "left", fleet->plane->leaving.has_left, "has_rules",
			 is_needed(fleet), "leasing", is_leasing(fleet), "boxes",
			 (int)fleet->lessee.boxes, "pots", (int)pot_count(fleet));
}

void fleet_add_warnings(const struct fleet *fleet, json_t *warnings)
{
	if (!is_needed(fleet) || is_leasing(fleet))
		return;
	json_array_append_new(
		warnings,
		text_json_format("no leases, so this box admits 1/%u of each rule of the fleet: %s",
				 fleet->lessee.boxes,
				 fleet->problem[0] ? fleet->problem : "Redis answers too slowly"));
}

void fleet_expose(const struct fleet *fleet, struct exposition *exposition)
{
	if (!is_needed(fleet))
		return;
	expose_gauge(exposition, "fleet_boxes", "boxes that share the rules with scope: fleet");
	expose_count(exposition, NULL, fleet->lessee.boxes);
	expose_gauge(exposition, "fleet_leasing", "0 while this box is left with its even share");
	expose_count(exposition, NULL, is_leasing(fleet));
	expose_gauge(exposition, "fleet_pots", "limits' keys and stock windows that are on lease");
	expose_count(exposition, NULL, pot_count(fleet));
	expose_counter(exposition, "fleet_failed_rounds", "rounds of leasing that Redis failed");
	expose_count(exposition, NULL, fleet->failed_rounds);
}
