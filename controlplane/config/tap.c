#include "controlplane/config/tap.h"

#include <ctype.h>

#define DEFAULT_FRAMES_PER_SECOND 2000

static bool is_interface_name(const char *name)
{
	for (const char *each = name; *each; each++)
		if (!isalnum((unsigned char)*each) && (each == name || !strchr("-_.", *each)))
			return false;
	return *name && strlen(name) < TAP_NAME_BYTES;
}

static void read_tap_name(const struct value *value, void *target)
{
	const struct settings *settings = &value->reader->config->settings;
	const char *name = value_text(value);
	struct tap_settings *tap = target;

	if (!is_interface_name(name) || strcmp(name, "true") == 0 || strcmp(name, "false") == 0)
		value_fail(value,
			   "\"%.80s\" is no name for a new interface; give up to %d letters and "
			   "digits, like rushgate0",
			   name, TAP_NAME_BYTES - 1);
	for (unsigned i = 0; i < settings->port_count; i++)
		if (strcmp(settings->ports[i].tap.name, name) == 0)
			value_fail(value, "both taps are named %s; give each its own name", name);
	span_put(tap->name, span_of(name));
}

static void read_tap_address(const struct value *value, void *target)
{
	const char *text = value_text(value);
	struct tap_settings *tap = target;
	struct prefix address;

	if (!strchr(text, '/') || !prefix_parse(span_of(text), &address))
		value_fail(value,
			   "\"%.80s\" is not an address with its subnet's length; write it like "
			   "198.18.0.3/24",
			   text);
	if (tap_settings_has(tap, &address.address))
		value_fail(value, "%s is given twice; keep one", text);
	if (tap->address_count == TAP_MAX_ADDRESSES)
		value_fail(value, "a tap has at most %d addresses; list fewer", TAP_MAX_ADDRESSES);
	tap->addresses[tap->address_count++] = address;
}

static void read_tap_addresses(const struct value *value, void *target)
{
	struct tap_settings *tap = target;

	memset(tap->addresses, 0, sizeof(tap->addresses));
	tap->address_count = 0;
	value_each(value, read_tap_address, tap);
}

static const struct key tap_keys[] = {
	{"name", read_tap_name, .required = "rushgate0"},
	{"addresses", .read = read_tap_addresses},
	{"frames_per_second", read_uint32, offsetof(struct tap_settings, frames_per_second),
	 .least = 1, .most = TAP_MOST_FRAMES_PER_SECOND},
	{0},
};

void read_tap(const struct value *value, void *target)
{
	struct port_settings *port = target;
	struct tap_settings *tap = &port->tap;

	if (value->reader->config->settings.driver == DRIVER_XDP)
		value_fail(value, "an XDP port leaves the host its frames already; remove this");

	_Static_assert(sizeof(tap->addresses) == sizeof(port->addresses), "a tap can share all");
	memcpy(tap->addresses, port->addresses, sizeof(tap->addresses));
	tap->address_count = port->address_count;
	tap->frames_per_second = DEFAULT_FRAMES_PER_SECOND;
	if (value->node->type == YAML_SCALAR_NODE)
		read_tap_name(value, tap);
	else
		value_read_mapping(value, tap_keys, tap);
}
