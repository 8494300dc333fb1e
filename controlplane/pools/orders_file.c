/* The orders as JSON, for `status` and in `control.state_dir`. */
#include <errno.h>

#include "controlplane/pools/orders.h"
#include "controlplane/state/directory.h"
#include "controlplane/text.h"

#define FILE_NAME "orders" STATE_SUFFIX

json_t *orders_describe(const struct orders *orders)
{
	const struct policy *policy = orders->config->policy;
	json_t *drained = json_array(), *sheds = json_array();
	char text[ADDRESS_TEXT_BYTES];

	for (unsigned i = 0; i < orders->drained_count; i++)
		json_array_append_new(
			drained, json_string(socket_address_format(&orders->drained[i], text)));
	FOR_EACH_ROUTE (service, route, policy) {
		const struct shed *shed =
			orders_find_shed(orders, policy_route_identity(policy, service, route));

		if (!shed)
			continue;
		json_array_append_new(
			sheds,
			json_pack("{so so si so}", "service",
				  text_json(policy_span(policy, service->name)), "route",
				  text_json(policy_span(policy, policy->routes[route].name)),
				  "percent", shed->percent, "until_ms",
				  shed->until_ms ? json_integer(shed->until_ms) : json_null()));
	}
	return json_pack("{so so}", "drained", drained, "shed", sheds);
}

static void complain(struct orders *orders, const char *what, const char *cause, const char *remedy)
{
	snprintf(orders->problem, sizeof(orders->problem), "%.200s/" FILE_NAME " %s (%.100s); %s",
		 orders->config->state_dir, what, cause, remedy);
	log_warning("%s", orders->problem);
}

void orders_save(struct orders *orders)
{
	json_t *all = orders_describe(orders);
	char *text = must_have(json_dumps(all, JSON_INDENT(2)));
	struct state_image image = {(uint8_t *)text, .length = strlen(text)};
	int error = state_file_replace(orders->directory, FILE_NAME, &image);

	orders->problem[0] = '\0';
	orders->is_unsaved = error != 0;
	if (error)
		complain(orders, "cannot be saved", strerror(error),
			 "mend that and repeat the command, or a restart will undo it");
	free(text);
	json_decref(all);
}

static bool restore_drained(struct orders *orders, const json_t *entry)
{
	struct socket_address server;

	if (!json_is_string(entry) ||
	    !socket_address_parse(span_of(json_string_value(entry)), &server))
		return false;
	orders_set_drained(orders, &server, true);
	return true;
}

static bool restore_shed(struct orders *orders, json_t *entry)
{
	const char *service, *route;
	json_t *until;
	json_int_t percent;

	if (json_unpack(entry, "{ss ss sI so}", "service", &service, "route", &route, "percent",
			&percent, "until_ms", &until) != 0 ||
	    percent < 1 || percent > SHED_ALL_PERCENT ||
	    !(json_is_null(until) || json_is_integer(until)) ||
	    json_integer_value(until) > (json_int_t)SHED_MOST_DURATION_MS)
		return false;

	struct shed shed = {route_identity(span_of(service), span_of(route)),
			    json_integer_value(until), (uint8_t)percent};
	if (shed.until_ms == 0 || shed.until_ms > unix_time_ms())
		orders_set_shed(orders, shed);
	return true;
}

/* Whatever is sound is restored. */
static bool restore(struct orders *orders, const json_t *all)
{
	const json_t *drained = json_object_get(all, "drained"),
		     *shed = json_object_get(all, "shed");
	bool is_sound = json_is_array(drained) && json_is_array(shed);

	for (size_t i = 0; i < json_array_size(drained); i++)
		is_sound &= restore_drained(orders, json_array_get(drained, i));
	for (size_t i = 0; i < json_array_size(shed); i++)
		is_sound &= restore_shed(orders, json_array_get(shed, i));
	return is_sound;
}

void orders_load(struct orders *orders)
{
	static const char remedy[] = "repeat any `drain` or `shed` that `status` does not show";
	struct state_image image = {0};
	int error = state_file_read(orders->directory, FILE_NAME, &image);
	json_t *all = error ? NULL : json_loadb((const char *)image.bytes, image.length, 0, NULL);
	char aside[NAME_MAX];

	if (error && error != ENOENT) {
		complain(orders, "cannot be read", strerror(error), remedy);
	} else if (!error && !restore(orders, all)) {
		error = state_file_set_aside(orders->directory, FILE_NAME, aside);
		if (!error) /* or the next restart would lose the sound orders too */
			orders_save(orders);
		complain(orders,
			 error ? "is damaged, and cannot be renamed"
			       : "is damaged, and was set aside",
			 error ? strerror(error) : aside, remedy);
	}
	json_decref(all);
	state_image_free(&image);
}
