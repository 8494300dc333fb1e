/* Watches the ports' links for the control thread: logs each change, and announces a return. */
#pragma once

#include "port/crew.h"

/* Starts zeroed, which takes each link to be up. */
struct links {
	bool has_begun;
	bool is_down[SETTINGS_MAX_PORTS];
	uint8_t announcements_due[SETTINGS_MAX_PORTS];
};

/* Call it at intervals while the lcores run. Each call makes one of the announcements that are due.
 */
void links_watch(struct links *links, struct driver *driver, struct crew *crew,
		 const struct settings *settings);
