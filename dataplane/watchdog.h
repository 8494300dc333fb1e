/* systemd's watchdog is fed from here, since traffic needs no other process (promise 7). */
#pragma once

#include <systemd/sd-daemon.h>

#include "port/crew.h"

/* It never returns while an lcore is stuck, and so the watchdog starves. */
static inline void watchdog_feed(struct crew *crew)
{
	crew_synchronize(crew);
	sd_notify(0, "WATCHDOG=1");
}
