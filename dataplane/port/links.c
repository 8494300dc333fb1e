#include "port/links.h"

#include "common/log.h"

/* A switch may not forward the first frames on a new link. */
#define ANNOUNCEMENTS 5

void links_watch(struct links *links, struct driver *driver, struct crew *crew,
		 const struct settings *settings)
{
	struct dataplane_state state = {0};

	driver->describe(driver, &state);
	for (uint8_t port = 0; port < settings->port_count; port++) {
		const char *device = settings->ports[port].device;
		bool is_up = state.ports[port].link_up;

		/* Another box, or another NIC, may have had these addresses until now. */
		if (!links->has_begun)
			links->announcements_due[port] = 1;
		if (is_up == links->is_down[port]) {
			links->is_down[port] = !is_up;
			links->announcements_due[port] = is_up ? ANNOUNCEMENTS : 0;
			if (is_up)
				log_info("the link of %s is up", device);
			else
				log_warning("the link of %s is down", device);
			if (driver->note_link)
				driver->note_link(driver, port, is_up);
		}
		if (links->announcements_due[port] > 0) {
			links->announcements_due[port]--;
			crew_announce(crew, port,
				      driver->own_addresses ? driver->own_addresses(driver, port)
							    : UINT16_MAX);
		}
	}
	links->has_begun = true;
}
