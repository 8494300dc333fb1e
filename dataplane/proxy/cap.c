/*
 * The caps per address. Thousands of honest buyers can share one address, so each cap waits until
 * half of the thing that it guards is in use.
 */
#include "proxy/internal.h"

#define BUFFERS_PER_CONNECTION 4
#define ADMISSION_SHARES 256
#define ADMISSION_PERIOD_NS (COOKIE_LIFETIME_S * NS_PER_S)

static bool is_spared(const struct proxy *proxy, const struct policy *policy,
		      const struct policy_service *service, const struct address *client)
{
	return policy_trusts(policy, service, client) || lists_allows(proxy->lists, client);
}

static uint32_t most_buffers(const struct roster *roster)
{
	return BUFFERS_PER_CONNECTION * roster->most_per_address;
}

/* With `more` sessions, of a buffer each. A lone request may be as large as the size limits say. */
static bool has_too_much_unfinished(const struct roster *roster, uint32_t slot, uint32_t more)
{
	const struct tally *all = &roster->total.unfinished;
	const struct tally *own = &roster->addresses[slot].holdings.unfinished;

	return (all->sessions + more > roster->most_unfinished.sessions / 2 &&
		own->sessions + more > roster->most_per_address) ||
	       (all->buffers + more > roster->most_unfinished.buffers / 2 &&
		own->buffers + more > most_buffers(roster) && own->sessions + more > 1);
}

bool cap_refuses_connection(const struct proxy *proxy, const struct policy_service *service,
			    const struct address *peer, uint32_t address_slot)
{
	return has_too_much_unfinished(&proxy->roster, address_slot, 1) &&
	       !is_spared(proxy, proxy->policy, service, peer);
}

bool cap_evicts_unfinished(const struct proxy *proxy, const struct session *session)
{
	return has_too_much_unfinished(&proxy->roster, session->address_slot, 0) &&
	       !is_spared(proxy, session_policy(proxy, session), session->service, &session->peer);
}

static bool has_its_share_in_flight(const struct proxy *proxy, uint32_t slot)
{
	const struct roster *roster = &proxy->roster;
	const struct buffer_pool *buffers = &proxy->tcp->buffers;
	const struct tally *own = &roster->addresses[slot].holdings.in_flight;
	bool many_are_in_flight = proxy->upstreams.serving_count > proxy->upstreams.capacity / 2 ||
				  roster->total.in_flight.sessions > roster->capacity / 2;

	return (many_are_in_flight && own->sessions >= roster->most_per_address) ||
	       (buffers->free_count < buffers->capacity / 2 &&
		own->buffers >= most_buffers(roster));
}

static uint32_t admission_period(const struct proxy *proxy)
{
	return (uint32_t)(proxy->network->now_ns / ADMISSION_PERIOD_NS);
}

static bool has_its_share_of_admissions(const struct proxy *proxy, uint32_t slot)
{
	const struct address_record *own = &proxy->roster.addresses[slot];
	uint32_t share = MAX(proxy->spent->admitted.capacity / ADMISSION_SHARES,
			     proxy->roster.most_per_address);

	return own->admissions >= share && own->admissions_period == admission_period(proxy) &&
	       spent_admissions_are_half_full(proxy->spent, proxy->network->now_ns);
}

bool cap_refuses_request(const struct proxy *proxy, const struct session *session,
			 const struct address *client)
{
	uint32_t slot = session->address_slot;

	return (has_its_share_in_flight(proxy, slot) ||
		(!session->has_admitted && has_its_share_of_admissions(proxy, slot))) &&
	       !is_spared(proxy, proxy->policy, session->service, client);
}

void cap_count_admission(struct proxy *proxy, const struct session *session)
{
	struct address_record *own = &proxy->roster.addresses[session->address_slot];
	uint32_t period = admission_period(proxy);

	own->admissions = own->admissions_period == period ? own->admissions + 1 : 1;
	own->admissions_period = period;
}
