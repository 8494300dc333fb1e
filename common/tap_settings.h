/* A port's `tap`: the interface by which the host's kernel shares a DPDK port. Free of pointers. */
#pragma once

#include "common/address.h"

#define TAP_NAME_BYTES 16
#define TAP_MAX_ADDRESSES 16
#define TAP_MOST_FRAMES_PER_SECOND 100000

struct tap_settings {
	char name[TAP_NAME_BYTES];                  /* empty: the port has no tap */
	struct prefix addresses[TAP_MAX_ADDRESSES]; /* the host's; any may be the port's too */
	uint8_t address_count;
	uint32_t frames_per_second; /* to the host, from each kind of sender */
};

static inline bool tap_settings_has(const struct tap_settings *tap, const struct address *address)
{
	for (unsigned i = 0; i < tap->address_count; i++)
		if (address_equal(&tap->addresses[i].address, address))
			return true;
	return false;
}

static inline bool tap_settings_are_valid(const struct tap_settings *tap)
{
	return !tap->name[0] ||
	       (!tap->name[TAP_NAME_BYTES - 1] && tap->address_count <= TAP_MAX_ADDRESSES &&
		tap->frames_per_second > 0 && tap->frames_per_second <= TAP_MOST_FRAMES_PER_SECOND);
}
