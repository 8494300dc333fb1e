#include "works.h"

#include <err.h>

#include "lockstep.h"

static const char *const script_names[] = {
	[SCRIPT_ECHO] = "bounce",
	[SCRIPT_IGNORED] = "blacklisted",
	[SCRIPT_SYN] = "syn",
	[SCRIPT_SOLD_OUT] = "sold_out",
	[SCRIPT_RATE_LIMITED] = "rate_limited",
	[SCRIPT_BUSY] = "busy",
};

static const char *const errand_names[] = {
	[ERRAND_BROWSE] = "proxied",
	[ERRAND_LIMITED_ITEM] = "admitted",
	[ERRAND_LINGER] = "lingering",
};

struct score work_play(const char *name, struct memif *link, struct crowd *crowd,
		       struct backend *backend, const struct order *order)
{
	for (size_t script = 0; script < ARRAY_LENGTH(script_names); script++)
		if (strcmp(name, script_names[script]) == 0)
			return lockstep_play(link, crowd, script, order);
	for (size_t errand = 0; errand < ARRAY_LENGTH(errand_names); errand++)
		if (strcmp(name, errand_names[errand]) == 0)
			return proxied_play(link, crowd, backend, errand, order);
	errx(2, "there is no work named %s on memif", name);
}
