/*
 * How one policy follows another at a reload. Indexes are always those of the policy in force, so
 * whatever is kept by index moves to its new place. Services, routes and pools are known by their
 * names, a server by its pool and address, and a limit by its owner and key.
 */
#pragma once

#include "common/counters.h"

/* In place of an index, for what a reload has removed. */
#define INDEX_GONE UINT16_MAX
#define RENUMBERING_MOST POLICY_MAX_LIMITS

struct renumbering {
	uint16_t count, former_count;
	uint16_t new_index[RENUMBERING_MOST];    /* by former index */
	uint16_t former_index[RENUMBERING_MOST]; /* by new index; INDEX_GONE for a newcomer */
	uint16_t swap_with[RENUMBERING_MOST];    /* done in order, these move an array in place */
};

/* Addresses that earlier policies had and this one has not, the latest first. */
struct departed {
	uint16_t listener_count, server_count;
	struct socket_address listeners[POLICY_MAX_LISTENERS];
	struct socket_address servers[POLICY_MAX_SERVERS];
};

/* Read-only once planned, but for `holders`. */
struct succession {
	const struct policy *former, *policy;
	struct renumbering services, routes, limits, pools, servers;
	struct departed departed; /* connections may still use them */
	_Atomic uint32_t holders; /* sessions that cannot finish without the former policy */
};

/* Fills a zeroed succession. `earlier` is what had departed before, or NULL. */
void succession_plan(struct succession *succession, const struct policy *former,
		     const struct policy *policy, const struct departed *earlier);

static inline uint16_t renumbered(const struct renumbering *renumbering, uint16_t former_index)
{
	return former_index < renumbering->former_count ? renumbering->new_index[former_index]
							: INDEX_GONE;
}

/* Moves survivors' elements to their new places, and zeroes all others. */
#define RENUMBER(array, renumbering) renumber(array, sizeof((array)[0]), renumbering)
void renumber(void *array, size_t element_bytes, const struct renumbering *renumbering);

/* For their lcore, while no other thread reads them. */
void counters_renumber(struct counters *counters, const struct succession *succession);

static inline bool departed_has_listener(const struct departed *departed,
					 const struct address *address, uint16_t port)
{
	for (unsigned i = 0; i < departed->listener_count; i++)
		if (departed->listeners[i].port == port &&
		    address_equal(&departed->listeners[i].address, address))
			return true;
	return false;
}

/* The service that listens there, or NULL. */
const struct policy_listener *policy_listener_at(const struct policy *policy,
						 const struct address *address, uint16_t port);
